/* Builders that split, join and reorder tensors. Where they can, they only say where a tensor
 * lives, so that its producer writes straight into the joined one. */
#include "graph/graph.h"

#include <limits.h>

static tensor copy_channels(graph *g, tensor in, copy_settings copy, tensor addend, int channels)
{
    tensor out = graph_map(g, in.h, in.w, channels);
    return graph_add(g, (op){OP_COPY, .out = out, .in = in, .addend = addend, .copy = copy});
}

tensor graph_slice(graph *g, tensor in, int first, int count)
{
    bool whole_packs = first % PACK == 0 && (count % PACK == 0 || first + count == in.c);
    if (whole_packs) return graph_view(g, in, first, count);
    return copy_channels(g, in, (copy_settings){first, 0, count}, (tensor){0}, count);
}

tensor graph_fit_channels(graph *g, tensor in, int count)
{
    if (count <= in.c) return graph_slice(g, in, 0, count);
    return copy_channels(g, in, (copy_settings){0, 0, in.c}, (tensor){0}, count);
}

static bool can_move(const graph *g, tensor t)
{
    const tensor_site *site = graph_site(g, t);
    return !site->parent && site->home == HOME_WORKSPACE && t.id != g->image.id;
}

/* One tensor with the parts side by side, that has no place yet. */
static tensor movable_run(graph *g, const tensor *parts, int count, int channels)
{
    if (count == 1 && can_move(g, parts[0])) return parts[0];
    tensor run = {0};
    for (int i = 0, to = 0; i < count; to += parts[i++].c)
        run = copy_channels(g, parts[i], (copy_settings){0, to, parts[i].c}, run, channels);
    return run;
}

tensor graph_concat(graph *g, const tensor *parts, int count)
{
    if (count == 1) return parts[0];
    int64_t total = 0;
    for (int i = 0; i < count; i++) total += parts[i].c;
    tensor joined = graph_map(g, parts[0].h, parts[0].w, (int)MIN(total, INT_MAX));

    /* Parts that share a pack form one run. */
    for (int first = 0, channel = 0; first < count && !g->failed;) {
        int end = first, channels = 0;
        do channels += parts[end++].c;
        while (end < count && channels % PACK != 0);
        tensor run = movable_run(g, parts + first, end - first, channels);
        if (g->failed) break;
        graph_nest(g, run, joined, channel);
        channel += channels;
        first = end;
    }
    return joined;
}

static int32_t channels_last(int64_t planar, tensor t)
{
    int64_t area = (int64_t)t.h * t.w;
    return planar < 0 ? -1 : (int32_t)(planar % area * t.c + planar / area);
}

tensor graph_gather(graph *g, tensor in, int h, int w, int c, gather_source *source,
                    const void *context)
{
    tensor out = graph_map(g, h, w, c);
    int count = out.h * out.w * out.c;
    tensor table = graph_tensor(g, HOME_PLAN, DTYPE_BYTE, 1, 1, count, sizeof(int32_t));
    int32_t *indices = graph_alloc(g, (size_t)count, sizeof *indices);
    if (!indices) return (tensor){0};
    for (int i = 0; i < count; i++)
        indices[channels_last(i, out)] = channels_last(source(context, i), in);
    graph_site(g, table)->contents = indices;
    return graph_add(g, (op){OP_GATHER, .out = out, .in = in, .table = table});
}

static int64_t same_index(const void *context, int64_t index)
{
    (void)context;
    return index;
}

tensor graph_reshape(graph *g, tensor in, int h, int w, int c)
{
    return in.h == h && in.w == w ? in : graph_gather(g, in, h, w, c, same_index, NULL);
}
