/* Builders of cost volumes and lookups. */
#include "graph/graph.h"

#include <string.h>

static const pool_settings halving = {{{2, 2, 1, 0}, {2, 2, 1, 0}}, POOL_AVERAGE, .scale = 1};

/* All lookups in one map share its pyramid, and so add their gradients into one. */
static tensor next_level(graph *g, tensor map)
{
    for (const op *o = g->pass.items; o < g->pass.items + g->pass.count; o++)
        if (o->kind == OP_POOL && o->in.id == map.id && o->pool.kind == halving.kind &&
            o->pool.scale == halving.scale && o->out.h == map.h / 2 && o->out.w == map.w / 2 &&
            memcmp(&o->pool.window, &halving.window, sizeof halving.window) == 0)
            return o->out;
    return graph_pool(g, map, halving, map.h / 2, map.w / 2);
}

/* `map` is the level before s.first_level, or the second map itself, and is left at the last. */
static tensor correlate_levels(graph *g, tensor first, tensor *map, tensor coords,
                               correlation_settings s)
{
    op o = {OP_CORRELATE, .in = first, .coords = coords, .correlation = s};
    for (int level = 0; level < s.levels; level++) {
        if (s.first_level + level > 0) *map = next_level(g, *map);
        o.pyramid[level] = *map;
    }
    o.out =
        graph_map(g, first.h, first.w, correlation_first_channel(&s, op_coordinate_sets(&o), 0));
    return graph_add(g, o);
}

tensor graph_correlate(graph *g, tensor first, tensor second, tensor coords, correlation_settings s)
{
    if (s.levels <= PYRAMID_LEVELS) return correlate_levels(g, first, &second, coords, s);

    /* A deeper pyramid takes several ops, whose channels are then sorted by set. */
    int runs = DIVIDE_UP(s.levels, PYRAMID_LEVELS), sets = MAX(coords.c / 2, 1);
    tensor *parts = graph_alloc(g, (size_t)runs * sets, sizeof *parts);
    for (int run = 0; run < runs && !g->failed; run++) {
        correlation_settings some = s;
        some.first_level = run * PYRAMID_LEVELS;
        some.levels = MIN(s.levels - some.first_level, PYRAMID_LEVELS);
        tensor out = correlate_levels(g, first, &second, coords, some);
        for (int set = 0, each = out.c / sets; set < sets; set++)
            parts[set * runs + run] = graph_slice(g, out, set * each, each);
    }
    return g->failed ? (tensor){0} : graph_concat(g, parts, runs * sets);
}
