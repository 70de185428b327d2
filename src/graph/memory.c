/* The buffer plan. Tensors in the workspace share memory when their lifetimes do not meet: the
 * largest is placed first, and each goes into the lowest gap that fits it. */
#include "graph/passes.h"

#include <stdlib.h>

enum { ALIGNMENT = 1024 };

typedef struct {
    int id;
    int first, last; /* ops, counted from 1 through all three lists */
    size_t bytes, offset;
} lifetime;

static size_t dense_bytes(tensor t)
{
    return tensor_pixels(t) * (size_t)t.stride * dtype_size(t.type);
}

/* A result has rows for the images of other ranks too, and a feed has not. */
static size_t foreign_row_bytes(const tensor_site *site)
{
    bool gathered = site->per_image && site->home == HOME_RESULT;
    return gathered ? dense_bytes(site->shape) / (size_t)site->shape.n : 0;
}

tensor graph_bind(const graph *g, tensor t, void *const homes[HOME_COUNT], int pass)
{
    if (!tensor_exists(t)) return t;
    int first = 0;
    tensor root = graph_root(g, t, &first);
    const tensor_site *site = graph_site(g, root);
    size_t offset = site->offset + (size_t)first * dtype_size(t.type);
    if (site->per_image) offset += (size_t)pass * dense_bytes(root);
    offset += (size_t)g->first_image * foreign_row_bytes(site);
    t.data = homes[site->home] ? (char *)homes[site->home] + offset : NULL;
    t.stride = root.stride;
    return t;
}

op graph_bind_op(const graph *g, const op *o, void *const homes[HOME_COUNT], int pass)
{
    op bound = *o;
    bound.first_image = g->first_image + pass * g->images;
    for (int role = 0; role < OP_ROLES; role++)
        bound.tensors[role] = graph_bind(g, o->tensors[role], homes, pass);
    return bound;
}

static void add_scratch(graph *g, device *d, op_list *list)
{
    void *const nowhere[HOME_COUNT] = {0};
    for (int i = 0; i < list->count && !g->failed; i++) {
        op shapes = graph_bind_op(g, &list->items[i], nowhere, 0);
        size_t units = DIVIDE_UP(d->scratch_bytes(d, &shapes), ALIGNMENT);
        if (units)
            list->items[i].scratch =
                graph_tensor(g, HOME_WORKSPACE, DTYPE_BYTE, 1, 1, (int)units, ALIGNMENT);
    }
}

/* The ops that are set aside form one chain, which may start early and end late. */
static int first_op_beside(const op_list *list, int index)
{
    int first = list->items[index].aside ? 0 : index;
    while (first < index && !list->items[first].aside) first++;
    return first;
}

/* A GPU runs a weight gradient beside the ops after it, so its operands last until the next one. */
static int last_op_beside(const op_list *list, int index)
{
    if (list->items[index].aside) return list->count - 1;
    if (list->items[index].kind != OP_CONV_WEIGHT_GRAD) return index;
    int next = index + 1;
    while (next < list->count && list->items[next].kind != OP_CONV_WEIGHT_GRAD) next++;
    return next - 1;
}

static void note_uses(lifetime *lives, const graph *g, const op_list *list, int ops_before)
{
    for (int i = 0; i < list->count; i++)
        for (int role = 0; role < OP_ROLES; role++) {
            tensor t = list->items[i].tensors[role];
            if (!tensor_exists(t)) continue;
            tensor root = graph_root(g, t, NULL);
            if (graph_site(g, root)->home != HOME_WORKSPACE) continue;
            lifetime *life = &lives[root.id - 1];
            if (!life->id)
                *life = (lifetime){root.id, .first = ops_before + first_op_beside(list, i) + 1,
                                   .bytes = ROUND_UP(dense_bytes(root), ALIGNMENT)};
            int last = ops_before + last_op_beside(list, i) + 1;
            life->last = MAX(life->last, last);
        }
}

static int larger_first(const void *first, const void *second)
{
    const lifetime *a = first, *b = second;
    return a->bytes != b->bytes ? (a->bytes < b->bytes ? 1 : -1) : a->id - b->id;
}

/* The first `count` are placed, and sorted by offset. This places the next and keeps them so. */
static size_t place_next(lifetime *lives, int count)
{
    lifetime next = lives[count];
    for (int i = 0; i < count && lives[i].offset < next.offset + next.bytes; i++)
        if (lives[i].first <= next.last && next.first <= lives[i].last)
            next.offset = MAX(next.offset, lives[i].offset + lives[i].bytes);
    int at = count;
    for (; at > 0 && lives[at - 1].offset > next.offset; at--) lives[at] = lives[at - 1];
    lives[at] = next;
    return next.offset;
}

static size_t plan_workspace(graph *g)
{
    lifetime *lives = graph_alloc(g, (size_t)g->site_count, sizeof *lives);
    if (!lives) return 0;
    note_uses(lives, g, &g->setup, 0);
    note_uses(lives, g, &g->pass, g->setup.count);
    note_uses(lives, g, &g->update, g->setup.count + g->pass.count);
    qsort(lives, (size_t)g->site_count, sizeof *lives, larger_first);

    size_t total = 0;
    for (int i = 0; i < g->site_count && lives[i].id; i++) {
        lifetime life = lives[i];
        size_t offset = g->sites[life.id - 1].offset = place_next(lives, i);
        total = MAX(total, offset + life.bytes);
    }
    return total;
}

void graph_place(graph *g, tensor t, int passes, size_t bytes[HOME_COUNT])
{
    tensor_site *site = graph_site(g, t);
    size_t size = dense_bytes(site->shape) * (site->per_image ? (size_t)passes : 1);
    site->offset = bytes[site->home];
    size += (size_t)g->other_images * foreign_row_bytes(site);
    bytes[site->home] += ROUND_UP(size, ALIGNMENT);
}

void graph_allocate(graph *g, device *d, int passes, size_t bytes[HOME_COUNT])
{
    add_scratch(g, d, &g->setup);
    add_scratch(g, d, &g->pass);
    add_scratch(g, d, &g->update);
    bytes[HOME_WORKSPACE] = plan_workspace(g);
    bytes[HOME_PLAN] = bytes[HOME_FEED] = bytes[HOME_RESULT] = 0;
    for (const tensor_site *site = g->sites; site < g->sites + g->site_count; site++)
        if (!site->parent && site->home != HOME_WORKSPACE && site->home < HOME_VALUES)
            graph_place(g, site->shape, passes, bytes);
}
