/* Data sets for optical flow, whose items are two frames and the true flow from the first to the
 * second. An image cache keeps an item as one stack: an image that has the first frame's rows, then
 * the second's, then the flow's vectors. */
#pragma once

#include "data/cache.h"
#include "data/flow_field.h"
#include "graph/op_sample.h"

enum { STACK_FRAMES = 2 + sizeof(flow_vector) / IMAGE_PIXEL_BYTES }; /* its height, in frames */

typedef struct {
    image frames[2];
    flow_field truth;
} frame_pair;

/* Points into the stack, which may be on a device. */
frame_pair pair_in_stack(const image *stack);

/* Reads a list with three paths on each line. `data_path` is the .data file that named it, or NULL.
 */
bool pairs_read(dataset *set, arena *a, const char *list_path, const char *data_path, error *err);

/* Reads two colour images of one size. Free both, even if this fails. */
bool pair_read_frames(image frames[2], const char *first, const char *second, error *err);

/* For cache_request.read. */
bool pair_read_stack(image *stack, const dataset_item *item, error *err);

/* Both frames placed alike in a network's input, with their colours unchanged. */
sample_pair pair_sample(const frame_pair *on_device, sample_axis x, sample_axis y);

/* In the middle of an input that is at least as large, with the odd pixel of a margin after it. */
sample_pair pair_sample_padded(const frame_pair *on_device, int width, int height);
