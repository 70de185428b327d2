/* Giving a plan its memory and its programs, and running it. */
#include "net/plan_state.h"

#include "graph/passes.h"

#include <string.h>

static bool is_own(int home)
{
    return home >= HOME_PLAN && home <= HOME_RESULT;
}

/* Plans share the workspace. When one needs a larger one, the others are compiled again. */
static bool reserve_shared_homes(plan *p, error *err)
{
    net *n = p->net;
    device *d = n->device;
    if (n->workspace_bytes < p->bytes[HOME_WORKSPACE]) {
        d->release(d, n->homes[HOME_WORKSPACE]);
        n->homes[HOME_WORKSPACE] = NULL;
        n->workspace_bytes = 0;
    }
    for (int home = 0; home < HOME_COUNT; home++) {
        if (is_own(home) || n->homes[home] || !p->bytes[home]) continue;
        n->homes[home] = d->alloc(d, p->bytes[home], err);
        if (!n->homes[home]) return false;
        if (home == HOME_WORKSPACE) n->workspace_bytes = p->bytes[home];
    }
    return true;
}

static bool reserve_own_homes(plan *p, error *err)
{
    device *d = p->net->device;
    for (int home = HOME_PLAN; is_own(home); home++)
        if (p->bytes[home] && !(p->homes[home] = d->alloc(d, p->bytes[home], err))) return false;
    const graph *g = &p->graph;
    for (int i = 0; i < g->site_count; i++)
        if (g->sites[i].contents)
            d->upload(d, plan_address(p, g->sites[i].shape), g->sites[i].contents,
                      tensor_span(g->sites[i].shape));

    for (int i = 0; i < RESULT_COPIES; i++)
        if (!(p->results[i] = arena_alloc(&p->memory, p->bytes[HOME_RESULT], 1, err))) return false;
    p->feed = arena_alloc(&p->memory, p->bytes[HOME_FEED], 1, err);
    p->op_count = p->passes * g->pass.count + g->update.count + g->exchange_count;
    p->ops = ARENA_NEW(&p->memory, op, g->setup.count + p->op_count, err);
    return p->feed && p->ops;
}

static void discard_programs(plan *p)
{
    device *d = p->net->device;
    if (p->setup) d->discard(d, p->setup);
    if (p->program) d->discard(d, p->program);
    p->setup = p->program = NULL;
}

static op *bind_list(op *to, const plan *p, const op_list *list, int pass)
{
    for (int i = 0; i < list->count; i++)
        *to++ = graph_bind_op(&p->graph, &list->items[i], p->homes, pass);
    return to;
}

static bool compile(plan *p, error *err)
{
    discard_programs(p);
    if (!reserve_shared_homes(p, err)) return false;
    for (int home = 0; home < HOME_COUNT; home++)
        if (!is_own(home)) p->homes[home] = p->net->homes[home];

    const graph *g = &p->graph;
    op *run = bind_list(p->ops, p, &g->setup, 0), *next = run;
    for (int pass = 0; pass < p->passes; pass++) next = bind_list(next, p, &g->pass, pass);
    next = bind_list(next, p, &g->update, 0);
    graph_insert_exchange(run, (int)(next - run), g, p->homes);

    device *d = p->net->device;
    if (g->setup.count && !(p->setup = d->compile(d, p->ops, g->setup.count, err))) return false;
    p->program = d->compile(d, run, p->op_count, err);
    return p->program != NULL;
}

plan *plan_open(net *n, const plan_request *request, error *err)
{
    arena memory = {0};
    plan *p = ARENA_NEW(&memory, plan, 1, err);
    if (!p) return NULL;
    *p = (plan){.memory = memory, .net = n, .request = *request};
    p->request.subdivisions = MAX(request->subdivisions, 1);

    bool divides =
        request->batch % p->request.subdivisions == 0 ||
        error_set(err, "%d subdivisions do not divide a batch of %d\n  fix: use a number that does",
                  p->request.subdivisions, request->batch);
    bool fits = divides && plan_build_to_fit(p, err);
    if (fits && (request->trial || (reserve_own_homes(p, err) && compile(p, err)))) return p;
    plan_close(p);
    return NULL;
}

void plan_close(plan *p)
{
    if (!p) return;
    device *d = p->net->device;
    /* Downloads under way would otherwise land in freed memory. */
    if (p->submitted > p->collected) d->wait(d, DEVICE_ALL_WORK, &(error){0});
    discard_programs(p);
    for (int home = HOME_PLAN; is_own(home); home++) d->release(d, p->homes[home]);
    arena_free(&p->graph_memory);
    arena memory = p->memory; /* `p` is in it */
    arena_free(&memory);
}

const plan_ports *plan_get_ports(const plan *p)
{
    return &p->ports;
}

void *plan_feed(plan *p, tensor feed)
{
    return p->feed + graph_site(&p->graph, feed)->offset;
}

static bool is_compiled(const plan *p)
{
    return p->program && p->homes[HOME_WORKSPACE] == p->net->homes[HOME_WORKSPACE];
}

bool plan_renew(plan *p, error *err)
{
    return !plan_ranks(p) || ranks_all(plan_ranks(p), is_compiled(p), &(error){0}) ||
           compile(p, err);
}

void plan_lend_feed(plan *p, tensor feed, const void *data)
{
    p->lent = data;
    p->lent_first = graph_site(&p->graph, feed)->offset;
    p->lent_end = p->lent_first + (size_t)p->passes * tensor_span(feed);
}

static void upload_feeds(plan *p)
{
    device *d = p->net->device;
    char *home = p->homes[HOME_FEED];
    size_t rest = p->lent ? p->lent_end : 0;
    if (p->lent) {
        d->upload(d, home, p->feed, p->lent_first);
        d->upload(d, home + p->lent_first, p->lent, p->lent_end - p->lent_first);
    }
    d->upload(d, home + rest, p->feed + rest, p->bytes[HOME_FEED] - rest);
    p->lent = NULL;
}

bool plan_submit(plan *p, error *err)
{
    net *n = p->net;
    device *d = n->device;
    if (p->submitted - p->collected >= PLAN_DEPTH)
        return error_set(err, "%s:%d: too many runs are under way", __FILE__, __LINE__);
    if (!is_compiled(p) && !compile(p, err)) return false;

    if (p->setup && p->version != n->version) d->run(d, p->setup);
    upload_feeds(p);
    d->run(d, p->program);
    uint64_t slot = p->submitted++ % RESULT_COPIES;
    p->tickets[slot] =
        p->bytes[HOME_RESULT]
            ? d->download(d, p->results[slot], p->homes[HOME_RESULT], p->bytes[HOME_RESULT])
            : DEVICE_ALL_WORK;
    if (p->request.training) {
        n->seen += (uint64_t)p->request.batch;
        n->version++;
    }
    p->version = n->version;
    return true;
}

bool plan_collect(plan *p, error *err)
{
    device *d = p->net->device;
    return d->wait(d, p->tickets[p->collected++ % RESULT_COPIES], err);
}

const void *plan_result(const plan *p, tensor result)
{
    return p->results[(p->collected - 1) % RESULT_COPIES] + graph_site(&p->graph, result)->offset;
}

void *plan_address(const plan *p, tensor kept)
{
    return graph_bind(&p->graph, kept, p->homes, 0).data;
}

plan_contents plan_describe(const plan *p)
{
    return (plan_contents){p->ops + p->graph.setup.count, p->op_count, p->program, p->passes,
                           plan_device_bytes(p)};
}
