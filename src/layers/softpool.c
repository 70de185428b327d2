/* [softpool]: the average of each window, weighted by the window's own softmax. With the same keys
 * it has the shape of [maxpool]. */
#include "layers/layer.h"

typedef struct {
    int size, size_x, size_y, size_z;
    int stride, stride_x, stride_y, stride_z;
    int padding, padding_x, padding_y, padding_z;
    int depth;
    enum { GRADIENT_EXACT, GRADIENT_PAPER } gradient;
} softpool_keys;

static const char *const gradient_names[] = {"exact", "paper", NULL};

#define WINDOW .fallback = -1, CFG_RANGE(1, LAYER_MAX_WINDOW)
#define PADDING .fallback = -1, CFG_RANGE(0, 2 * LAYER_MAX_WINDOW)

static const cfg_key keys[] = {
    CFG_INT(softpool_keys, stride, WINDOW, .help = "step between windows, if not 1"),
    CFG_INT(softpool_keys, stride_x, WINDOW, .help = "the step across, if not `stride`"),
    CFG_INT(softpool_keys, stride_y, WINDOW, .help = "the step down, if not `stride`"),
    CFG_INT(softpool_keys, stride_z, WINDOW, .help = "the step through slices, if not `stride`"),
    CFG_INT(softpool_keys, size, WINDOW, .help = "side of the window, if not `stride`"),
    CFG_INT(softpool_keys, size_x, WINDOW, .help = "its width, if not `size`"),
    CFG_INT(softpool_keys, size_y, WINDOW, .help = "its height, if not `size`"),
    CFG_INT(softpool_keys, size_z, WINDOW, .help = "its depth, if not `size`"),
    CFG_INT(softpool_keys, padding, PADDING, .help = "the total of both ends, if not size - 1"),
    CFG_INT(softpool_keys, padding_x, PADDING, .help = "left and right, if not `padding`"),
    CFG_INT(softpool_keys, padding_y, PADDING, .help = "top and bottom, if not `padding`"),
    CFG_INT(softpool_keys, padding_z, PADDING, .help = "front and back, if not `padding`"),
    CFG_CHOICE(softpool_keys, gradient, .choices = gradient_names,
               .help = "the true derivative, or the paper's, which holds the weights still"),
    CFG_INT(softpool_keys, depth, CFG_RANGE(1, LAYER_MAX_CHANNELS),
            .help = "slices that the channels hold, if not the input's depth"),
    {0},
};

static int given_or(int value, int otherwise)
{
    return value >= 0 ? value : otherwise;
}

/* The shared keys do not apply to an axis of length 1, so that a signal is pooled along its length
 * alone. */
static bool build_axis(window_axis *axis, int *out, const layer_site *at, const softpool_keys *k,
                       int length, window_axis own, error *err)
{
    bool shared = length > 1;
    int stride = given_or(own.stride, shared ? given_or(k->stride, 1) : 1);
    int size = given_or(own.size, shared ? given_or(k->size, given_or(k->stride, 1)) : 1);
    int padding = given_or(own.padding, given_or(shared ? k->padding : -1, size - 1));
    return layer_pool_axis(axis, out, at, length, size, stride, padding, err);
}

static bool build(tensor *out, graph *g, const layer_site *at, const void *parsed)
{
    const softpool_keys *k = parsed;
    tensor in = at->previous;
    window_axis y = {.size = k->size_y, .stride = k->stride_y, .padding = k->padding_y};
    window_axis x = {.size = k->size_x, .stride = k->stride_x, .padding = k->padding_x};
    window_axis z = {.size = k->size_z, .stride = k->stride_z, .padding = k->padding_z};
    volume_settings pool = {.depth = k->depth ? k->depth : at->depth,
                            .paper_gradient = k->gradient == GRADIENT_PAPER};
    if (in.c % pool.depth != 0)
        return cfg_fail(g->err, at->cfg, "depth",
                        "depth=%d does not divide the %d channels\n  fix: use a number that does",
                        pool.depth, in.c);
    int h = 0, w = 0;
    if (!build_axis(&pool.window.y, &h, at, k, in.h, y, g->err) ||
        !build_axis(&pool.window.x, &w, at, k, in.w, x, g->err) ||
        !build_axis(&pool.z, &pool.out_depth, at, k, pool.depth, z, g->err))
        return false;
    *out = graph_softpool(g, in, pool, h, w);
    *at->output_depth = pool.out_depth;
    return true;
}

const layer_type softpool_layer = {
    .name = "softpool",
    .keys = keys,
    .keys_size = sizeof(softpool_keys),
    .build = build,
};
