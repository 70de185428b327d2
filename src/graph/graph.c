/* The graph's tensors and its lists of ops. */
#include "graph/graph.h"

#include <limits.h>
#include <string.h>

enum { MAX_SIDE = 1 << 20, MAX_CHANNELS = 1 << 26 };

void *graph_alloc(graph *g, size_t count, size_t size)
{
    void *memory = g->failed ? NULL : arena_alloc(g->memory, count, size, g->err);
    if (!memory) g->failed = true;
    return memory;
}

static tensor add_site(graph *g, tensor_site site)
{
    tensor_site *added = g->failed ? NULL : ARENA_PUSH(g->memory, g->sites, g->site_count, g->err);
    if (!added) {
        g->failed = true;
        return (tensor){0};
    }
    site.shape.id = g->site_count;
    *added = site;
    return site.shape;
}

tensor_site *graph_site(const graph *g, tensor t)
{
    return &g->sites[t.id - 1];
}

tensor graph_root(const graph *g, tensor t, int *first_channel)
{
    const tensor_site *site = graph_site(g, t);
    int first = 0;
    for (; site->parent; site = &g->sites[site->parent - 1]) first += site->first_channel;
    if (first_channel) *first_channel = first;
    return site->shape;
}

channel_run graph_run(const graph *g, tensor t)
{
    channel_run run = {0};
    if (tensor_exists(t)) run.root = graph_root(g, t, &run.first).id;
    run.end = run.first + t.c;
    return run;
}

bool graph_is_detached(const graph *g, tensor t)
{
    for (int id = t.id; id; id = g->sites[id - 1].parent)
        if (g->sites[id - 1].detached) return true;
    return false;
}

static tensor checked_shape(graph *g, dtype type, int n, int h, int w, int c)
{
    if (g->failed) return (tensor){0};
    bool records = type == DTYPE_BYTE;
    if ((double)n * h * w > INT_MAX ||
        (!records && (MAX(h, w) > MAX_SIDE || c > MAX_CHANNELS || (double)h * w * c > INT_MAX))) {
        error_set(g->err,
                  "needs a tensor of %d x %d x %d x %d, which is past the limits\n"
                  "  fix: use a smaller input or layer, or more subdivisions",
                  n, w, h, c);
        g->failed = true;
        return (tensor){0};
    }
    return (tensor){NULL, n, h, w, c, records ? c : ROUND_UP(c, PACK), type, 0};
}

tensor graph_tensor(graph *g, tensor_home home, dtype type, int n, int h, int w, int c)
{
    return add_site(g, (tensor_site){.shape = checked_shape(g, type, n, h, w, c), .home = home});
}

tensor graph_map(graph *g, int h, int w, int c)
{
    return graph_tensor(g, HOME_WORKSPACE, g->type, g->images, h, w, c);
}

static bool crosses_to_host(tensor_home home)
{
    return home == HOME_FEED || home == HOME_RESULT;
}

tensor graph_records(graph *g, tensor_home home, int count, size_t size)
{
    tensor shape = checked_shape(g, DTYPE_BYTE, g->images, 1, count, (int)size);
    return add_site(g, (tensor_site){shape, home, .per_image = crosses_to_host(home)});
}

tensor graph_record(graph *g, tensor_home home, size_t size)
{
    return graph_tensor(g, home, DTYPE_BYTE, 1, 1, 1, (int)size);
}

tensor graph_constant(graph *g, const void *records, int count, size_t size)
{
    tensor shape = checked_shape(g, DTYPE_BYTE, 1, 1, count, (int)size);
    void *copy = graph_alloc(g, (size_t)count, size);
    if (copy) memcpy(copy, records, (size_t)count * size);
    return add_site(g, (tensor_site){shape, HOME_PLAN, .contents = copy});
}

const param *graph_find_param(const graph *g, int layer, param_kind kind)
{
    for (int i = g->params.count - 1; i >= 0 && g->params.items[i].layer >= layer; i--)
        if (g->params.items[i].layer == layer && g->params.items[i].kind == kind)
            return &g->params.items[i];
    return NULL;
}

static tensor reuse_param(graph *g, tensor known, tensor asked)
{
    if (tensor_same_shape(known, asked)) return known;
    error_set(g->err,
              "gets another shape of input when its block is repeated, so its weights do not fit\n"
              "  fix: make the block end with the shape that it starts with");
    g->failed = true;
    return (tensor){0};
}

