/* Signals and volumes, as NumPy's .npy files. */
#pragma once

#include "base/ranks.h"
#include "data/dataset.h"
#include "layers/net_section.h"

bool path_is_array(const char *path);

static inline bool dataset_holds_arrays(const dataset *set)
{
    return set->count > 0 && path_is_array(set->items[0].path);
}

/* Whether no image could be the network's input. */
static inline bool input_needs_arrays(const net_settings *input)
{
    return input->depth > 1 || input->height == 1 || (input->channels != 1 && input->channels != 3);
}

static inline size_t array_floats(const net_settings *input)
{
    return (size_t)input->channels * (size_t)input->height * (size_t)input->width;
}

/* The array must be of floats, and of the input's channels, depth, height and width, in that order.
 * Sides of 1 may be left out. */
bool array_read(float *to, const char *path, const net_settings *input, error *err);

/* Reads every array of a set, so that a fault stops a run before it starts. Ranks share the work.
 */
bool arrays_check(const dataset *set, const net_settings *input, rank_group *ranks, error *err);

/* A file of float32 values starts with this. */
enum { ARRAY_HEADER_BYTES = 128 };
void array_header(char header[ARRAY_HEADER_BYTES], int depth, int height, int width);
