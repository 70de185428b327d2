/* A network's parameters as files hold them: separate arrays of floats, in Darknet's order. */
#pragma once

#include "net/net.h"

enum { STORED_HEADER_BYTES = 20 }; /* of the weights files that this program writes */

/* A kernel, or one row of another parameter. */
typedef struct {
    const param *param;
    int row;
    size_t count;
    float *floats;   /* in the file; NULL if it lacks this array */
    bool transposed; /* see param.transposed */
} stored_array;

typedef struct {
    stored_array *items;
    int count;
    size_t floats;
} stored_arrays;

/* A whole file in memory, with a zero byte after it. */
typedef struct {
    const char *path;
    char *bytes;
    size_t size;
} stored_file;

/* These point the arrays at their floats in the file. */
bool darknet_weights_find(stored_arrays *arrays, uint64_t *seen, const net *n,
                          const stored_file *file, weights_rule rule, error *err);
bool safetensors_find(stored_arrays *arrays, arena *a, const net *n, const stored_file *file,
                      weights_rule rule, error *err);

bool safetensors_recognise(const stored_file *file);

/* Fills the first STORED_HEADER_BYTES of a file. */
void darknet_weights_start(char *bytes, uint64_t seen);

static inline int net_layer_line(const net *n, int layer)
{
    return n->cfg.sections[layer + 1].line;
}
