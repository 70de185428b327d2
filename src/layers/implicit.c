/* [implicit]: a trained tensor, the same for every image. */
#include "layers/layer.h"

typedef struct {
    int filters, atoms;
    float mean, std;
} implicit_keys;

static const cfg_key keys[] = {
    CFG_INT(implicit_keys, filters, .fallback = 128, CFG_RANGE(1, LAYER_MAX_CHANNELS),
            .help = "its channels"),
    CFG_INT(implicit_keys, atoms, .fallback = 1, CFG_RANGE(1, LAYER_MAX_WINDOW),
            .help = "its height"),
    CFG_FLOAT(implicit_keys, mean, .help = "of its first values"),
    CFG_FLOAT(implicit_keys, std, .fallback = 0.2, CFG_RANGE(0, FLT_MAX),
              .help = "their largest distance from that"),
    {0},
};

static bool build(tensor *out, graph *g, const layer_site *at, const void *parsed)
{
    (void)at;
    const implicit_keys *k = parsed;
    tensor shape = {.n = 1, .h = k->atoms, .w = 1, .c = k->filters};
    tensor values = graph_param(g, (param){.kind = PARAM_KERNEL,
                                           .shape = shape,
                                           .mean = k->mean,
                                           .spread = MAX(k->std, FLT_MIN)});
    *out = graph_for_each_image(g, values);
    return true;
}

const layer_type implicit_layer = {
    .name = "implicit",
    .keys = keys,
    .keys_size = sizeof(implicit_keys),
    .ignores_previous = true,
    .build = build,
};
