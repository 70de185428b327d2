/* The oracle's answers for each op, without the addend. */
#pragma once

#include "oracle.h"

estimate expect_activation(activation kind, estimate u);
estimate expect_activation_slope(activation kind, estimate u);

estimate expect_conv(const op *o, place p);
estimate expect_conv_pooled(const op *o, place p);
estimate expect_conv_data_grad(const op *o, place p);
estimate expect_conv_weight_grad(const oracle *r, place p);
estimate expect_pool(const op *o, place p);
estimate expect_pool_grad(const op *o, place p);
estimate expect_volume_pool(const op *o, place p);
estimate expect_volume_pool_grad(const op *o, place p);

estimate expect_correlate(const op *o, place p);
estimate expect_correlate_first_grad(const op *o, place p);
estimate expect_correlate_second_grad(const op *o, place p);
estimate expect_correlate_coords_grad(const op *o, place p);

void sum_moments(estimate sums[2], const oracle *r, int group, int c);
void sum_activate_grad(estimate sums[2], const oracle *r, int group, int c);
estimate expect_moments(const oracle *r, const tensor *role, place p);
estimate expect_rolling_stats(const op *o, place p);
estimate expect_activate(const op *o, const tensor *role, place p);
estimate expect_activate_grad(const oracle *r, const tensor *role, place p);

/* For the OP_ACTIVATE_GRAD within a weight gradient with stats. */
bool prepare_inner_norm_grad(oracle *r, arena *a, error *err);
estimate expect_inner_param_grad(const oracle *r, place p);

estimate expect_share(const op *o, place p);
estimate expect_share_grad(const op *o, place p);
estimate expect_softmax(const op *o, place p);
estimate expect_softmax_grad(const op *o, place p);
estimate expect_softmax_loss(const op *o, const tensor *role, place p);

static inline int statistic_groups(const op *o)
{
    return MAX(o->stats.n, 1);
}

static inline estimate *sums_of(const oracle *r, int group, int c)
{
    int channels = MAX(r->op.in.c, r->op.grad.c);
    return &r->sums[2 * ((size_t)group * channels + c)];
}

/* One value of a tensor of per-channel rows. */
static inline estimate row_value(const tensor *t, int group, int row, int c)
{
    return exactly(element(t, (place){group, 0, row, c}));
}
