/* Ops: the contract between the graph and the back ends. An op is a kind, tensors in named roles,
 * and settings. It knows no layer and no cfg.
 *
 * Arithmetic is fp32 whatever the storage. Activations, their gradients and `weights` have one type
 * throughout a plan; parameters, their gradients and statistics are fp32. Sums have a fixed order,
 * so an op gives the same bytes on every run. Gradients point uphill and are summed over images.
 *
 * Roles in [brackets] may be absent. `addend` has the shape of `out` and may be `out` itself; no
 * other operand overlaps `out`. No tensor has 2^31 or more pixels, but one may have more elements.
 */
#pragma once

#include "base/ranks.h"
#include "graph/op_detect.h"
#include "graph/op_sample.h"
#include "graph/tensor.h"
#include "math/activation.h"
#include "math/correlation.h"
#include "math/norm.h"
#include "math/optimizer.h"
#include "math/tree.h"

C_BEGIN

typedef enum {
    /* out = activation(in * weights + [bias]) + [addend].
     * `weights` is [window.y.size][window.x.size][in.c / groups][out.c], as n, h, w, c, and dense.
     * With `stats` and `norm`, the op also does OP_MOMENTS on its result, before or after rounding
     * it, and has no bias, activation or addend.
     * With `pooled`, which only a device that pools_in_conv is given, the op has no stats or
     * addend, and also takes the maximum of each 2 x 2 window of its result. `out` may then be
     * absent. With a `layout`, that is how `weights` is stored. */
    OP_CONV,
    /* out = the gradient of OP_CONV's `in`, from grad and weights, + [addend].
     * With `terms`, the op also does OP_NORM_SUMS, before or after rounding its result. The `grad`
     * of that is the in.c channels of `out` from summed_from, and in, stats, param_grad and
     * the activation serve it alone (see op_without_sums and op_sums_of). */
    OP_CONV_DATA_GRAD,
    /* out += the gradient of the weights, from in and grad. `out` is fp32, shaped like them.
     * With `stats`, it first passes grad through an OP_ACTIVATE_GRAD, whose `in` it works out again
     * as `in` * `weights`, and may round that and the gradient at the activation's input. See
     * device.fuses_norm_grad. */
    OP_CONV_WEIGHT_GRAD,

    /* The batch statistics of `in`, for stats.n equal groups of images (see norm_observe).
     * `stats` is [groups][1][STAT_ROWS][c] and `norm` is [1][1][NORM_ROWS][c], both dense. */
    OP_MOMENTS,
    /* stats, for one group, from the rolling values in norm. */
    OP_ROLLING_STATS,
    /* stats, for each group, over the step's groups up to that one. `in` has each one's own stats,
     * and the two rows of `terms` carry sums from pass to pass. The rolling values follow. */
    OP_CROSS_STATS,
    /* out = activation(u) + [addend], where u is in * scale + shift with [stats], or in + [bias].
     * With [pooled], the op has stats and no addend, and also does OP_POOL on its result before
     * rounding it: POOL_MAX or POOL_SOFT at scale 1, over 2 x 2 windows that tile the map. [out]
     * then holds only its out.c channels from kept_from. */
    OP_ACTIVATE,
    /* [out] = the gradient of OP_ACTIVATE's `in`, from in, grad and [stats] or [bias], + [addend].
     * The gradient passes through the statistics. It is added to [param_grad] too: to rows
     * NORM_BIAS and NORM_SCALE with stats, else to its one row. A linear op without stats has no
     * `in`. With [terms], OP_NORM_SUMS has been done already, and there is no param_grad.
     * If OP_ACTIVATE has [pooled], this has that one's gradient there, [grad] for `out`, and no
     * terms. */
    OP_ACTIVATE_GRAD,
    /* The sums that OP_ACTIVATE_GRAD needs with stats, from in, grad and stats. They are added to
     * [param_grad], and give `terms`, which is [groups][1][TERM_ROWS][c] and dense. */
    OP_NORM_SUMS,

    /* out = pool.scale * pool(in) + [addend]. Cells outside the image are left out. */
    OP_POOL,
    /* out = the gradient of OP_POOL's `in`, from grad and, for POOL_MAX and POOL_SOFT, in;
     * + [addend]. For POOL_SUM with size = stride this is nearest-neighbour upsampling. */
    OP_POOL_GRAD,

    /* out = activation(correlation.scale * the dot products of each pixel of `in` with its windows
     * in the first correlation.levels maps of `pyramid`), laid out by math/correlation.h. Cells
     * outside a map are zero. [coords] has an x and a y channel for each set of windows, and may be
     * fp32. A cost volume has none, and one map as large as `in`. */
    OP_CORRELATE,
    /* out = the gradient of OP_CORRELATE's `in`, from grad, pyramid and [coords], + [addend]. */
    OP_CORRELATE_FIRST_GRAD,
    /* out = that of its pyramid[correlation.level], from grad, in and [coords], + [addend]. */
    OP_CORRELATE_SECOND_GRAD,
    /* out = that of its coords, in their type, from grad, in, pyramid and coords, + [addend]. At a
     * whole position it is the derivative from the right. */
    OP_CORRELATE_COORDS_GRAD,

    /* out = SoftPool of `in` in three dimensions, + [addend]. Slice z of channel c is the channel
     * c * depth + z. With volume.keeps_states, `out` is fp32 and three times as wide instead: it
     * gets the max, sum and moment of each softpool_window. */
    OP_VOLUME_POOL,
    /* out = the gradient of OP_VOLUME_POOL's `in`, from in, grad and the states in [other],
     * + [addend]. */
    OP_VOLUME_POOL_GRAD,

    /* out = [addend] + copy.count channels of [in], moved from copy.from to copy.to. Other channels
     * get 0 from `in`. The three numbers need not be multiples of PACK. Any operand may be fp32. */
    OP_COPY,
    /* out = in * affine.scale + affine.shift + [addend]. */
    OP_AFFINE,
    /* out = power.gain * [other] * in ^ power.exponent + [addend]. `in` is positive. */
    OP_POWER,
    /* out = affine.scale where `in` is above 0, and affine.shift elsewhere. */
    OP_SIGN,
    /* out = the weights in `in`, which is fp32, each replaced by plus or minus the mean magnitude
     * of its filter. `out` may be fp32. */
    OP_BINARISE,
    /* out = the middle of `in`, with zeros around it if it is smaller. With a step_state in
     * [state], each image is instead moved, mirrored, turned and recoloured at random, by `crop`.
     */
    OP_CROP,
    /* out = resize.scale * `in`, interpolated bilinearly to out's size, + [addend]. Positions past
     * the edge take the edge's value. Any operand may be fp32. */
    OP_RESIZE,
    /* out = the gradient of OP_RESIZE's `in`, from grad, + [addend]. */
    OP_RESIZE_GRAD,
    /* out = in * other + [addend]. Any side of `other` may be 1 (h and w together), and is then
     * repeated. `other` may be fp32. */
    OP_MULTIPLY,
    /* out = in * [grad], summed over the sides of `out` that are 1, + [addend]. `out` may be fp32,
       and `in` too without grad. */
    OP_MULTIPLY_GRAD,
    /* out = [addend] + elements of `in`, chosen alike in every image. `table` has an int32_t for
     * each [h][w][c] of out: an index into [h][w][c] of in (c unpadded in both), or -1 for 0. */
    OP_GATHER,
    /* out = in * (0 with dropout.probability, else 1 / (1 - probability)) + [addend]. An element is
     * dropped if random_unit_at(random_mix(state.random_key, dropout.stream), i) < probability,
     * where i is its index in [n][h][w][c], unpadded, with images counted from first_image. */
    OP_DROPOUT,
    /* out = in * a mask + [addend]. The mask is 0 in at most one square of each channel of each
     * image, and elsewhere makes up for that. See dropblock_settings. */
    OP_DROPBLOCK,
    /* out = share.row of `in`, normalised across the rows. Both are fp32: [1][1][rows][c] in and
     * [1][1][1][c] out. */
    OP_SHARE,
    /* out += the gradient of OP_SHARE's `in`, from in and grad. */
    OP_SHARE_GRAD,

    /* out = `in` normalised over softmax.groups equal runs of each pixel's channels. `out` may be
     * fp32. */
    OP_SOFTMAX,
    /* out = the gradient of OP_SOFTMAX's `in`, from in and grad, + [addend]. */
    OP_SOFTMAX_GRAD,
    /* For one pixel an image: out = softmax.gain * (softmax(in) - truth), with `truth` fp32 and
     * shaped like `in`. The `sum` of each image's loss_report is -ln p, added over the classes
     * whose truth is not 0; its other fields are 0. */
    OP_SOFTMAX_LOSS,

    /* The same for `in` itself, by `cost`. The `sum` is the squared or the smooth error. */
    OP_COST_LOSS,
    /* out = the probability of each class of a tree, which is that of its parent times its softmax
     * among its siblings. `table` has a tree_node for each channel. `out` is fp32. */
    OP_TREE,
    /* As OP_SOFTMAX_LOSS, for the siblings of the likeliest class of `truth` and of its ancestors.
     */
    OP_TREE_LOSS,

    /* out = a detection head's outputs, from `in`. `out` is fp32. */
    OP_YOLO,
    /* out = the gradient that a detection head sends back, from `in` and the labelled_box records
     * in `truth`. `report` gets a loss_report for each image. */
    OP_YOLO_LOSS,
    /* Fills one head's part, from decode.first_slot on, of the slot records in `out` and the slot
     * states in `report`, from `in` and each image's decode_request in `other`. */
    OP_DECODE,
    /* Non-maximum suppression, class by class, of the slots in `in`, whose states are in `other`.
     * The survivors go to the list of the suppress_request in `table`: by image, then by class,
     * then by falling score, then by slot. `out` gets a suppress_report for each image. */
    OP_SUPPRESS,

    /* As OP_YOLO_LOSS, for the one pixel of YOLOv1's head. */
    OP_GRID_LOSS,

    /* out = the gradient of flow.weight * an image's mean distance between the flow `in` and the
     * truth of its sample_pair in `truth`. A pixel adds 0 if its truth is unknown or flow.max_flow
     * long. That loss is the total `sum` of the image's report.w loss_report records. `in` and
     * `out` may be fp32. */
    OP_FLOW_LOSS,
    /* `report` gets flow_report records for each image, from `in` and `truth` as above. */
    OP_FLOW_ERROR,

    /* out = network inputs, made from the sample records in `table`. `out` may be narrow. */
    OP_SAMPLE,
    /* The same, with the records' leans and overlays. */
    OP_SAMPLE_MIX,
    /* out = `in`, blurred along its rows as the sample records in `table` say. */
    OP_BLUR_ROWS,
    /* out = `in`, blurred along its columns, + noise, as those records say. With sharp_boxes,
     * pixels in the labelled_box records of [truth] come from `other`. `out` may be narrow. */
    OP_DEGRADE,
    /* out = the colours of two frames side by side, from the sample_pair records in `table`. */
    OP_SAMPLE_PAIR,
    /* out = `in`, which is a record of floats for each image, in Darknet's order [c][h][w]. `out`
     * may be narrow. */
    OP_FROM_PLANAR,
    /* The reverse. */
    OP_TO_PLANAR,

    /* out = in * [stats]'s scale for each channel, in out's type. `in` is fp32. This prepares
     * weights, and folds batch norm into them. With a `layout`, `out` is stored in that. */
    OP_CONVERT,
    /* out[i] = the sum of squares of the finite values of `grad` in update_run i of `table`. `out`
     * is fp32, with a pixel for each run. */
    OP_RUN_SQUARES,
    /* Sets the `excess` of the step_state in `out`: by how much the root of the sum of `in` is
     * above gradient_limit, as a fraction of it. */
    OP_CLIP,
    /* optimizer_step for each update_run in `table`, with the step_state in `state`. `out` holds
     * the values, `grad` their gradients, which are cleared, and [weights] a 16-bit copy that is
     * kept up to date. All are dense and indexed alike. `other` has the velocities as its first
     * image and, for Adam, the squares as its second. With update.averages, optimizer_average
     * follows, with the lags in its last image. [report] gets an int for each run: its layer if a
     * gradient was not finite, or else -1. */
    OP_UPDATE,

    /* out = its sum over the ranks, from its first byte to its last. It is fp32. */
    OP_SUM_RANKS,
    /* One stage of portable/rolling.h, for each shared_norm in `table`. `out` holds the values of
     * all parameters, and `other` the norm_moments that are summed over the ranks. */
    OP_SHARE_ROLLING,

    OP_KIND_COUNT
} op_kind;

