/* [scale_channels] and [sam]: an earlier layer times the previous one, which is the gate. */
#include "layers/layer.h"

typedef struct {
    const char *from;
    int activation;
    bool scale_wh;
} gate_keys;

/* [sam] has all but the first. */
static const cfg_key keys[] = {
    CFG_FLAG(gate_keys, scale_wh, .help = "the gate has a value for each pixel, not each channel"),
    CFG_WORD(gate_keys, from, .required = true, .help = "the layer to scale"),
    LAYER_ACTIVATION(gate_keys, ACTIVATION_LINEAR),
    {0},
};

static bool build(tensor *out, graph *g, const layer_site *at, const gate_keys *k, bool per_pixel,
                  bool per_channel)
{
    tensor source, gate = at->previous;
    if (!layer_find_output(&source, at, "from", k->from, g->err)) return false;
    int h = per_pixel ? source.h : 1, w = per_pixel ? source.w : 1, c = per_channel ? source.c : 1;
    if (gate.h != h || gate.w != w || gate.c != c)
        return cfg_fail(g->err, at->cfg, "from",
                        "needs a gate of %dx%dx%d, but the layer before it gives %dx%dx%d\n"
                        "  fix: change that layer, or `from`",
                        w, h, c, gate.w, gate.h, gate.c);
    *out = layer_activate(g, graph_multiply(g, source, gate), (tensor){0}, k->activation);
    return true;
}

static bool build_scale(tensor *out, graph *g, const layer_site *at, const void *parsed)
{
    const gate_keys *k = parsed;
    return build(out, g, at, k, k->scale_wh, !k->scale_wh);
}

static bool build_sam(tensor *out, graph *g, const layer_site *at, const void *parsed)
{
    return build(out, g, at, parsed, true, true);
}

const layer_type scale_channels_layer = {
    .name = "scale_channels",
    .keys = keys,
    .keys_size = sizeof(gate_keys),
    .build = build_scale,
};

const layer_type sam_layer = {
    .name = "sam",
    .alias = "multiply",
    .keys = keys + 1,
    .keys_size = sizeof(gate_keys),
    .build = build_sam,
};
