/* The softmaxes of portable/softmax.h and portable/tree.h. */
#include "export/exporter.h"

static onnx_value plain(onnx *m, onnx_value x, float temperature)
{
    return onnx_set_int(m, NODE(m, "Softmax", onnx_affine(m, x, 1 / temperature, 0)), "axis", 2);
}

static onnx_value damped(onnx *m, onnx_value x, softmax_kind kind)
{
    if (kind == SOFTMAX_DAMPED_SHIFTED) x = NODE(m, "Sub", x, onnx_max_along(m, x, 2));
    x = NODE(m, kind == SOFTMAX_RELU ? "Relu" : "Exp", x);
    return NODE(m, "Div", x, onnx_affine(m, onnx_sum_along(m, x, 2, true), 1, 1e-4f));
}

onnx_value export_softmax(exporter *e, const op *o)
{
    onnx *m = e->model;
    softmax_settings s = o->softmax;
    tensor in = o->in;
    int_list runs = {(int64_t[]){0, s.groups, in.c / s.groups, in.h * in.w}, 3 + (in.h * in.w > 1)};
    onnx_value x = onnx_reshape(m, export_read(e, in), runs);
    x = s.kind == SOFTMAX_PLAIN ? plain(m, x, s.temperature) : damped(m, x, s.kind);
    return onnx_reshape(m, x, INTS(0, in.c, in.h, in.w));
}

/* [batch][classes] with one more column, at which tables point where they have no class. */
static onnx_value with_filler(onnx *m, onnx_value x, float filler)
{
    return NODE(m, "Pad", x, onnx_list(m, INTS(0, 0, 0, 1)), onnx_scalar(m, filler));
}

/* Each family is a row, filled up to the largest with a logit that counts for nothing. */
static onnx_value among_siblings(onnx *m, onnx_value x, const tree_node *nodes, const op *o)
{
    int classes = o->in.c, families = 0, largest = 0;
    for (int c = 0; c < classes; c += nodes[c].siblings, families++)
        largest = MAX(largest, nodes[c].siblings);
    int32_t *members = onnx_alloc(m, (size_t)families * largest, sizeof *members);
    int32_t *places = onnx_alloc(m, (size_t)classes, sizeof *places);
    for (int c = 0, at = 0; members && places && c < classes; c += nodes[c].siblings)
        for (int i = 0; i < largest; i++, at++) {
            members[at] = i < nodes[c].siblings ? c + i : classes;
            if (i < nodes[c].siblings) places[c + i] = at;
        }
    x = onnx_gather(m, with_filler(m, x, -INFINITY), 1,
                    onnx_indices(m, members, INTS(families, largest)));
    x = NODE(m, "Flatten", plain(m, x, o->softmax.temperature));
    return onnx_gather(m, x, 1, onnx_indices(m, places, INTS(classes)));
}

/* Each round multiplies in the product that an ancestor has so far, which doubles the paths. */
onnx_value export_tree(exporter *e, const op *o)
{
    onnx *m = e->model;
    int classes = o->in.c;
    const tree_node *nodes = graph_site(e->graph, o->table)->contents;
    onnx_value x = among_siblings(m, NODE(m, "Flatten", export_read(e, o->in)), nodes, o);
    for (const int32_t *nearer = NULL;;) {
        int32_t *ancestors = onnx_alloc(m, (size_t)classes, sizeof *ancestors);
        bool any = false;
        for (int c = 0; ancestors && c < classes; c++) {
            int found = !nearer ? nodes[c].parent : nearer[c] < classes ? nearer[nearer[c]] : -1;
            ancestors[c] = found < 0 ? classes : found;
            any |= ancestors[c] < classes;
        }
        if (!any) return onnx_reshape(m, x, INTS(0, classes, 1, 1));
        onnx_value table = onnx_indices(m, ancestors, INTS(classes));
        x = NODE(m, "Mul", x, onnx_gather(m, with_filler(m, x, 1), 1, table));
        nearer = ancestors;
    }
}
