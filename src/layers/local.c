/* [local]: a convolution with its own weights at each output position. The windows are laid end to
 * end in one vector, and a grouped 1x1 convolution has a group for each. */
#include "layers/layer.h"

typedef struct {
    int filters, size, stride, pad, activation;
} local_keys;

enum { MAX_SIZE = 15 };

static const cfg_key keys[] = {
    CFG_INT(local_keys, filters, .fallback = 1, CFG_RANGE(1, LAYER_MAX_CHANNELS),
            .help = "output channels"),
    CFG_INT(local_keys, size, .fallback = 1, CFG_RANGE(1, MAX_SIZE), .help = "side of the kernel"),
    CFG_INT(local_keys, stride, .fallback = 1, CFG_RANGE(1, LAYER_MAX_WINDOW),
            .help = "step between outputs"),
    CFG_INT(local_keys, pad, CFG_RANGE(0, 1), .help = "a border of zeros, for size=3"),
    LAYER_ACTIVATION(local_keys, ACTIVATION_LOGISTIC),
    {0},
};

typedef struct {
    const local_keys *keys;
    tensor in;
    int h, w; /* of the output */
    int tap;
} windows;

/* The vector is [position][channel][tap]. One gather fills one tap, as windows overlap. */
static int64_t window_index(const void *context, int64_t index)
{
    const windows *all = context;
    const local_keys *k = all->keys;
    int taps = k->size * k->size;
    int64_t channel = index / taps % all->in.c, position = index / taps / all->in.c;
    int64_t y = position / all->w * k->stride + all->tap / k->size - k->pad;
    int64_t x = position % all->w * k->stride + all->tap % k->size - k->pad;
    if (index % taps != all->tap || y < 0 || y >= all->in.h || x < 0 || x >= all->in.w) return -1;
    return (channel * all->in.h + y) * all->in.w + x;
}

/* From [position][filter] to [filter][position], which is the order of the biases. */
static int64_t by_filter(const void *context, int64_t index)
{
    const windows *all = context;
    int positions = all->h * all->w;
    return index % positions * all->keys->filters + index / positions;
}

static bool build(tensor *out, graph *g, const layer_site *at, const void *parsed)
{
    const local_keys *k = parsed;
    tensor in = at->previous;
    if ((k->pad && k->size != 3) || MIN(in.h, in.w) + 2 * k->pad < k->size)
        return cfg_fail(
            g->err, at->cfg, "size",
            "size=%d with pad=%d does not fit a map of %dx%d\n  fix: use size=3 with pad=1",
            k->size, k->pad, in.w, in.h);
    windows all = {k, in, (in.h + 2 * k->pad - k->size) / k->stride + 1,
                   (in.w + 2 * k->pad - k->size) / k->stride + 1, 0};
    int positions = all.h * all.w, taps = k->size * k->size;
    int inputs = (int)fmin((double)positions * in.c * taps, INT_MAX);
    int outputs = (int)fmin((double)positions * k->filters, INT_MAX);

    tensor vector = graph_gather(g, in, 1, 1, inputs, window_index, &all);
    while (++all.tap < taps)
        vector = graph_sum(g, vector, graph_gather(g, in, 1, 1, inputs, window_index, &all));
    tensor bias = layer_shift_param(g, outputs, false, false);
    tensor shape = {.n = 1, .h = 1, .w = inputs / positions, .c = outputs};
    tensor kernel = graph_param(g, (param){.kind = PARAM_KERNEL, .shape = shape});
    tensor sums = graph_conv(g, vector, kernel,
                             (conv_settings){{{1, 1, 1, 0}, {1, 1, 1, 0}}, positions}, 1, 1);
    sums = graph_activate(g, graph_gather(g, sums, 1, 1, outputs, by_filter, &all), bias,
                          ACTIVATION_LINEAR);
    *out = layer_activate(g, graph_reshape(g, sums, all.h, all.w, k->filters), (tensor){0},
                          k->activation);
    return true;
}

const layer_type local_layer = {
    .name = "local",
    .keys = keys,
    .keys_size = sizeof(local_keys),
    .build = build,
};