/* Tap t of output o reads the input at o * stride + t * dilation - padding. */
typedef struct {
    int size, stride, dilation, padding;
} window_axis;

typedef struct {
    window_axis y, x;
} window;

typedef struct {
    window window;
    int groups;
} conv_settings;

typedef struct {
    int group_images, image_pixels;
} cross_settings;

/* An order of weights that a device asks for: [filters / panel][y][x][input][panel], or with
 * `by_input`, [filters / panel][input][y][x][panel]. The last panel ends in zeros, and the tensor's
 * stride counts them. A panel of 0 is the usual order. */
typedef struct {
    int panel;
    bool by_input;
} weight_layout;

typedef enum {
    POOL_MAX, /* passes NaN on; the first maximum in row order takes the gradient */
    POOL_SOFT,
    POOL_AVERAGE,
    POOL_SUM,
} pool_kind;

typedef struct {
    window window; /* dilation is 1; a window with no cell in the image is never asked for */
    pool_kind kind;
    float scale;
    bool paper_gradient; /* see softpool_slope */
} pool_settings;

typedef struct {
    window window;
    window_axis z;
    int depth, out_depth;
    bool paper_gradient, keeps_states;
} volume_settings;

typedef struct {
    int from, to, count;
} copy_settings;

typedef struct {
    float scale, shift;
} affine_settings;