tensor graph_param(graph *g, param description)
{
    param_table *table = &g->params;
    tensor asked = description.shape;
    const param *known = graph_find_param(g, g->param_owner, description.kind);
    if (known) return reuse_param(g, known->shape, asked);
    description.shape =
        add_site(g, (tensor_site){checked_shape(g, DTYPE_F32, asked.n, asked.h, asked.w, asked.c),
                                  HOME_VALUES, .offset = table->floats * sizeof(float)});
    description.layer = g->layer;
    description.offset = table->floats;
    param *added = g->failed ? NULL : ARENA_PUSH(g->memory, table->items, table->count, g->err);
    if (added)
        *added = description;
    else
        g->failed = true;
    table->floats += ROUND_UP(tensor_span(description.shape) / sizeof(float), PARAM_ALIGNMENT);
    if (!g->failed && table->floats > INT_MAX) {
        error_set(g->err, "brings the network past %d weights\n  fix: use fewer filters", INT_MAX);
        g->failed = true;
    }
    return description.shape;
}

tensor graph_view(graph *g, tensor in, int first, int count)
{
    if (first == 0 && count == in.c) return in;
    tensor shape = in;
    shape.c = count;
    return add_site(g, (tensor_site){shape, .parent = in.id, .first_channel = first});
}

void graph_nest(graph *g, tensor part, tensor whole, int first)
{
    graph_site(g, part)->parent = whole.id;
    graph_site(g, part)->first_channel = first;
}

tensor graph_detach(graph *g, tensor in)
{
    return add_site(g, (tensor_site){in, .parent = in.id, .detached = true});
}

tensor graph_twin(graph *g, tensor parameter, tensor_home home, dtype type)
{
    if (g->failed) return (tensor){0};
    tensor_site site = *graph_site(g, parameter);
    site.home = home;
    site.offset = site.offset / dtype_size(parameter.type) * dtype_size(type);
    site.shape.type = type;
    return add_site(g, site);
}

tensor graph_params(graph *g, tensor_home home, dtype type, size_t first, size_t end)
{
    int rows = (int)((end - first) / PARAM_ALIGNMENT);
    tensor shape = {NULL, 1, 1, rows, PARAM_ALIGNMENT, PARAM_ALIGNMENT, type, 0};
    return add_site(g, (tensor_site){shape, home, .offset = first * dtype_size(type)});
}

tensor graph_append(graph *g, op_list *list, op o)
{
    op *added = g->failed ? NULL : ARENA_PUSH(g->memory, list->items, list->count, g->err);
    o.layer = g->layer;
    if (added)
        *added = o;
    else
        g->failed = true;
    return o.out;
}

tensor graph_add(graph *g, op o)
{
    return graph_append(g, &g->pass, o);
}

void graph_remove(graph *g, op *o)
{
    memmove(o, o + 1, (size_t)(g->pass.items + --g->pass.count - o) * sizeof *o);
}

/* All heads share one truth: boxes, a probability for each class, or a pair's flow. */
static tensor truth_for(graph *g, const op *loss)
{
    if (loss->kind == OP_FLOW_LOSS) {
        if (!tensor_exists(g->truth))
            g->truth = graph_records(g, HOME_FEED, 1, sizeof(sample_pair));
        return g->truth;
    }
    bool classes = loss->kind != OP_YOLO_LOSS && loss->kind != OP_GRID_LOSS;
    if (!tensor_exists(g->truth)) {
        g->truth = classes
                       ? graph_tensor(g, HOME_FEED, DTYPE_F32, g->images, 1, 1, loss->in.c)
                       : graph_records(g, HOME_FEED, MAX(g->max_boxes, 1), sizeof(labelled_box));
        if (!g->failed) graph_site(g, g->truth)->per_image = true;
    } else if (classes ? g->truth.type != DTYPE_F32 || g->truth.c != loss->in.c
                       : g->truth.type != DTYPE_BYTE) {
        error_set(g->err, "needs other labels than the head before it\n"
                          "  fix: give all heads the same kind and number of classes");
        g->failed = true;
    }
    return g->truth;
}

tensor graph_add_head(graph *g, op outputs, op loss)
{
    graph_head head = {.layer = g->layer, .loss = loss.kind, .outputs = outputs};
    bool flow = loss.kind == OP_FLOW_LOSS;
    if (!g->failed && g->head_count > 0 && flow != (g->heads[0].loss == OP_FLOW_LOSS)) {
        error_set(g->err,
                  "is for another task than the head before it\n  fix: keep one kind of head");
        g->failed = true;
    }
    graph_add(g, outputs);
    if (g->training) {
        if (!tensor_exists(loss.in)) loss.in = outputs.in;
        tensor in = loss.in;
        loss.out = head.gradient = graph_tensor(g, HOME_WORKSPACE, in.type, in.n, in.h, in.w, in.c);
        loss.report = head.report =
            graph_records(g, HOME_RESULT, flow ? FLOW_PARTS : 1, sizeof(loss_report));
        loss.truth = truth_for(g, &loss);
        graph_add(g, loss);
    }
    graph_head *added = g->failed ? NULL : ARENA_PUSH(g->memory, g->heads, g->head_count, g->err);
    if (added)
        *added = head;
    else
        g->failed = true;
    return outputs.out;
}
