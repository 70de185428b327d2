/* [affine]: scale * x + shift, with fixed numbers. */
#include "layers/layer.h"

typedef struct {
    float scale, shift;
} affine_keys;

static const cfg_key keys[] = {
    CFG_FLOAT(affine_keys, scale, .fallback = 1, .help = "what the input is multiplied by"),
    CFG_FLOAT(affine_keys, shift, .help = "what is then added"),
    {0},
};

static bool build(tensor *out, graph *g, const layer_site *at, const void *parsed)
{
    const affine_keys *k = parsed;
    *out = graph_affine(g, at->previous, k->scale, k->shift);
    return true;
}

const layer_type affine_layer = {
    .name = "affine",
    .keys = keys,
    .keys_size = sizeof(affine_keys),
    .build = build,
};
