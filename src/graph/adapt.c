/* Fits the convolutions' operands to the precision and the device. */
#include "graph/passes.h"

/* In training the update keeps a 16-bit copy of all parameters; the rest are converted once. */
static tensor weights_in_type(graph *g, tensor kernel)
{
    if (g->training && graph_site(g, kernel)->home == HOME_VALUES)
        return graph_twin(g, kernel, HOME_VALUES_16, g->type);
    for (int i = 0; i < g->setup.count; i++) { /* layers may share a kernel */
        const op *o = &g->setup.items[i];
        if (o->kind == OP_CONVERT && o->in.id == kernel.id && !tensor_exists(o->stats) &&
            !graph_site(g, o->out)->parent)
            return o->out;
    }
    tensor copy = graph_tensor(g, HOME_PLAN, g->type, kernel.n, kernel.h, kernel.w, kernel.c);
    return graph_append(g, &g->setup, (op){OP_CONVERT, .out = copy, .in = kernel});
}

static bool same_layout(weight_layout a, weight_layout b)
{
    return a.panel == b.panel && a.by_input == b.by_input;
}

/* The op that writes this convolution's weights in its layout: the one that folds batch norm into
 * them, or one that serves every convolution with that kernel. */
static op *find_conversion(graph *g, const op *conv)
{
    for (op *o = g->setup.items; o < g->setup.items + g->setup.count; o++) {
        if (o->kind != OP_CONVERT) continue;
        if (tensor_exists(o->stats)
                ? o->out.id == conv->weights.id
                : o->in.id == conv->weights.id && same_layout(o->layout, conv->layout))
            return o;
    }
    tensor in = conv->weights, out = graph_tensor(g, HOME_PLAN, in.type, in.n, in.h, in.w, in.c);
    graph_append(g, &g->setup, (op){OP_CONVERT, .out = out, .in = in});
    return g->failed ? NULL : &g->setup.items[g->setup.count - 1];
}

static void lay_out_weights(graph *g, device *d, op *conv)
{
    if (graph_site(g, conv->weights)->home == HOME_WORKSPACE)
        return; /* they are made in each run */
    conv->layout = d->wanted_layout(d, conv);
    op *conversion = conv->layout.panel ? find_conversion(g, conv) : NULL;
    if (!conversion) return;
    conversion->layout = conv->layout;
    conv->weights = conversion->out;
    graph_site(g, conv->weights)->shape.stride = ROUND_UP(conv->weights.c, conv->layout.panel);
}

static bool image_can_be_narrow(const graph *g, device *d)
{
    void *const nowhere[HOME_COUNT] = {0};
    for (int i = 0; i < g->pass.count; i++) {
        const op *o = &g->pass.items[i];
        for (int role = 0; role < OP_ROLES; role++) {
            if (graph_run(g, o->tensors[role]).root != g->image.id || op_writes(o, role)) continue;
            if (o->kind == OP_CONV_WEIGHT_GRAD && &o->tensors[role] == &o->in) continue;
            if (o->kind != OP_CONV || &o->tensors[role] != &o->in) return false;
            op conv = graph_bind_op(g, o, nowhere, 0);
            if (!d->reads_narrow(d, &conv)) return false;
        }
    }
    return g->image.c <= NARROW_PACK;
}

void graph_adapt(graph *g, device *d)
{
    for (int i = 0; i < g->pass.count && !g->failed; i++) {
        op *o = &g->pass.items[i];
        g->layer = o->layer;
        if (tensor_exists(o->weights) && o->weights.type != g->type)
            o->weights = weights_in_type(g, o->weights);
        if (o->kind == OP_CONV && !g->training && d->wanted_layout) lay_out_weights(g, d, o);
    }
    if (!g->failed && image_can_be_narrow(g, d))
        graph_site(g, g->image)->shape.stride = NARROW_PACK;
}
