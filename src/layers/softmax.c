/* [softmax]: a classifier's head, over the whole flattened input. */
#include "layers/head.h"

typedef struct {
    int groups;
    float temperature;
    bool noloss;
    const char *tree;
} softmax_keys;

static const cfg_key keys[] = {
    CFG_INT(softmax_keys, groups, .fallback = 1, CFG_RANGE(1, LAYER_MAX_CHANNELS),
            .help = "equal runs that are normalised apart"),
    CFG_FLOAT(softmax_keys, temperature, .fallback = 1, CFG_RANGE(1e-6, FLT_MAX),
              .help = "what the input is divided by"),
    CFG_FLAG(softmax_keys, noloss, .help = "send no gradient back"),
    HEAD_TREE_KEY(softmax_keys),
    CFG_REFUSED("spatial", 0),
    {0},
};

static bool build(tensor *out, graph *g, const layer_site *at, const void *parsed)
{
    const softmax_keys *k = parsed;
    tensor in = at->previous;
    int count = in.h * in.w * in.c;
    if (count % k->groups != 0)
        return cfg_fail(g->err, at->cfg, "groups",
                        "groups=%d does not divide the %d inputs\n  fix: use a number that does",
                        k->groups, count);
    in = graph_reshape(g, in, 1, 1, count);
    const tree_node *nodes = k->tree ? head_read_tree(g, at, k->tree, count) : NULL;
    if (k->tree && !nodes) return false;
    tensor tree = nodes ? graph_constant(g, nodes, count, sizeof *nodes) : (tensor){0};
    softmax_settings softmax = {SOFTMAX_PLAIN, k->groups, k->temperature,
                                .gain = k->noloss ? 0.0f : 1.0f};
    tensor probabilities = graph_tensor(g, HOME_WORKSPACE, DTYPE_F32, g->images, 1, 1, count);
    op outputs = {k->tree ? OP_TREE : OP_SOFTMAX, .out = probabilities, .in = in, .table = tree,
                  .softmax = softmax};
    *out = graph_add_head(
        g, outputs,
        (op){k->tree ? OP_TREE_LOSS : OP_SOFTMAX_LOSS, .table = tree, .softmax = softmax});
    return true;
}

const layer_type softmax_layer = {
    .name = "softmax",
    .alias = "soft",
    .keys = keys,
    .keys_size = sizeof(softmax_keys),
    .build = build,
};
