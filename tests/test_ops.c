/* Every op but the convolutions, against the oracle. */
#include "support/builders.h"

#define OP_TEST(name, kind, count, builder)                                                        \
    DEVICE_TEST(name, EVERY_TYPE)                                                                  \
    {                                                                                              \
        trials_run(kind, count, builder);                                                          \
    }

/* The lowest tier does without tensor cores here too. */
#define CORRELATION_TEST(name, kind)                                                               \
    DEVICE_TEST(name, EVERY_TIER)                                                                  \
    {                                                                                              \
        trials_run(kind, 60, build_correlate);                                                     \
    }

OP_TEST(moments, OP_MOMENTS, 24, build_moments)
OP_TEST(rolling_stats, OP_ROLLING_STATS, 12, build_rolling_stats)
OP_TEST(activate, OP_ACTIVATE, 3 * ACTIVATION_COUNT + 12, build_activate)
OP_TEST(activate_grad, OP_ACTIVATE_GRAD, 3 * ACTIVATION_COUNT + 24, build_activate)
OP_TEST(norm_sums, OP_NORM_SUMS, 24, build_norm_sums)
OP_TEST(activate_grad_from_terms, OP_ACTIVATE_GRAD, 24, build_norm_sums)
OP_TEST(activate_pooled, OP_ACTIVATE, 48, build_activate_pooled)
OP_TEST(activate_pooled_grad, OP_ACTIVATE_GRAD, 48, build_activate_pooled)
OP_TEST(pool, OP_POOL, 96, build_pool)
OP_TEST(pool_grad, OP_POOL_GRAD, 96, build_pool)
CORRELATION_TEST(correlate, OP_CORRELATE)
CORRELATION_TEST(correlate_first_grad, OP_CORRELATE_FIRST_GRAD)
CORRELATION_TEST(correlate_second_grad, OP_CORRELATE_SECOND_GRAD)
CORRELATION_TEST(correlate_coords_grad, OP_CORRELATE_COORDS_GRAD)
OP_TEST(max_pool_by_one, OP_POOL, 20, build_max_by_one)
OP_TEST(gate, OP_MULTIPLY, 8, build_gate)
OP_TEST(gate_grad, OP_MULTIPLY_GRAD, 8, build_gate)
OP_TEST(gate_pool, OP_POOL, 8, build_gate)
OP_TEST(soft_overlap_grad, OP_POOL_GRAD, 14, build_soft_overlap)
OP_TEST(volume_pool, OP_VOLUME_POOL, 36, build_volume_pool)
OP_TEST(volume_pool_grad, OP_VOLUME_POOL_GRAD, 36, build_volume_pool)
OP_TEST(copy, OP_COPY, 36, build_copy)
OP_TEST(multiply, OP_MULTIPLY, 24, build_multiply)
OP_TEST(multiply_grad, OP_MULTIPLY_GRAD, 24, build_multiply)
OP_TEST(affine, OP_AFFINE, 12, build_affine)
OP_TEST(resize, OP_RESIZE, 20, build_resize)
OP_TEST(resize_grad, OP_RESIZE_GRAD, 20, build_resize)
OP_TEST(gather, OP_GATHER, 12, build_gather)
OP_TEST(dropout, OP_DROPOUT, 12, build_dropout)
OP_TEST(share, OP_SHARE, 12, build_share)
OP_TEST(share_grad, OP_SHARE_GRAD, 12, build_share)
OP_TEST(softmax, OP_SOFTMAX, 24, build_softmax)
OP_TEST(softmax_grad, OP_SOFTMAX_GRAD, 24, build_softmax)
OP_TEST(softmax_loss, OP_SOFTMAX_LOSS, 12, build_softmax_loss)
OP_TEST(from_planar, OP_FROM_PLANAR, 24, build_planar)
OP_TEST(to_planar, OP_TO_PLANAR, 12, build_planar)
OP_TEST(convert, OP_CONVERT, 12, build_convert)
OP_TEST(update, OP_UPDATE, 8, build_update)