typedef struct {
    float scale;
    bool corners; /* the corner pixels' centres coincide, rather than the maps' edges */
} resize_settings;

typedef struct {
    float probability;
    int stream;
} dropout_settings;

/* Both the chance and the side of a square grow from 0 until ramp_steps. */
typedef struct {
    float probability; /* about the share of values that is dropped */
    float side, ramp_steps;
    int stream;
} dropblock_settings;

typedef struct {
    float gain, exponent;
} power_settings;

typedef struct {
    float angle; /* in radians */
    float saturation, exposure, shift;
    bool flip;
    int stream;
} crop_settings;

typedef enum { COST_SSE, COST_MASKED, COST_SMOOTH } cost_kind;

typedef struct {
    cost_kind kind;
    float scale;
} cost_settings;

/* The fields have the names of their cfg keys. */
typedef struct {
    int side, num, classes;
    float coord_scale, object_scale, noobject_scale, class_scale;
    bool sqrt, softmax, rescore, forced, random;
} grid_settings;

typedef enum {
    SHARE_PLAIN,   /* w */
    SHARE_RELU,    /* r / (1e-4 + sum r), r = max(w, 0.001) */
    SHARE_SOFTMAX, /* the same, r = exp(w - max w) */
} share_kind;

typedef struct {
    share_kind kind;
    int row;
} share_settings;

