/* Which ops the heads need, found by going back from them. */
#include "graph/passes.h"

#include <string.h>

static void mark_read(bool *read, const graph *g, tensor t)
{
    if (tensor_exists(t)) read[graph_root(g, t, NULL).id] = true;
}

static bool writes_any(const graph *g, const op *o, const bool *roots)
{
    for (int role = 0; role < OP_ROLES; role++)
        if (op_writes(o, role) && roots[graph_run(g, o->tensors[role]).root]) return true;
    return false;
}

void graph_prune(graph *g)
{
    bool *read = graph_alloc(g, (size_t)g->site_count + 1, sizeof *read);
    if (!read) return;
    for (int i = 0; i < g->head_count; i++) mark_read(read, g, g->heads[i].outputs.in);
    if (g->head_count == 0) mark_read(read, g, g->pass.items[g->pass.count - 1].out);
    for (int id = 1; id <= g->site_count; id++) read[id] |= g->sites[id - 1].home != HOME_WORKSPACE;
    op *ops = g->pass.items, *end = ops + g->pass.count, *kept = end;
    for (int i = g->pass.count - 1; i >= 0; i--) {
        const op *o = &ops[i];
        if (!writes_any(g, o, read)) continue;
        for (int role = 0; role < OP_ROLES; role++) mark_read(read, g, o->tensors[role]);
        *--kept = *o;
    }
    g->pass.count = (int)(end - kept);
    memmove(ops, kept, (size_t)g->pass.count * sizeof *ops);
}

void graph_set_aside(graph *g)
{
    bool *needed = graph_alloc(g, (size_t)g->site_count + 1, sizeof *needed);
    if (!needed || g->head_count < 2) return;
    int last = g->pass.count - 1;
    while (last >= 0 && g->pass.items[last].layer != g->heads[g->head_count - 1].layer) last--;
    int count = 0;
    for (int i = last; i >= 0; i--) {
        op *o = &g->pass.items[i];
        o->aside = i != last && !writes_any(g, o, needed);
        for (int role = 0; role < OP_ROLES && !o->aside; role++)
            if (!op_writes(o, role)) mark_read(needed, g, o->tensors[role]);
        count += o->aside;
    }
    /* Their tensors share no memory, which only a small part of a network can afford. */
    for (int i = 0; 4 * count > g->pass.count && i < last; i++) g->pass.items[i].aside = false;
}
