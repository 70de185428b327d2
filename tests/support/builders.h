/* Random trials of each op. A builder serves an op and its gradients, according to t->op.kind. Low
 * numbers give tiny, odd shapes. */
#pragma once

#include "trial.h"

typedef struct {
    int n, h, w, inputs, filters;
    conv_settings conv;
} conv_shape;

/* `number` picks the epilogue. The input is narrow if `d` asks for that. If `d` is NULL, a data
 * gradient takes no sums. */
void build_conv_of(trial *t, int number, conv_shape shape, device *d);
conv_shape odd_conv_shape(trial *t, int number);

/* The operands of OP_NORM_SUMS, but for `grad`. */
void add_norm_sums(trial *t, tensor shape);
/* What a weight gradient needs for batch norm's gradient, once it has its other operands. */
void add_norm_grad(trial *t);

trial_builder build_norm_sums, build_activate_pooled, build_moments, build_rolling_stats,
    build_activate, build_pool, build_max_by_one, build_gate, build_soft_overlap, build_volume_pool,
    build_correlate, build_copy, build_multiply, build_affine, build_resize, build_gather,
    build_dropout, build_share, build_softmax, build_softmax_loss, build_planar, build_convert,
    build_update;

/* The number of outputs along an axis that has as much padding after it as before. */
static inline int window_outputs(window_axis axis, int inputs)
{
    return (inputs + 2 * axis.padding - axis.dilation * (axis.size - 1) - 1) / axis.stride + 1;
}

/* A count of equal groups into which `total` divides. */
static inline int random_divisor(trial *t, int total)
{
    int divisor = trial_between(t, 1, total);
    while (total % divisor) divisor--;
    return divisor;
}
