/* Pooling by two joins the batch norms that write its input, one for each part of a concatenation.
 * The full-size map is then stored only for its other readers, and the backward pass works each
 * window out again from the values that it reads anyway. In inference it joins the
 * convolutions instead, where the device can do that. */
#include "graph/passes.h"

#include <string.h>

static bool is_halving(const graph *g, const op *o)
{
    static const window squares = {{2, 2, 1, 0}, {2, 2, 1, 0}};
    return o->kind == OP_POOL && (o->pool.kind == POOL_MAX || o->pool.kind == POOL_SOFT) &&
           o->pool.scale == 1 && memcmp(&o->pool.window, &squares, sizeof squares) == 0 &&
           o->in.h == 2 * o->out.h && o->in.w == 2 * o->out.w && !tensor_exists(o->addend) &&
           !graph_is_detached(g, o->in);
}

static bool conv_can_pool(const graph *g, device *d, op conv, const op *pool)
{
    conv.pooled = pool->out;
    conv.pooled.c = conv.out.c;
    return !g->training && pool->pool.kind == POOL_MAX && !tensor_exists(conv.stats) &&
           d->pools_in_conv && d->pools_in_conv(d, &conv);
}

static bool can_pool(const graph *g, device *d, const op *o, const op *pool)
{
    if (tensor_exists(o->addend) || tensor_exists(o->pooled) ||
        !run_contains(graph_run(g, pool->in), graph_run(g, o->out)))
        return false;
    if (o->kind == OP_CONV) return conv_can_pool(g, d, *o, pool);
    return g->training && o->kind == OP_ACTIVATE && tensor_exists(o->stats);
}

/* Returns whether the pool's work has been handed over. */
static bool distribute(graph *g, device *d, const op *pool)
{
    channel_run input = graph_run(g, pool->in);
    int covered = 0;
    for (const op *o = g->pass.items; o < pool; o++)
        if (can_pool(g, d, o, pool)) covered += o->out.c;
    if (covered != pool->in.c) return false;

    for (op *o = g->pass.items; o < pool; o++) {
        if (!can_pool(g, d, o, pool)) continue;
        o->pooled = graph_view(g, pool->out, graph_run(g, o->out).first - input.first, o->out.c);
        if (o->kind == OP_ACTIVATE) o->pool = pool->pool;
    }
    return true;
}

static bool is_view_of(const graph *g, tensor view, tensor t)
{
    int id = view.id;
    while (id && id != t.id) id = g->sites[id - 1].parent;
    return id != 0;
}

/* What later ops read of an op's `out`. */
typedef struct {
    int first, end; /* channels */
    bool as_joined; /* through a concatenation, which holds it in place */
    op *copy;       /* that moves all of it into one, or NULL */
} readers;

static readers find_readers(const graph *g, op *writer)
{
    tensor out = writer->out;
    channel_run written = graph_run(g, out);
    readers found = {.first = out.c};
    for (op *o = writer + 1; o < g->pass.items + g->pass.count; o++) {
        for (int role = 0; role < OP_ROLES; role++) {
            channel_run read = graph_run(g, o->tensors[role]);
            if (!runs_overlap(read, written)) continue;
            found.first = MIN(found.first, MAX(read.first - written.first, 0));
            found.end = MAX(found.end, MIN(read.end - written.first, out.c));
            found.as_joined |= !is_view_of(g, o->tensors[role], out);
        }
        if (o->kind == OP_COPY && o->in.id == out.id && o->out.c == out.c &&
            o->copy.count == out.c && o->out.type == out.type && !tensor_exists(o->addend))
            found.copy = o;
    }
    return found;
}

/* Leaves in `out` the channels that are still read, and gives them the best place that they can
 * have. The site then reaches past its new parent, but only views within that are used. */
static void trim_output(graph *g, op *o)
{
    readers read = find_readers(g, o);
    tensor whole = o->out;
    if (o->kind == OP_CONV && read.end > read.first) { /* it stores all or none */
        read.first = 0;
        read.end = whole.c;
    }
    int count = read.end - read.first;
    o->kept_from = count > 0 ? read.first : 0;
    o->out = count > 0 ? graph_view(g, whole, read.first, count) : (tensor){0};
    if (count <= 0 || read.as_joined) return;

    tensor home = read.copy ? read.copy->out : graph_map(g, whole.h, whole.w, count);
    graph_site(g, whole)->parent = home.id;
    graph_site(g, whole)->first_channel = -read.first;
    if (read.copy) graph_remove(g, read.copy);
}

void graph_fuse_pools(graph *g, device *d)
{
    for (int i = 0; i < g->pass.count && !g->failed; i++) {
        op *o = &g->pass.items[i];
        if (!is_halving(g, o) || !distribute(g, d, o)) continue;
        graph_remove(g, o);
        i--;
    }
    for (int i = 0; i < g->pass.count && !g->failed; i++)
        if (tensor_exists(g->pass.items[i].pooled)) trim_output(g, &g->pass.items[i]);
}
