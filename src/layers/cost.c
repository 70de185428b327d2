/* [cost]: a head that pulls its input towards the truth. After [softmax], as older classifiers have
 * it, it adds its pull to that head's. */
#include "layers/layer.h"

typedef struct {
    cost_kind type;
    float scale;
} cost_keys;

static const char *const type_names[] = {"sse", "masked", "smooth", NULL};

static const cfg_key keys[] = {
    CFG_CHOICE(cost_keys, type, .choices = type_names,
               .help = "squared error, the same without truths of -1234, or smooth L1"),
    CFG_FLOAT(cost_keys, scale, .fallback = 1, .help = "what the gradient is multiplied by"),
    CFG_IGNORED("ratio"),
    {0},
};

static bool join_softmax(graph *g, const layer_site *at, float scale)
{
    const graph_head *head = g->head_count ? &g->heads[g->head_count - 1] : NULL;
    bool softmax = head && head->layer == at->index - 1 &&
                   (head->outputs.kind == OP_SOFTMAX || head->outputs.kind == OP_TREE);
    if (!softmax)
        return cfg_fail(g->err, at->cfg, NULL,
                        "follows a head that is not [softmax]\n  fix: delete this section");
    if (!g->training) return true;
    softmax_settings *loss = &g->pass.items[g->pass.count - 1].softmax;
    loss->squares_share = loss->gain > 0 ? 0.5f : 1.0f;
    loss->gain += scale;
    return true;
}

static bool build(tensor *out, graph *g, const layer_site *at, const void *parsed)
{
    const cost_keys *k = parsed;
    tensor in = at->previous;
    if (!tensor_exists(in)) return join_softmax(g, at, k->scale);
    in = graph_reshape(g, in, 1, 1, in.h * in.w * in.c);
    tensor values = graph_tensor(g, HOME_WORKSPACE, DTYPE_F32, g->images, 1, 1, in.c);
    *out = graph_add_head(g, (op){OP_COPY, .out = values, .in = in, .copy.count = in.c},
                          (op){OP_COST_LOSS, .cost = {k->type, k->scale}});
    return true;
}

const layer_type cost_layer = {
    .name = "cost",
    .keys = keys,
    .keys_size = sizeof(cost_keys),
    .ignores_previous = true,
    .build = build,
};
