/* Two convolutions that read one tensor alike, as the gates of a GRU and the two paths of a CSP
 * block do, become one with the filters of both. It reads that tensor once, and fills a GPU better.
 */
#include "graph/passes.h"

#include <string.h>

/* Whether the tensor is one convolution's own copy of its weights, with batch norm folded in. */
static bool is_folded(const graph *g, tensor weights)
{
    for (const op *o = g->setup.items; o < g->setup.items + g->setup.count; o++)
        if (o->out.id == weights.id) return o->kind == OP_CONVERT && tensor_exists(o->stats);
    return false;
}

static bool can_join(const graph *g, const op *o)
{
    return o->kind == OP_CONV && o->conv.groups == 1 && o->out.c % PACK == 0 &&
           tensor_exists(o->bias) && !tensor_exists(o->addend) && !tensor_exists(o->pooled) &&
           (graph_site(g, o->weights)->home == HOME_VALUES || is_folded(g, o->weights));
}

static bool are_siblings(const op *a, const op *b)
{
    return a->in.id == b->in.id && a->activation == b->activation &&
           memcmp(&a->conv, &b->conv, sizeof a->conv) == 0;
}

/* Whether `right` lies straight after `left`, or can be made to by joining their roots. */
static bool can_follow(const graph *g, tensor left, tensor right)
{
    channel_run before = graph_run(g, left), after = graph_run(g, right);
    if (before.root == after.root) return before.end == after.first;
    return before.end == graph_root(g, left, NULL).c && after.first == 0;
}

static tensor join_outputs(graph *g, tensor left, tensor right)
{
    int first = 0;
    tensor roots[] = {graph_root(g, left, &first), graph_root(g, right, NULL)};
    tensor whole = graph_concat(g, roots, roots[0].id == roots[1].id ? 1 : 2);
    return graph_view(g, whole, first, left.c + right.c);
}

static bool fills_view(const graph *g, const op *o, tensor parameter)
{
    return o->kind == OP_CONVERT && o->in.id == parameter.id && !tensor_exists(o->stats) &&
           graph_site(g, o->out)->parent;
}

static void place_param(graph *g, tensor both, int first, tensor parameter)
{
    if (!g->failed && is_folded(g, parameter))
        graph_nest(g, parameter, both, first);
    else
        graph_append(
            g, &g->setup,
            (op){OP_CONVERT, .out = graph_view(g, both, first, parameter.c), .in = parameter});
}

/* Two parameters side by side. The runs of a repeated block share a copy. */
static tensor join_params(graph *g, tensor first, tensor second, dtype type)
{
    for (int i = 0; i + 1 < g->setup.count; i++) {
        const op *o = &g->setup.items[i];
        if (!fills_view(g, o, first) || !fills_view(g, o + 1, second)) continue;
        tensor known = graph_root(g, o->out, NULL);
        if (known.id == graph_root(g, o[1].out, NULL).id) return known;
    }
    tensor both = graph_tensor(g, HOME_PLAN, type, first.n, first.h, first.w, first.c + second.c);
    place_param(g, both, 0, first);
    place_param(g, both, first.c, second);
    return both;
}

/* Returns whether `earlier` has taken on the work of `later`. */
static bool join(graph *g, op *earlier, const op *later)
{
    if (!are_siblings(earlier, later) || !can_join(g, earlier) || !can_join(g, later)) return false;
    bool in_order = can_follow(g, earlier->out, later->out);
    if (!in_order && !can_follow(g, later->out, earlier->out)) return false;
    op left = in_order ? *earlier : *later, right = in_order ? *later : *earlier;
    g->layer = earlier->layer;
    earlier->weights = join_params(g, left.weights, right.weights, g->type);
    earlier->bias = join_params(g, left.bias, right.bias, DTYPE_F32);
    earlier->out = join_outputs(g, left.out, right.out);
    return true;
}

void graph_fuse_siblings(graph *g)
{
    op *ops = g->pass.items;
    int kept = 0;
    for (int i = 0; i < g->pass.count && !g->failed; i++) {
        op *earlier = ops[i].kind == OP_CONV ? ops : ops + kept;
        while (earlier < ops + kept && !join(g, earlier, &ops[i])) earlier++;
        if (earlier == ops + kept) ops[kept++] = ops[i];
    }
    g->pass.count = kept;
}
