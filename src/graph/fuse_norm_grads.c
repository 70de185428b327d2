/* A first layer has no data gradient, so only its weight gradient reads what comes back through its
 * batch norm. A device that can do the two as one saves storing that, and reading it again. It
 * also repeats the convolution, whose result is often the largest tensor and need then not be kept.
 */
#include "graph/passes.h"

static int count_uses(const graph *g, tensor t)
{
    channel_run run = graph_run(g, t);
    int uses = 0;
    for (int i = 0; i < g->pass.count; i++)
        for (int role = 0; role < OP_ROLES; role++)
            uses += runs_overlap(graph_run(g, g->pass.items[i].tensors[role]), run);
    return uses;
}

static bool is_plain_norm_grad(const op *o)
{
    return o->kind == OP_ACTIVATE_GRAD && tensor_exists(o->stats) && !tensor_exists(o->terms) &&
           !tensor_exists(o->pooled) && !tensor_exists(o->addend);
}

/* The weights, if a convolution and nothing more made `result`. */
static tensor weights_behind(const graph *g, tensor result)
{
    for (const op *o = g->pass.items; o < g->pass.items + g->pass.count; o++)
        if (o->kind == OP_CONV && o->out.id == result.id && tensor_exists(o->stats))
            return o->weights;
    return (tensor){0};
}

/* Returns whether `reader` has taken over the work of `norm_grad`. */
static bool absorb(const graph *g, device *d, op *reader, const op *norm_grad)
{
    if (reader->kind != OP_CONV_WEIGHT_GRAD || !is_plain_norm_grad(norm_grad) ||
        reader->grad.id != norm_grad->out.id)
        return false;

    op fused = *reader;
    fused.grad = norm_grad->grad;
    fused.weights = weights_behind(g, norm_grad->in);
    fused.stats = norm_grad->stats;
    fused.param_grad = norm_grad->param_grad;
    fused.activation = norm_grad->activation;
    void *const nowhere[HOME_COUNT] = {0};
    op shapes = graph_bind_op(g, &fused, nowhere, 0);
    if (!tensor_exists(fused.weights) || !d->fuses_norm_grad(d, &shapes) ||
        count_uses(g, norm_grad->out) != 2)
        return false;
    *reader = fused;
    return true;
}

/* Only neighbours are joined, so nothing changes their operands in between. */
void graph_fuse_norm_grads(graph *g, device *d)
{
    if (!d->fuses_norm_grad) return;
    op *ops = g->pass.items;
    for (int i = 0; i + 1 < g->pass.count && !g->failed; i++)
        if (absorb(g, d, &ops[i + 1], &ops[i])) graph_remove(g, &ops[i]);
}
