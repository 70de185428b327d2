#include "graph/gradients.h"

/* Where the gradient of one pack of channels is at present. Root 0 means nowhere. */
typedef struct {
    int root, channel;
} holder;

struct root_gradient {
    bool needed;
    tensor own; /* made on first use */
    holder *packs;
};

static struct root_gradient *root_of(const gradients *all, tensor t, int *first_channel)
{
    return &all->roots[graph_root(all->graph, t, first_channel).id];
}

bool gradient_is_needed(const gradients *all, tensor t)
{
    const graph *g = all->graph;
    if (g->failed || !tensor_exists(t)) return false;
    return !graph_is_detached(g, t) && root_of(all, t, NULL)->needed;
}

static bool has_trained_input(const gradients *all, const op *o)
{
    for (int role = 0; role < OP_ROLES; role++) {
        tensor t = o->tensors[role];
        if (!tensor_exists(t)) continue;
        if (graph_site(all->graph, t)->home == HOME_VALUES || gradient_is_needed(all, t))
            return true;
    }
    return false;
}

static void mark_needed(gradients *all, tensor t)
{
    if (!tensor_exists(t) || root_of(all, t, NULL)->needed) return;
    tensor root = graph_root(all->graph, t, NULL);
    all->roots[root.id].needed = true;
    all->roots[root.id].packs = graph_alloc(all->graph, DIVIDE_UP(root.c, PACK), sizeof(holder));
}

bool gradients_start(gradients *all, graph *g, const tensor *inputs, int count)
{
    *all = (gradients){g, graph_alloc(g, (size_t)g->site_count + 1, sizeof *all->roots)};
    for (int i = 0; i < count && !g->failed; i++) mark_needed(all, inputs[i]);
    for (int i = 0; i < g->pass.count && !g->failed; i++) {
        const op *o = &g->pass.items[i];
        if (o->layer < g->first_trained_layer || !has_trained_input(all, o)) continue;
        mark_needed(all, o->out);
        mark_needed(all, o->pooled);
        mark_needed(all, o->stats);
    }
    return !g->failed;
}

static holder *packs_of(const gradients *all, tensor t)
{
    int first = 0;
    holder *packs = root_of(all, t, &first)->packs;
    return packs + first / PACK;
}

static holder holder_of(const graph *g, tensor gradient)
{
    holder start = {0};
    start.root = graph_root(g, gradient, &start.channel).id;
    return start;
}

static void note_holder(gradients *all, tensor t, tensor gradient)
{
    if (all->graph->failed) return;
    holder start = holder_of(all->graph, gradient), *packs = packs_of(all, t);
    for (int i = 0; i * PACK < t.c; i++) packs[i] = (holder){start.root, start.channel + i * PACK};
}

static tensor own_gradient(gradients *all, tensor t)
{
    int first = 0;
    tensor root = graph_root(all->graph, t, &first);
    tensor *own = &all->roots[root.id].own;
    if (!tensor_exists(*own))
        *own = graph_tensor(all->graph, HOME_WORKSPACE, root.type, root.n, root.h, root.w, root.c);
    return graph_view(all->graph, *own, first, t.c);
}

/* How many of the channels lie side by side in one place, or are all nowhere. */
static int run_length(const holder *packs, int channels)
{
    int i = 1;
    while (i * PACK < channels && packs[i].root == packs[0].root &&
           (!packs[0].root || packs[i].channel == packs[0].channel + i * PACK))
        i++;
    return MIN(i * PACK, channels);
}

static tensor view_of(graph *g, holder start, int channels)
{
    if (!start.root) return (tensor){0};
    return graph_view(g, g->sites[start.root - 1].shape, start.channel, channels);
}

tensor gradient_of(gradients *all, tensor t)
{
    if (!gradient_is_needed(all, t)) return (tensor){0};
    graph *g = all->graph;
    const holder *packs = packs_of(all, t);
    if (run_length(packs, t.c) == t.c) return view_of(g, packs[0], t.c);

    tensor own = own_gradient(all, t);
    for (int first = 0, count = 0; first < t.c && !g->failed; first += count) {
        holder start = packs[first / PACK], home = holder_of(g, own);
        count = run_length(packs + first / PACK, t.c - first);
        if (start.root == home.root && start.channel == home.channel + first) continue;
        graph_add(g, (op){OP_COPY, .out = graph_view(g, own, first, count),
                          .in = view_of(g, start, count), .copy.count = start.root ? count : 0});
    }
    note_holder(all, t, own);
    return own;
}

void gradient_add_op(gradients *all, tensor t, op o)
{
    if (!gradient_is_needed(all, t)) return;
    o.addend = gradient_of(all, t);
    o.out = own_gradient(all, t);
    note_holder(all, t, graph_add(all->graph, o));
}

void gradient_add(gradients *all, tensor t, tensor contribution)
{
    if (!gradient_is_needed(all, t)) return;
    const holder *packs = packs_of(all, t);
    if (!packs[0].root && run_length(packs, t.c) == t.c && contribution.type == t.type)
        note_holder(all, t, contribution);
    else
        gradient_add_op(all, t, (op){OP_COPY, .in = contribution, .copy.count = t.c});
}
