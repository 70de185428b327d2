#include "graph/op.h"

static const char *const names[OP_KIND_COUNT] = {
    [OP_CONV] = "conv",
    [OP_CONV_DATA_GRAD] = "conv data grad",
    [OP_CONV_WEIGHT_GRAD] = "conv weight grad",
    [OP_MOMENTS] = "moments",
    [OP_ROLLING_STATS] = "rolling stats",
    [OP_CROSS_STATS] = "cross stats",
    [OP_ACTIVATE] = "activate",
    [OP_ACTIVATE_GRAD] = "activate grad",
    [OP_NORM_SUMS] = "norm sums",
    [OP_POOL] = "pool",
    [OP_POOL_GRAD] = "pool grad",
    [OP_VOLUME_POOL] = "volume pool",
    [OP_VOLUME_POOL_GRAD] = "volume pool grad",
    [OP_CORRELATE] = "correlate",
    [OP_CORRELATE_FIRST_GRAD] = "correlate first grad",
    [OP_CORRELATE_SECOND_GRAD] = "correlate second grad",
    [OP_CORRELATE_COORDS_GRAD] = "correlate coords grad",
    [OP_COPY] = "copy",
    [OP_AFFINE] = "affine",
    [OP_POWER] = "power",
    [OP_SIGN] = "sign",
    [OP_BINARISE] = "binarise",
    [OP_CROP] = "crop",
    [OP_RESIZE] = "resize",
    [OP_RESIZE_GRAD] = "resize grad",
    [OP_MULTIPLY] = "multiply",
    [OP_MULTIPLY_GRAD] = "multiply grad",
    [OP_GATHER] = "gather",
    [OP_DROPOUT] = "dropout",
    [OP_DROPBLOCK] = "dropblock",
    [OP_SHARE] = "share",
    [OP_SHARE_GRAD] = "share grad",
    [OP_SOFTMAX] = "softmax",
    [OP_SOFTMAX_GRAD] = "softmax grad",
    [OP_SOFTMAX_LOSS] = "softmax loss",
    [OP_COST_LOSS] = "cost loss",
    [OP_TREE] = "tree",
    [OP_TREE_LOSS] = "tree loss",
    [OP_GRID_LOSS] = "grid loss",
    [OP_YOLO] = "yolo",
    [OP_YOLO_LOSS] = "yolo loss",
    [OP_DECODE] = "decode",
    [OP_SUPPRESS] = "suppress",
    [OP_FLOW_LOSS] = "flow loss",
    [OP_FLOW_ERROR] = "flow error",
    [OP_SAMPLE] = "sample",
    [OP_SAMPLE_MIX] = "sample mix",
    [OP_BLUR_ROWS] = "blur rows",
    [OP_DEGRADE] = "degrade",
    [OP_SAMPLE_PAIR] = "sample pair",
    [OP_FROM_PLANAR] = "from planar",
    [OP_TO_PLANAR] = "to planar",
    [OP_CONVERT] = "convert",
    [OP_RUN_SQUARES] = "run squares",
    [OP_CLIP] = "clip",
    [OP_UPDATE] = "update",
    [OP_SUM_RANKS] = "sum over ranks",
    [OP_SHARE_ROLLING] = "share rolling",
};

_Static_assert(offsetof(op, scratch) == offsetof(op, tensors[OP_ROLES - 1]),
               "OP_ROLES counts the named tensors");

const char *op_name(op_kind kind)
{
    return names[kind];
}

bool op_writes(const op *o, int role)
{
    const tensor *t = &o->tensors[role];
    if (t == &o->out || t == &o->param_grad || t == &o->report || t == &o->scratch) return true;
    switch (o->kind) {
    case OP_CONV: return t == &o->stats || t == &o->norm || t == &o->pooled;
    case OP_MOMENTS: return t == &o->stats || t == &o->norm;
    case OP_CONV_DATA_GRAD:
    case OP_NORM_SUMS: return t == &o->terms;
    case OP_ACTIVATE: return t == &o->pooled;
    case OP_ROLLING_STATS: return t == &o->stats;
    case OP_CROSS_STATS: return t == &o->stats || t == &o->norm || t == &o->terms;
    case OP_UPDATE: return t == &o->grad || t == &o->other || t == &o->weights;
    case OP_SHARE_ROLLING: return t == &o->other;
    default: return false;
    }
}

op op_without_sums(const op *data_grad)
{
    op plain = *data_grad;
    plain.in = plain.stats = plain.terms = plain.param_grad = (tensor){0};
    plain.activation = ACTIVATION_LINEAR;
    return plain;
}

op op_sums_of(const op *data_grad)
{
    op sums = *data_grad;
    sums.kind = OP_NORM_SUMS;
    sums.grad = tensor_channels(data_grad->out, data_grad->summed_from, data_grad->in.c);
    sums.out = sums.addend = sums.weights = (tensor){0};
    return sums;
}

void op_sum_over_ranks(const op *o, void *stream)
{
    o->ranks->sum(o->ranks, o->out.data, tensor_span(o->out) / sizeof(float), stream);
}

static double elements(tensor t)
{
    return (double)tensor_pixels(t) * t.c;
}

static double bytes(tensor t)
{
    return elements(t) * (double)dtype_size(t.type);
}

/* For one level of a correlation. */
static double window_flops(const op *o, tensor queries)
{
    double side = correlation_cells(&o->correlation);
    return 2 * elements(queries) * op_coordinate_sets(o) * side * side;
}

op_cost op_estimate(const op *o)
{
    op_cost cost = {.bytes = -bytes(o->scratch)};
    for (int role = 0; role < OP_ROLES; role++) cost.bytes += bytes(o->tensors[role]);
    switch (o->kind) {
    case OP_CONV:
        cost.flops =
            2 * MAX(elements(o->out), 4 * elements(o->pooled)) * (double)tensor_pixels(o->weights);
        break;
    case OP_CONV_DATA_GRAD:
        cost.flops = 2 * elements(o->grad) * (double)tensor_pixels(o->weights);
        break;
    case OP_CONV_WEIGHT_GRAD:
        cost.flops = 2 * elements(o->grad) * (double)tensor_pixels(o->out);
        break;
    case OP_CORRELATE:
    case OP_CORRELATE_COORDS_GRAD:
        cost.flops = o->correlation.levels * window_flops(o, o->in);
        break;
    case OP_CORRELATE_FIRST_GRAD:
        cost.flops = o->correlation.levels * window_flops(o, o->out);
        break;
    case OP_CORRELATE_SECOND_GRAD:
        cost.flops = window_flops(o, o->in);
        cost.bytes -= bytes(o->grad) * (1 - 1.0 / o->correlation.levels);
        break;
    case OP_DECODE: cost.bytes = bytes(o->in); break; /* few slots have records */
    case OP_SUPPRESS: cost.bytes = bytes(o->other); break;
    case OP_UPDATE: cost.bytes += bytes(o->out) + bytes(o->other); break; /* read and written */
    default: break;
    }
    return cost;
}
