/* [dropout]: zeroes values at random in training, and does nothing otherwise. */
#include "layers/layer.h"

typedef struct {
    float probability, dropblock_size_rel;
    int dropblock_size_abs;
    bool dropblock;
} dropout_keys;

static const cfg_key keys[] = {
    CFG_FLOAT(dropout_keys, probability, .fallback = 0.2, CFG_RANGE(0, 0.999),
              .help = "that a value is zeroed"),
    CFG_FLAG(dropout_keys, dropblock, .help = "zero one square of a channel, not single values"),
    CFG_INT(dropout_keys, dropblock_size_abs, CFG_RANGE(0, LAYER_MAX_WINDOW),
            .help = "its side, if not 7"),
    CFG_FLOAT(dropout_keys, dropblock_size_rel, CFG_RANGE(0, 1),
              .help = "or its side as a share of the map's"),
    {0},
};

static tensor drop_blocks(graph *g, const layer_site *at, const dropout_keys *k)
{
    tensor in = at->previous;
    if (!g->training) return in;
    float relative = k->dropblock_size_rel * (float)MIN(in.h, in.w);
    dropblock_settings blocks = {
        .probability = k->probability,
        .side = k->dropblock_size_abs ? (float)k->dropblock_size_abs
                : relative > 0        ? relative
                                      : 7,
        .ramp_steps = 0.85f * (float)at->settings->max_batches,
        .stream = g->pass.count,
    };
    return graph_add(g, (op){OP_DROPBLOCK, .out = graph_map(g, in.h, in.w, in.c), .in = in,
                             .state = g->state, .dropblock = blocks});
}

static bool build(tensor *out, graph *g, const layer_site *at, const void *parsed)
{
    const dropout_keys *k = parsed;
    *out = k->dropblock ? drop_blocks(g, at, k) : graph_dropout(g, at->previous, k->probability);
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
