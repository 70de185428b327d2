/* [blend]: (1 - z) a + z b for each element, where the previous layer is the gate z. */
#include "layers/layer.h"

typedef struct {
    cfg_words from;
} blend_keys;

static const cfg_key keys[] = {
    CFG_WORDS(blend_keys, from, .required = true,
              .help = "two layers: the output where the gate is 0, and where it is 1"),
    {0},
};

static bool build(tensor *out, graph *g, const layer_site *at, const void *parsed)
{
    const blend_keys *k = parsed;
    if (k->from.count != 2)
        return cfg_fail(g->err, at->cfg, "from", "from names %d layers\n  fix: name two",
                        k->from.count);
    tensor gate = at->previous, ends[2];
    for (int i = 0; i < 2; i++) {
        if (!layer_find_output(&ends[i], at, "from", k->from.items[i], g->err) ||
            !layer_check_same_size(at, "from", gate, ends[i], g->err))
            return false;
        if (ends[i].c != gate.c)
            return cfg_fail(g->err, at->cfg, "from",
                            "layer %s has %d channels, but the gate before this layer has %d\n"
                            "  fix: give all three the same filters",
                            k->from.items[i], ends[i].c, gate.c);
    }
    tensor gap = graph_sum(g, graph_affine(g, ends[0], -1, 0), ends[1]);
    *out = graph_sum(g, graph_multiply(g, gap, gate), ends[0]);
    return true;
}

const layer_type blend_layer = {
    .name = "blend",
    .keys = keys,
    .keys_size = sizeof(blend_keys),
    .build = build,
};
