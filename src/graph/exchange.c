/* What a rank adds to a training step, of which it runs only its own groups of images. The results,
 * the rolling statistics and the gradients are each summed over the ranks as soon as the last pass
 * has finished them. Every rank then makes the same update.
 *
 * Ranks may differ in their passes and fusions, so the sums' order and sizes depend on neither. */
#include "graph/passes.h"

#include <string.h>

/* In floats. The first layers' gradients come last, with nothing left to hide their sum behind, so
 * buckets start small there and grow toward the heads. */
enum { FIRST_BUCKET = 1 << 14, BUCKET_GROWTH = 4, LARGEST_BUCKET = 1 << 22 };

typedef struct {
    graph *graph;
    rank_group *ranks;
    int passes;
    size_t *bytes;
} exchange;

/* The ops keep the order in which they are added. */
static void add(const exchange *x, int position, op o)
{
    graph *g = x->graph;
    if (g->exchange_count) position = MAX(position, g->exchange[g->exchange_count - 1].position);
    placed_op *added =
        g->failed ? NULL : ARENA_PUSH(g->memory, g->exchange, g->exchange_count, g->err);
    o.layer = -1;
    if (added)
        *added = (placed_op){o, position};
    else
        g->failed = true;
}

static tensor placed(const exchange *x, tensor t)
{
    if (!x->graph->failed) graph_place(x->graph, t, x->passes, x->bytes);
    return t;
}

static bool lies_in(const graph *g, tensor t, tensor_home home, size_t first, size_t end)
{
    if (!tensor_exists(t)) return false;
    const tensor_site *site = graph_site(g, graph_root(g, t, NULL));
    return site->home == home && site->offset < end &&
           first < site->offset + tensor_span(site->shape);
}

/* The position that follows the last op to write to these bytes of a home, or 0 if none does. */
static int after_writes(const exchange *x, tensor_home home, size_t first, size_t end)
{
    const graph *g = x->graph;
    for (int i = g->pass.count - 1; i >= 0; i--)
        for (int role = 0; role < OP_ROLES; role++) {
            const op *o = &g->pass.items[i];
            if (op_writes(o, role) && lies_in(g, o->tensors[role], home, first, end))
                return (x->passes - 1) * g->pass.count + i + 1;
        }
    return 0;
}

static void add_sum(const exchange *x, int position, tensor t)
{
    add(x, position, (op){OP_SUM_RANKS, .out = t, .ranks = x->ranks});
}

/* The results have rows for the whole batch. They start as zero, so that summing gathers them. */
static tensor add_clearing(const exchange *x)
{
    graph *g = x->graph;
    g->vote = placed(x, graph_tensor(g, HOME_FEED, DTYPE_F32, 1, 1, 1, 1));
    copy_settings vote = {.to = (int)(x->bytes[HOME_RESULT] / sizeof(float)), .count = 1};
    g->votes = placed(x, graph_tensor(g, HOME_RESULT, DTYPE_F32, 1, 1, 1, 1));
    tensor results = graph_tensor(g, HOME_RESULT, DTYPE_F32, 1, 1, 1, vote.to + vote.count);
    add(x, 0, (op){OP_COPY, .out = results, .in = g->vote, .copy = vote});
    return results;
}

/* How many times a pass measures each group with this norm: blocks repeat, and layers share. */
static int count_uses(const graph *g, const param *norm)
{
    int uses = 0;
    for (const op *o = g->pass.items; o < g->pass.items + g->pass.count; o++)
        uses += o->norm.id == norm->shape.id;
    return uses;
}

/* An OP_SHARE_ROLLING for all the norms that roll. It has no table if none does. */
static op describe_rolling(const exchange *x)
{
    graph *g = x->graph;
    int group_images = g->images / g->norm_groups, before = g->first_image / group_images;
    int after = g->other_images / group_images - before, count = 0, parts = 0;
    shared_norm *norms = graph_alloc(g, (size_t)g->params.count, sizeof *norms);
    op rolling = {.kind = OP_SHARE_ROLLING};
    for (const param *p = g->params.items; norms && p < g->params.items + g->params.count; p++) {
        int uses = p->kind == PARAM_NORM ? count_uses(g, p) : 0;
        if (!uses) continue;
        norms[count++] = (shared_norm){p->offset, (size_t)p->shape.stride, p->shape.c,
                                       parts,     uses * before,           uses * after};
        parts += p->shape.c;
        rolling.rolling.most_channels = MAX(rolling.rolling.most_channels, p->shape.c);
    }
    if (!count) return rolling;
    rolling.table = placed(x, graph_constant(g, norms, count, sizeof *norms));
    rolling.out = graph_params(g, HOME_VALUES, DTYPE_F32, 0, g->params.floats);
    rolling.other = placed(x, graph_tensor(g, HOME_PLAN, DTYPE_F32, 1, 1, 1, 2 * parts));
    return rolling;
}

static void add_rolling(const exchange *x, int position, op rolling, rolling_stage stage)
{
    if (!tensor_exists(rolling.table)) return;
    rolling.rolling.stage = stage;
    add(x, position, rolling);
    if (stage == ROLLING_AFTER) add_sum(x, position, rolling.other);
}

static size_t bucket_start(size_t end)
{
    size_t start = 0, size = FIRST_BUCKET;
    for (; start + size < end; size = MIN(size * BUCKET_GROWTH, LARGEST_BUCKET)) start += size;
    return start;
}

/* A bucket of frozen layers is left out. */
static void add_buckets(const exchange *x)
{
    graph *g = x->graph;
    for (size_t end = g->params.floats; end > 0; end = bucket_start(end)) {
        size_t start = bucket_start(end);
        int ready = after_writes(x, HOME_GRADIENTS, start * sizeof(float), end * sizeof(float));
        if (ready) add_sum(x, ready, graph_params(g, HOME_GRADIENTS, DTYPE_F32, start, end));
    }
}

void graph_add_exchange(graph *g, rank_group *r, int passes, size_t bytes[HOME_COUNT])
{
    if (g->failed) return;
    const exchange x = {g, r, passes, bytes};
    tensor results = add_clearing(&x);
    op rolling = describe_rolling(&x);
    add_rolling(&x, 0, rolling, ROLLING_BEFORE);
    add_rolling(&x, after_writes(&x, HOME_VALUES, 0, SIZE_MAX), rolling, ROLLING_AFTER);
    add_sum(&x, after_writes(&x, HOME_RESULT, 0, SIZE_MAX), results);
    add_buckets(&x);
    add_rolling(&x, passes * g->pass.count, rolling, ROLLING_SUMMED);
}

void graph_insert_exchange(op *run, int count, const graph *g, void *const homes[HOME_COUNT])
{
    for (int i = g->exchange_count - 1; i >= 0; i--) {
        int position = g->exchange[i].position;
        memmove(run + position + i + 1, run + position, (size_t)(count - position) * sizeof *run);
        run[position + i] = graph_bind_op(g, &g->exchange[i].op, homes, 0);
        count = position;
    }
}
