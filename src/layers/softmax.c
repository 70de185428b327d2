/* [softmax]: a classifier's head, over the whole flattened input. */
#include "layers/layer.h"

typedef struct {
    int groups;
    float temperature;
    bool noloss;
} softmax_keys;

static const cfg_key keys[] = {
    CFG_INT(softmax_keys, groups, .fallback = 1, CFG_RANGE(1, LAYER_MAX_CHANNELS),
            .help = "equal runs that are normalised apart"),
    CFG_FLOAT(softmax_keys, temperature, .fallback = 1, CFG_RANGE(1e-6, FLT_MAX),
              .help = "what the input is divided by"),
    CFG_FLAG(softmax_keys, noloss, .help = "send no gradient back"),
    CFG_REFUSED("tree", NAN),
    CFG_REFUSED("spatial", 0),
    {0},
};

static int64_t same_index(const void *context, int64_t index)
{
    (void)context;
    return index;
}

static bool build(tensor *out, graph *g, const layer_site *at, const void *parsed)
{
    const softmax_keys *k = parsed;
    tensor in = at->previous;
    int count = in.h * in.w * in.c;
    if (count % k->groups != 0)
        return cfg_fail(g->err, at->cfg, "groups",
                        "groups=%d does not divide the %d inputs\n  fix: use a number that does",
                        k->groups, count);
    if (count != in.c) in = graph_gather(g, in, 1, 1, count, same_index, NULL);
    softmax_settings softmax = {SOFTMAX_PLAIN, k->groups, k->temperature, k->noloss ? 0.0f : 1.0f};
    tensor probabilities = graph_tensor(g, HOME_WORKSPACE, DTYPE_F32, g->images, 1, 1, count);
    *out = graph_add_head(g, (op){OP_SOFTMAX, .out = probabilities, .in = in, .softmax = softmax},
                          (op){OP_SOFTMAX_LOSS, .softmax = softmax});
    return true;
}

const layer_type softmax_layer = {
    .name = "softmax",
    .alias = "soft",
    .keys = keys,
    .keys_size = sizeof(softmax_keys),
    .build = build,
};
