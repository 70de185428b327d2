/* Where each of a network's parameters lies in one flat array of floats. Its values, gradients,
 * velocities and 16-bit copy all have this layout. */
#pragma once

#include "base/arena.h"
#include "graph/tensor.h"

enum { PARAM_ALIGNMENT = 128 }; /* floats */

typedef enum {
    PARAM_KERNEL, /* [ky][kx][inputs][filters] */
    PARAM_BIAS,   /* one row */
    PARAM_NORM,   /* NORM_ROWS rows */
    PARAM_SHARES, /* a row for each input of a weighted sum */
} param_kind;

typedef struct {
    int layer;
    param_kind kind;
    tensor shape;
    size_t offset;
    float mean, spread; /* of a fresh kernel's values; a spread of 0 goes by its inputs */
    bool transposed;    /* a weights file has this kernel as [inputs][ky][kx][filters] */
    bool connected;     /* a weights file has this kernel right after its layer's biases */
    bool adam;          /* follows `adam=1`, which Darknet applies to convolutions only */
} param;

typedef struct {
    param *items;
    int count;
    size_t floats;
} param_table;
