/* The families of convolution kernels, as conv.cu sees them. Each takes OP_CONV and, unless it
 * says otherwise, both gradients. */
#pragma once

#include "cuda/conv_phase.cuh"
#include "cuda/ops.cuh"

/* The blocks that share a multiprocessor, if registers allow `most`. The driver takes 1 KB of
 * shared memory for each. */
inline int resident_blocks(const gpu_card &card, int most, size_t shared_bytes)
{
    return MAX(MIN((int)((card.shared_bytes + 1024) / (shared_bytes + 1024)), most), 1);
}

/* A few input channels, on tensor cores; there is no data gradient. */
bool conv_first_fits(const op &o);
void conv_first(gpu_queue *q, const op &o);

/* Of those, a weight gradient with `stats` and a small window. */
bool conv_first_norm_grad_fits(const op &o);
void conv_first_norm_grad(gpu_queue *q, const op &o);

/* A group for each channel. */
bool conv_depthwise_fits(const op &o);
void conv_depthwise(gpu_queue *q, const op &o);

/* Any window. Groups must begin on packs. conv_mma needs a 16-bit type and tensor cores. */
void conv_mma(gpu_queue *q, const op &o);
void conv_general(gpu_queue *q, const op &o);

/* Calls `convolve` with an op of the same effect, whose groups begin on packs. */
void conv_with_wide_groups(gpu_queue *q, const op &o, void (*convolve)(gpu_queue *, const op &));

/* Forward, on maps of one pixel. */
bool conv_vectors_fit(const op &o);
void conv_vectors(gpu_queue *q, const op &o);
