/* [connected]: a convolution whose kernel is as large as its input. */
#include "layers/layer.h"

typedef struct {
    int output, activation;
    bool batch_normalize;
} connected_keys;

static const cfg_key keys[] = {
    CFG_INT(connected_keys, output, .fallback = 1, CFG_RANGE(1, LAYER_MAX_CHANNELS),
            .help = "number of outputs"),
    CFG_FLAG(connected_keys, batch_normalize, .help = "batch norm in place of a bias"),
    LAYER_ACTIVATION(connected_keys, ACTIVATION_LOGISTIC),
    {0},
};

static bool build(tensor *out, graph *g, const layer_site *at, const void *parsed)
{
    const connected_keys *k = parsed;
    tensor in = at->previous;
    tensor shift = layer_shift_param(g, k->output, k->batch_normalize, false);
    tensor shape = {.n = in.h, .h = in.w, .w = in.c, .c = k->output};
    tensor kernel =
        graph_param(g, (param){.kind = PARAM_KERNEL, .shape = shape, .connected = true});
    conv_settings whole = {.window = {{in.h, 1, 1, 0}, {in.w, 1, 1, 0}}, .groups = 1};
    *out = layer_activate(g, graph_conv(g, in, kernel, whole, 1, 1), shift, k->activation);
    return true;
}

const layer_type connected_layer = {
    .name = "connected",
    .alias = "conn",
    .keys = keys,
    .keys_size = sizeof(connected_keys),
    .build = build,
};
