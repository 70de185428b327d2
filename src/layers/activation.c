/* [activation]: an activation on its own. */
#include "layers/layer.h"

typedef struct {
    int activation;
} activation_keys;

static const cfg_key keys[] = {
    LAYER_ACTIVATION(activation_keys, ACTIVATION_LINEAR),
    {0},
};

static bool build(tensor *out, graph *g, const layer_site *at, const void *parsed)
{
    const activation_keys *k = parsed;
    *out = layer_activate(g, at->previous, (tensor){0}, k->activation);
    return true;
}

const layer_type activation_layer = {
    .name = "activation",
    .keys = keys,
    .keys_size = sizeof(activation_keys),
    .build = build,
};
