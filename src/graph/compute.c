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

/* As in Darknet, the layer with `stopbackward` is the first that takes batch statistics. */
tensor graph_batch_norm(graph *g, tensor in, tensor norm, activation kind)
{
    tensor stats;
    if (g->training && g->layer >= g->first_trained_layer - 1) {
        stats = graph_tensor(g, HOME_WORKSPACE, DTYPE_F32, g->norm_groups, 1, STAT_ROWS, in.c);
        graph_add(g, (op){OP_MOMENTS, .in = in, .norm = norm, .stats = stats});
    } else {
        stats = graph_tensor(g, HOME_PLAN, DTYPE_F32, 1, 1, STAT_ROWS, in.c);
        graph_append(g, &g->setup, (op){OP_ROLLING_STATS, .norm = norm, .stats = stats});
    }
    tensor out = map_like(g, in);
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

tensor graph_upsample(graph *g, tensor in, int factor, float scale)
{
    window_axis axis = {.size = factor, .stride = factor, .dilation = 1};
    pool_settings blocks = {.window = {axis, axis}, .kind = POOL_SUM, .scale = scale};
    tensor out = graph_map(g, in.h * factor, in.w * factor, in.c);
    return graph_add(g, (op){OP_POOL_GRAD, .out = out, .grad = in, .pool = blocks});
}

tensor graph_dropout(graph *g, tensor in, float probability)
{
    if (!g->training || probability == 0) return in;
    return graph_add(g, (op){OP_DROPOUT, .out = map_like(g, in), .in = in, .state = g->state,
                             .dropout = {probability, g->layer}});
}

tensor graph_sum(graph *g, tensor base, tensor other)
{
    return graph_add(g, (op){OP_COPY, .out = map_like(g, base), .in = other, .addend = base,
                             .copy = {.count = MIN(base.c, other.c)}});
}

tensor graph_multiply(graph *g, tensor in, tensor factor)
{
    return graph_add(g, (op){OP_MULTIPLY, .out = map_like(g, in), .in = in, .other = factor});
}
