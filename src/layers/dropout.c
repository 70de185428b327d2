/* [dropout]: zeroes values at random in training, and does nothing otherwise. */
#include "layers/layer.h"

typedef struct {
    float probability;
} dropout_keys;

static const cfg_key keys[] = {
    CFG_FLOAT(dropout_keys, probability, .fallback = 0.2, CFG_RANGE(0, 0.999),
              .help = "that a value is zeroed"),
    CFG_REFUSED("dropblock", 0),
    CFG_IGNORED("dropblock_size_abs"),
    CFG_IGNORED("dropblock_size_rel"),
    {0},
};

static bool build(tensor *out, graph *g, const layer_site *at, const void *parsed)
{
    const dropout_keys *k = parsed;
    *out = graph_dropout(g, at->previous, k->probability);
    /* Darknet works in place, so a later route to the layer before sees the zeros too. */
    if (at->index > 0) at->outputs[at->index - 1] = *out;
    return true;
}

const layer_type dropout_layer = {
    .name = "dropout",
    .keys = keys,
    .keys_size = sizeof(dropout_keys),
    .build = build,
};
