/* Builders of the ops that do arithmetic. They come out unfused; fuse.c joins them. */
#include "graph/graph.h"

static tensor map_like(graph *g, tensor t)
{
    return graph_map(g, t.h, t.w, t.c);
}

tensor graph_conv(graph *g, tensor in, tensor kernel, conv_settings conv, int h, int w)
{
    tensor out = graph_map(g, h, w, kernel.c);
    return graph_add(g, (op){OP_CONV, .out = out, .in = in, .weights = kernel, .conv = conv});
}

tensor graph_instance_norm(graph *g, int channels)
{
    tensor norm = graph_tensor(g, HOME_PLAN, DTYPE_F32, 1, 1, NORM_ROWS, channels);
    float *rows = graph_alloc(g, tensor_span(norm), 1);
    if (!rows) return (tensor){0};
    for (int c = 0; c < channels; c++) rows[NORM_SCALE * norm.stride + c] = 1;
    graph_site(g, norm)->contents = rows;
    return norm;
}

/* As in Darknet, the layer with `stopbackward` is the first that takes batch statistics. */
static bool takes_batch_statistics(const graph *g)
{
    return g->training && g->layer >= g->first_trained_layer - 1;
}

static tensor batch_stats(graph *g, tensor in, tensor norm, int groups)
{
    tensor stats = graph_tensor(g, HOME_WORKSPACE, DTYPE_F32, groups, 1, STAT_ROWS, in.c);
    graph_add(g, (op){OP_MOMENTS, .in = in, .norm = norm, .stats = stats});
    return stats;
}

static tensor stats_for(graph *g, tensor in, tensor norm)
{
    if (g->failed || norm.w == STAT_ROWS) return norm;
    if (graph_site(g, norm)->home == HOME_PLAN) return batch_stats(g, in, norm, g->images);
    if (takes_batch_statistics(g)) return batch_stats(g, in, norm, g->norm_groups);
    tensor stats = graph_tensor(g, HOME_PLAN, DTYPE_F32, 1, 1, STAT_ROWS, in.c);
    graph_append(g, &g->setup, (op){OP_ROLLING_STATS, .norm = norm, .stats = stats});
    return stats;
}

tensor graph_cross_batch_stats(graph *g, tensor in, tensor norm)
{
    if (!takes_batch_statistics(g)) return norm;
    tensor own = batch_stats(g, in, graph_instance_norm(g, in.c), g->norm_groups);
    op cross = {OP_CROSS_STATS, .in = own, .norm = norm};
    cross.stats = graph_tensor(g, HOME_WORKSPACE, DTYPE_F32, own.n, 1, STAT_ROWS, in.c);
    cross.terms = graph_tensor(g, HOME_PLAN, DTYPE_F32, 1, 1, 2, in.c);
    cross.cross = (cross_settings){g->images / g->norm_groups, in.h * in.w};
    graph_add(g, cross);
    return cross.stats;
}

tensor graph_batch_norm(graph *g, tensor in, tensor norm, activation kind)
{
    tensor stats = stats_for(g, in, norm), out = map_like(g, in);
    return graph_add(g,
                     (op){OP_ACTIVATE, .out = out, .in = in, .stats = stats, .activation = kind});
}

tensor graph_activate(graph *g, tensor in, tensor bias, activation kind)
{
    if (kind == ACTIVATION_LINEAR && !tensor_exists(bias)) return in;
    tensor out = map_like(g, in);
    return graph_add(g, (op){OP_ACTIVATE, .out = out, .in = in, .bias = bias, .activation = kind});
}

tensor graph_pool(graph *g, tensor in, pool_settings pool, int h, int w)
{
    return graph_add(g, (op){OP_POOL, .out = graph_map(g, h, w, in.c), .in = in, .pool = pool});
}

tensor graph_softpool(graph *g, tensor in, volume_settings volume, int h, int w)
{
    if (volume.z.size == 1 && volume.z.stride == 1)
        return graph_pool(
            g, in, (pool_settings){volume.window, POOL_SOFT, 1, volume.paper_gradient}, h, w);
    tensor out = graph_map(g, h, w, in.c / volume.depth * volume.out_depth);
    return graph_add(g, (op){OP_VOLUME_POOL, .out = out, .in = in, .volume = volume});
}