typedef enum {
    SOFTMAX_PLAIN,          /* softmax(x / temperature) */
    SOFTMAX_RELU,           /* r / (1e-4 + sum r), r = max(x, 0) */
    SOFTMAX_DAMPED,         /* the same, r = exp(x) */
    SOFTMAX_DAMPED_SHIFTED, /* the same, r = exp(x - max x) */
} softmax_kind;

typedef struct {
    softmax_kind kind;
    int groups;
    float temperature, gain;
    float squares_share; /* of the reported loss that is the squared error of p instead */
} softmax_settings;

typedef struct {
    flow_distance_kind distance;
    float weight, max_flow;
} flow_settings;

/* Sums over the known pixels of a part of an image. */
typedef struct {
    float miss;   /* end-point error; NaN if the flow is not finite at any pixel, known or not */
    float motion; /* the length of the truth */
    float pixels;
} flow_report;

enum { FLOW_PARTS = 32 }; /* of an image, so that a few large ones still fill a GPU */

/* One head's loss on one image. The head's cost on a group of images, as Darknet prints it, is the
 * total of `sum`, plus the total of `mean_sum` divided by that of `count`. */
typedef struct {
    float sum, mean_sum, count;
    float squares, class_squares, iou, rewritten; /* for Darknet's log line */
} loss_report;

