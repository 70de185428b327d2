/* A tensor is a view: n images of h x w pixels, channels last, `stride` elements apart.
 *
 * Channels come in packs of 8. Every view starts on a pack, so kernels may always use 16-byte
 * accesses. If the last pack is not full, its spare lanes hold zero: writers store them and readers
 * may rely on them. Elements past that pack belong to other tensors.
 *
 * The one exception is a narrow image (see device.reads_narrow), whose single pack has 4 lanes.
 *
 * Weights and per-channel rows are tensors too. An array of C structs is a DTYPE_BYTE tensor with
 * h = 1, `w` records for each image, and c = stride = the size of a record. */
#pragma once

#include "base/common.h"

enum { PACK = 8, NARROW_PACK = 4 };

typedef enum { DTYPE_F32, DTYPE_F16, DTYPE_BF16, DTYPE_BYTE } dtype;

typedef struct {
    void *data; /* on the device; NULL until the tensor is given memory */
    int n, h, w, c;
    int stride;
    dtype type;
    int id; /* in its graph, from 1; kernels ignore it */
} tensor;

MATH_FN size_t dtype_size(dtype type)
{
    return type == DTYPE_F32 ? 4 : type == DTYPE_BYTE ? 1 : 2;
}

/* An optional operand that is absent is all zero. */
MATH_FN bool tensor_exists(tensor t)
{
    return t.n > 0;
}

MATH_FN size_t tensor_pixels(tensor t)
{
    return (size_t)t.n * (size_t)t.h * (size_t)t.w;
}

/* The channels with the spare lanes. */
MATH_FN int tensor_lanes(tensor t)
{
    return MIN(ROUND_UP(t.c, PACK), t.stride);
}

/* From the first byte to the last, with any other tensors' channels in between. */
MATH_FN size_t tensor_span(tensor t)
{
    if (!tensor_exists(t)) return 0;
    return ((tensor_pixels(t) - 1) * (size_t)t.stride + (size_t)tensor_lanes(t)) *
           dtype_size(t.type);
}

/* A run of channels that starts on a pack. */
MATH_FN tensor tensor_channels(tensor t, int first, int count)
{
    if (t.data) t.data = (char *)t.data + (size_t)first * dtype_size(t.type);
    t.c = count;
    return t;
}
