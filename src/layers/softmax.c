/* [softmax]: a classifier's head, over the whole flattened input. */
#include "layers/layer.h"

#include "base/text.h"

#include <string.h>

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
    CFG_TEXT(softmax_keys, tree,
             .help = "a file with a line \"name parent\" for each class of a hierarchy"),
    CFG_REFUSED("spatial", 0),
    {0},
};

static bool read_parent(int *parent, const text_reader *reader, const char *line, int index,
                        error *err)
{
    double number = 0;
    bool read = text_to_number(line + strcspn(line, " \t"), &number);
    if (!read || number != floor(number) || number < -1 || number >= index)
        return error_set(err,
                         "%s:%d: \"%.60s\" is not a name and an earlier class\n"
                         "  fix: end the line with its parent's number, counted from 0, or with -1",
                         reader->path, reader->line, line);
    *parent = (int)number;
    return true;
}

/* Siblings are consecutive lines with the same parent. */
static bool read_tree(tensor *table, graph *g, const layer_site *at, const char *path, int classes)
{
    text_reader reader;
    if (!text_open(&reader, g->memory, path, g->err))
        return cfg_fail(g->err, at->cfg, "tree", "%s", g->err->message);
    tree_node *nodes = graph_alloc(g, (size_t)classes, sizeof *nodes);
    if (!nodes) return true;
    int count = 0;
    for (const char *line; (line = text_next_line(&reader)); count++) {
        if (count >= classes) continue;
        tree_node *node = &nodes[count];
        if (!read_parent(&node->parent, &reader, line, count, g->err)) return false;
        node->first_sibling =
            count > 0 && node[-1].parent == node->parent ? node[-1].first_sibling : count;
        nodes[node->first_sibling].siblings++;
    }
    if (count != classes)
        return cfg_fail(g->err, at->cfg, "tree",
                        "has %d inputs, but %s has %d classes\n  fix: give the layer before it "
                        "that many outputs",
                        classes, path, count);
    for (int i = 0; i < classes; i++) nodes[i].siblings = nodes[nodes[i].first_sibling].siblings;
    *table = graph_constant(g, nodes, classes, sizeof *nodes);
    return true;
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
    in = graph_reshape(g, in, 1, 1, count);
    tensor tree = {0};
    if (k->tree && !read_tree(&tree, g, at, k->tree, count)) return false;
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
