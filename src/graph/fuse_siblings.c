/* Two convolutions that read one tensor alike, as the gates of a GRU do, become one with the
 * filters of both. It reads that tensor once, and fills a GPU better. */
#include "graph/passes.h"

#include <string.h>

/* Its parameters are as they were loaded, and its output has no place in a join yet. */
static bool can_join(const graph *g, const op *o)
{
    return o->kind == OP_CONV && o->conv.groups == 1 && o->out.c % PACK == 0 &&
           tensor_exists(o->bias) && !tensor_exists(o->addend) && !tensor_exists(o->pooled) &&
           graph_site(g, o->weights)->home == HOME_VALUES && !graph_site(g, o->out)->parent;
}

static bool are_siblings(const op *a, const op *b)
{
    return a->in.id == b->in.id && a->activation == b->activation &&
           memcmp(&a->conv, &b->conv, sizeof a->conv) == 0;
}

static bool fills_view(const graph *g, const op *o, tensor parameter)
{
    return o->kind == OP_CONVERT && o->in.id == parameter.id && graph_site(g, o->out)->parent;
}

/* A copy of two parameters side by side. The runs of a repeated block share it. */
static tensor join_params(graph *g, tensor first, tensor second, dtype type)
{
    for (int i = 0; i + 1 < g->setup.count; i++) {
        const op *o = &g->setup.items[i];
        if (!fills_view(g, o, first) || !fills_view(g, o + 1, second)) continue;
        tensor known = graph_root(g, o->out, NULL);
        if (known.id == graph_root(g, o[1].out, NULL).id) return known;
    }
    tensor both = graph_tensor(g, HOME_PLAN, type, first.n, first.h, first.w, first.c + second.c);
    graph_append(g, &g->setup,
                 (op){OP_CONVERT, .out = graph_view(g, both, 0, first.c), .in = first});
    graph_append(g, &g->setup,
                 (op){OP_CONVERT, .out = graph_view(g, both, first.c, second.c), .in = second});
    return both;
}

static void join(graph *g, op *first, const op *second)
{
    g->layer = first->layer;
    first->weights = join_params(g, first->weights, second->weights, g->type);
    first->bias = join_params(g, first->bias, second->bias, DTYPE_F32);
    first->out = graph_concat(g, (tensor[]){first->out, second->out}, 2);
}

void graph_fuse_siblings(graph *g)
{
    op *ops = g->pass.items;
    int kept = 0;
    for (int i = 0; i < g->pass.count && !g->failed; i++) {
        op *earlier = can_join(g, &ops[i]) ? ops : ops + kept;
        while (earlier < ops + kept && !(can_join(g, earlier) && are_siblings(earlier, &ops[i])))
            earlier++;
        if (earlier < ops + kept)
            join(g, earlier, &ops[i]);
        else
            ops[kept++] = ops[i];
    }
    g->pass.count = kept;
}
