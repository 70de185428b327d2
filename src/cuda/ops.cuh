/* The host function of each op, and the steps that several ops share. */
#pragma once

#include "cuda/queue.cuh"

/* Any op. */
void gpu_op(gpu_queue *q, const op &o);

/* OP_CONV and both its gradients. Chooses among the kernels below, by shape alone. */
void gpu_conv(gpu_queue *q, const op &o);
bool gpu_conv_reads_narrow(const gpu_card &card, const op &conv);
bool gpu_conv_pools(const gpu_card &card, const op &conv);
bool gpu_conv_fuses_norm_grad(const gpu_card &card, const op &weight_grad);

/* Each returns false, having queued nothing, if the op is not for it. */
bool gpu_conv_with_sums(gpu_queue *q, const op &data_grad);
bool gpu_conv_sm90(gpu_queue *q, const op &o);
bool gpu_conv_sm90_weight_grad(gpu_queue *q, const op &o);

/* OP_MOMENTS of `x`, into the stats and norm of `o`. */
void gpu_moments(gpu_queue *q, const op &o, const tensor &x);

/* The same from sums that a kernel took: partials[group][part][sum, squares][lanes of x]. */
void gpu_finish_moments(gpu_queue *q, const op &o, const tensor &x, const float *partials,
                        int parts);

void gpu_norm_sums(gpu_queue *q, const op &o);

/* The end of OP_NORM_SUMS, for any op that has its roles, from sums that a kernel took:
 * partials[group][part][sum of g, sum of g * (in - mean)][lanes of in], where g is the gradient at
 * the activation's input. */
void gpu_finish_norm_sums(gpu_queue *q, const op &o, const float *partials, int parts);

/* total[i] += partials[0][i] + ... + partials[parts - 1][i]; `count` is a multiple of PACK. */
void gpu_add_partials(gpu_queue *q, float *total, const float *partials, int parts, size_t count);

/* Where partials[groups][parts][2][lanes] are too many for a finishing kernel, this adds them into
 * fewer parts in scratch memory. Returns the new partials. */
const float *gpu_fold_partials(gpu_queue *q, const float *partials, int *parts, int groups,
                               int lanes);

void gpu_activate(gpu_queue *q, const op &o);
void gpu_activate_grad(gpu_queue *q, const op &o);
void gpu_activate_pooled(gpu_queue *q, const op &o); /* either of those, with `pooled` */
void gpu_update(gpu_queue *q, const op &o);

/* OP_POOL and its gradient. The first hands large and overlapping windows to the second. */
void gpu_pool(gpu_queue *q, const op &o);
void gpu_pool_tiles(gpu_queue *q, const op &o);

/* out = factor * the sum over each image of in * [grad], + [addend]. All have one type. */
void gpu_sum_images(gpu_queue *q, const op &o, float factor);

/* OP_MULTIPLY and its gradient. Returns false, having queued nothing, unless the factor has one
 * value for each image and channel. */
bool gpu_gate(gpu_queue *q, const op &o);

/* Returns false, having queued nothing, unless the op is a 16-bit maximum by 1 on a small map. */
bool gpu_pool_planes(gpu_queue *q, const op &o);

/* Returns false, having queued nothing, unless the op is the gradient of a 3 x 3 SoftPool by 2. */
bool gpu_pool_columns(gpu_queue *q, const op &o);

/* OP_VOLUME_POOL and its gradient. Returns false, having queued nothing, unless the windows are
 * cubes of side 2 that fill the input. */
bool gpu_pool_cubes(gpu_queue *q, const op &o);

/* OP_CORRELATE and the gradient of its coordinates; then those of its two maps. */
void gpu_correlate(gpu_queue *q, const op &o);
void gpu_correlate_first_grad(gpu_queue *q, const op &o);
void gpu_correlate_second_grad(gpu_queue *q, const op &o);

/* Returns false, having queued nothing, unless the op moves whole packs. */
bool gpu_copy_packs(gpu_queue *q, const op &o);

void gpu_sample(gpu_queue *q, const op &o);

/* Every op of op_detect.h. */
void gpu_detect(gpu_queue *q, const op &o);

/* Every op of portable/portable.h. */
void gpu_portable(gpu_queue *q, const op &o);