tensor graph_upsample(graph *g, tensor in, int factor, float scale)
{
    window_axis axis = {.size = factor, .stride = factor, .dilation = 1};
    pool_settings blocks = {.window = {axis, axis}, .kind = POOL_SUM, .scale = scale};
    tensor out = graph_map(g, in.h * factor, in.w * factor, in.c);
    return graph_add(g, (op){OP_POOL_GRAD, .out = out, .grad = in, .pool = blocks});
}

tensor graph_resize(graph *g, tensor in, resize_settings resize, int h, int w)
{
    in = graph_exact(g, in);
    tensor out = graph_tensor(g, HOME_WORKSPACE, in.type, g->images, h, w, in.c);
    return graph_add(g, (op){OP_RESIZE, .out = out, .in = in, .resize = resize});
}

tensor graph_affine(graph *g, tensor in, float scale, float shift)
{
    if (scale == 1 && shift == 0) return in;
    return graph_add(g,
                     (op){OP_AFFINE, .out = map_like(g, in), .in = in, .affine = {scale, shift}});
}

tensor graph_dropout(graph *g, tensor in, float probability)
{
    if (!g->training || probability == 0) return in;
    return graph_add(g, (op){OP_DROPOUT, .out = map_like(g, in), .in = in, .state = g->state,
                             .dropout = {probability, g->pass.count}});
}

static tensor convert(graph *g, tensor in, dtype type)
{
    if (in.type == type) return in;
    tensor out = graph_tensor(g, HOME_WORKSPACE, type, in.n, in.h, in.w, in.c);
    return graph_add(g, (op){OP_COPY, .out = out, .in = in, .copy.count = in.c});
}

tensor graph_round(graph *g, tensor in)
{
    tensor out = convert(g, in, g->type);
    if (out.id != in.id && !g->failed) graph_site(g, out)->exact = in.id;
    return out;
}

tensor graph_widen(graph *g, tensor in)
{
    return convert(g, graph_exact(g, in), DTYPE_F32);
}

tensor graph_exact(const graph *g, tensor t)
{
    int exact = tensor_exists(t) ? graph_site(g, t)->exact : 0;
    return exact ? g->sites[exact - 1].shape : t;
}

tensor graph_sum(graph *g, tensor base, tensor other)
{
    base = graph_exact(g, base);
    other = graph_exact(g, other);
    dtype type = base.type == other.type ? base.type : DTYPE_F32;
    tensor out = graph_tensor(g, HOME_WORKSPACE, type, base.n, base.h, base.w, base.c);
    op sum = {OP_COPY, .out = out, .in = other, .addend = base, .copy.count = MIN(base.c, other.c)};
    return graph_round(g, graph_add(g, sum));
}

tensor graph_multiply(graph *g, tensor in, tensor factor)
{
    return graph_add(g, (op){OP_MULTIPLY, .out = map_like(g, in), .in = in, .other = factor});
}

tensor graph_for_each_image(graph *g, tensor values)
{
    tensor ones = graph_affine(g, graph_zeros(g, g->type, values.h, values.w, values.c), 1, 1);
    return graph_multiply(g, ones, values);
}

tensor graph_binarise(graph *g, tensor kernel)
{
    bool trained = takes_batch_statistics(g);
    tensor out =
        graph_tensor(g, trained ? HOME_WORKSPACE : HOME_PLAN, trained ? g->type : DTYPE_F32,
                     kernel.n, kernel.h, kernel.w, kernel.c);
    if (!g->failed) graph_site(g, out)->exact = kernel.id;
    return graph_append(g, trained ? &g->pass : &g->setup,
                        (op){OP_BINARISE, .out = out, .in = kernel});
}

tensor graph_zeros(graph *g, dtype type, int h, int w, int c)
{
    return graph_add(
        g, (op){OP_COPY, .out = graph_tensor(g, HOME_WORKSPACE, type, g->images, h, w, c)});
}
