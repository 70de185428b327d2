/* The light and rare ops, written once for both back ends. To add one, write the function of its
 * work item (see item.h) and give it a row here. A back end may have a faster kernel besides. */
#pragma once

#include "portable/augment.h"
#include "portable/binary.h"
#include "portable/clip.h"
#include "portable/cost.h"
#include "portable/crop.h"
#include "portable/dropblock.h"
#include "portable/flow.h"
#include "portable/grid_loss.h"
#include "portable/move.h"
#include "portable/multiply.h"
#include "portable/resize.h"
#include "portable/rolling.h"
#include "portable/softmax.h"
#include "portable/stats.h"
#include "portable/tree.h"
#include "portable/volume.h"

/* ROW(kind, the function that gives its work_shape, the function of one item) */
#define PORTABLE_OPS(ROW)                                                                          \
    ROW(OP_COPY, work_by_packs, copy_item)                                                         \
    ROW(OP_AFFINE, work_by_packs, affine_item)                                                     \
    ROW(OP_RESIZE, work_by_packs, resize_item)                                                     \
    ROW(OP_RESIZE_GRAD, work_by_packs, resize_grad_item)                                           \
    ROW(OP_RUN_SQUARES, work_by_update_runs, run_squares_item)                                     \
    ROW(OP_CLIP, work_as_one, clip_item)                                                           \
    ROW(OP_SHARE_ROLLING, work_by_norms, share_rolling_item)                                       \
    ROW(OP_POWER, work_by_packs, power_item)                                                       \
    ROW(OP_SIGN, work_by_packs, sign_item)                                                         \
    ROW(OP_BINARISE, work_by_filters, binarise_item)                                               \
    ROW(OP_CROP, work_by_packs, crop_item)                                                         \
    ROW(OP_DROPBLOCK, work_by_maps, dropblock_item)                                                \
    ROW(OP_COST_LOSS, work_by_vectors, cost_loss_item)                                             \
    ROW(OP_TREE, work_by_vectors, tree_item)                                                       \
    ROW(OP_TREE_LOSS, work_by_vectors, tree_loss_item)                                             \
    ROW(OP_GRID_LOSS, work_by_vectors, grid_loss_item)                                             \
    ROW(OP_VOLUME_POOL, work_by_windows, volume_pool_item)                                         \
    ROW(OP_VOLUME_POOL_GRAD, work_by_packs, volume_pool_grad_item)                                 \
    ROW(OP_MULTIPLY, work_by_packs, multiply_item)                                                 \
    ROW(OP_MULTIPLY_GRAD, work_by_summed_packs, multiply_grad_item)                                \
    ROW(OP_GATHER, work_by_packs, gather_item)                                                     \
    ROW(OP_DROPOUT, work_by_packs, dropout_item)                                                   \
    ROW(OP_SHARE, work_by_lanes, share_item)                                                       \
    ROW(OP_SHARE_GRAD, work_by_lanes, share_grad_item)                                             \
    ROW(OP_SOFTMAX, work_by_runs, softmax_item)                                                    \
    ROW(OP_SOFTMAX_GRAD, work_by_runs, softmax_grad_item)                                          \
    ROW(OP_SOFTMAX_LOSS, work_by_vectors, softmax_loss_item)                                       \
    ROW(OP_FLOW_LOSS, work_by_bands, flow_loss_item)                                               \
    ROW(OP_FLOW_ERROR, work_by_bands, flow_error_item)                                             \
    ROW(OP_SAMPLE_PAIR, work_by_packs, sample_pair_item)                                           \
    ROW(OP_SAMPLE_MIX, work_by_packs, sample_mix_item)                                             \
    ROW(OP_BLUR_ROWS, work_by_packs, blur_rows_item)                                               \
    ROW(OP_DEGRADE, work_by_packs, degrade_item)                                                   \
    ROW(OP_FROM_PLANAR, work_by_packs, from_planar_item)                                           \
    ROW(OP_TO_PLANAR, work_by_input_packs, to_planar_item)                                         \
    ROW(OP_CONVERT, work_by_packs, convert_item)                                                   \
    ROW(OP_CROSS_STATS, work_by_norm_lanes, cross_stats_item)                                      \
    ROW(OP_ROLLING_STATS, work_by_norm_lanes, rolling_stats_item)
