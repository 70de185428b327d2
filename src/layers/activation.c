/* [activation]: an activation on its own. [empty] is the linear one. */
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

const layer_type empty_layer = {
    .name = "empty",
    .alias = "silence",
    .keys_size = sizeof(activation_keys),
    .build = build,
};