typedef struct {
    size_t first, pitch; /* of its rows, in floats */
    int channels, first_part;
    int groups_before, groups_after; /* that other ranks measure */
} shared_norm;

/* Before and after this rank's own groups, and after the sum. */
typedef enum { ROLLING_BEFORE, ROLLING_AFTER, ROLLING_SUMMED } rolling_stage;

typedef struct {
    rolling_stage stage;
    int most_channels;
} rolling_settings;

enum { PYRAMID_LEVELS = 4, OP_ROLES = 18 + PYRAMID_LEVELS };

typedef struct {
    op_kind kind;
    int layer;       /* that it came from, or -1; for reports only */
    int first_image; /* of this pass, when a batch takes several passes or ranks */
    bool aside;      /* it may run beside all the ops after it, as far as its operands allow */
    union {
        struct {
            tensor out, in, other, grad, addend, pooled;
            tensor weights, bias, norm, stats, terms, param_grad;
            tensor table, truth, report, state;
            tensor coords, pyramid[PYRAMID_LEVELS];
            tensor scratch; /* device.scratch_bytes of it, holding anything, aligned to 256 */
        };
        tensor tensors[OP_ROLES];
    };
    activation activation;
    int summed_from; /* a multiple of PACK; see OP_CONV_DATA_GRAD */
    int kept_from;   /* likewise; see OP_ACTIVATE */
    weight_layout layout;
    union {
        conv_settings conv;
        cross_settings cross;
        pool_settings pool;
        volume_settings volume;
        correlation_settings correlation;
        copy_settings copy;
        affine_settings affine;
        resize_settings resize;
        dropout_settings dropout;
        dropblock_settings dropblock;
        power_settings power;
        crop_settings crop;
        cost_settings cost;
        grid_settings grid;
        share_settings share;
        softmax_settings softmax;
        yolo_settings yolo;
        decode_settings decode;
        suppress_settings suppress;
        flow_settings flow;
        optimizer update;
        float gradient_limit;
        rolling_settings rolling;
        rank_group *ranks;
    };
} op;

const char *op_name(op_kind kind);

/* Whether the op may store to o->tensors[role]. */
bool op_writes(const op *o, int role);

/* Of a correlation. */
MATH_FN int op_coordinate_sets(const op *o)
{
    return MAX(o->coords.c / 2, 1);
}

/* The two ops that an OP_CONV_DATA_GRAD with `terms` amounts to, in order. */
op op_without_sums(const op *data_grad);
op op_sums_of(const op *data_grad);

/* Does an OP_SUM_RANKS, which needs no scratch and gets no dry run. */
void op_sum_over_ranks(const op *o, void *stream);

/* The least work that the op needs: each operand crosses memory once. */
typedef struct {
    double flops, bytes;
} op_cost;

op_cost op_estimate(const op *o);

C_END
