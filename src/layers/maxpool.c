/* [maxpool] and [local_avgpool]: the largest value or the mean of each window. */
#include "layers/layer.h"

typedef struct {
    int size, stride, stride_x, stride_y, padding, antialiasing, out_channels;
    bool maxpool_depth, maxpool_zero_nonmax;
} pool_keys;

#define WINDOW CFG_RANGE(1, LAYER_MAX_WINDOW)

static const cfg_key keys[] = {
    CFG_INT(pool_keys, stride, .fallback = 1, WINDOW, .help = "step between windows"),
    CFG_INT(pool_keys, stride_x, WINDOW, .help = "the step across, if not `stride`"),
    CFG_INT(pool_keys, stride_y, WINDOW, .help = "the step down, if not `stride`"),
    CFG_INT(pool_keys, size, WINDOW, .help = "side of the window, if not `stride`"),
    CFG_INT(pool_keys, padding, .fallback = -1, CFG_RANGE(0, 2 * LAYER_MAX_WINDOW),
            .help = "the total of both ends, if not size - 1"),
    CFG_INT(pool_keys, antialiasing, CFG_RANGE(0, 2),
            .help = "apply the stride through a blur: 1 for 3x3, 2 for 2x2"),
    CFG_FLAG(pool_keys, maxpool_depth, .help = "pool across channels instead"),
    CFG_INT(pool_keys, out_channels, .fallback = 1, CFG_RANGE(1, LAYER_MAX_CHANNELS),
            .help = "channels that this leaves"),
    CFG_FLAG(pool_keys, maxpool_zero_nonmax,
             .help = "give 0 where the input is not its window's largest"),
    {0},
};

typedef struct {
    tensor in;
    int channels, depth;
} channel_stacks;

/* Lays the channels that one output pools side by side.  */
static int64_t stacked_index(const void *context, int64_t index)
{
    const channel_stacks *s = context;
    int64_t area = (int64_t)s->in.h * s->in.w, pixel = index / s->depth % area;
    int64_t channel = index / s->depth / area + index % s->depth * s->channels;
    return channel * area + pixel;
}

static bool pool_channels(tensor *out, graph *g, const layer_site *at, int channels, pool_kind kind)
{
    tensor in = at->previous;
    int depth = in.c / channels;
    if (in.c % channels != 0)
        return cfg_fail(
            g->err, at->cfg, "out_channels",
            "out_channels=%d does not divide %d channels\n  fix: use a number that does", channels,
            in.c);
    tensor stacks = graph_gather(g, in, in.h, in.w * depth, channels, stacked_index,
                                 &(channel_stacks){in, channels, depth});
    window across = {{1, 1, 1, 0}, {depth, depth, 1, 0}};
    *out = graph_pool(g, stacks, (pool_settings){across, kind, .scale = 1}, in.h, in.w);
    return true;
}

static tensor keep_peaks(graph *g, tensor in, tensor largest)
{
    tensor shortfall = graph_sum(g, largest, graph_affine(g, in, -1, 0));
    op is_peak = {OP_SIGN, .out = graph_map(g, in.h, in.w, in.c), .in = shortfall,
                  .affine = {0, 1}};
    return graph_multiply(g, in, graph_detach(g, graph_add(g, is_peak)));
}

static bool build(tensor *out, graph *g, const layer_site *at, const pool_keys *k, pool_kind kind)
{
    if (k->maxpool_depth) return pool_channels(out, g, at, k->out_channels, kind);
    tensor in = at->previous;
    int size = k->size ? k->size : k->stride, padding = k->padding < 0 ? size - 1 : k->padding;
    int stride_y = k->stride_y ? k->stride_y : k->stride;
    int stride_x = k->stride_x ? k->stride_x : k->stride;
    bool blurred = k->antialiasing != 0;
    pool_settings pool = {.kind = kind, .scale = 1};
    int h = 0, w = 0;
    if (!layer_pool_axis(&pool.window.y, &h, at, in.h, size, blurred ? 1 : stride_y, padding,
                         g->err) ||
        !layer_pool_axis(&pool.window.x, &w, at, in.w, size, blurred ? 1 : stride_x, padding,
                         g->err))
        return false;
    if (MIN(h, w) < k->antialiasing)
        return cfg_fail(g->err, at->cfg, "antialiasing",
                        "antialiasing=2 does not fit a map of %dx%d\n  fix: use a larger input", w,
                        h);
    *out = graph_pool(g, in, pool, h, w);
    if (k->maxpool_zero_nonmax) {
        if (kind != POOL_MAX || h != in.h || w != in.w)
            return cfg_fail(g->err, at->cfg, "maxpool_zero_nonmax",
                            "maxpool_zero_nonmax needs a [maxpool] that keeps its input's size\n"
                            "  fix: use stride=1 and no padding key, or delete the line");
        *out = keep_peaks(g, in, *out);
    }
    if (blurred) *out = layer_blur(g, *out, k->antialiasing, stride_y, stride_x);
    return true;
}

static bool build_max(tensor *out, graph *g, const layer_site *at, const void *parsed)
{
    return build(out, g, at, parsed, POOL_MAX);
}

static bool build_average(tensor *out, graph *g, const layer_site *at, const void *parsed)
{
    return build(out, g, at, parsed, POOL_AVERAGE);
}

const layer_type maxpool_layer = {
    .name = "maxpool",
    .alias = "max",
    .keys = keys,
    .keys_size = sizeof(pool_keys),
    .build = build_max,
};

const layer_type local_avgpool_layer = {
    .name = "local_avgpool",
    .alias = "local_avg",
    .keys = keys,
    .keys_size = sizeof(pool_keys),
    .build = build_average,
};
