/* [route]: earlier layers' outputs, or one run of channels from each, side by side. */
#include "layers/layer.h"

typedef struct {
    cfg_words layers;
    int groups, group_id, first, count;
} route_keys;

static const cfg_key keys[] = {
    CFG_WORDS(route_keys, layers, .required = true, .help = "the layers to join"),
    CFG_INT(route_keys, groups, .fallback = 1, CFG_RANGE(1, LAYER_MAX_CHANNELS),
            .help = "equal runs of channels that each is cut into"),
    CFG_INT(route_keys, group_id, CFG_RANGE(0, LAYER_MAX_CHANNELS), .help = "the run to take"),
    CFG_INT(route_keys, first, CFG_RANGE(0, LAYER_MAX_CHANNELS),
            .help = "channels to skip at the start of that run"),
    CFG_INT(route_keys, count, CFG_RANGE(1, LAYER_MAX_CHANNELS),
            .help = "channels to take from there, if not all"),
    {0},
};

static bool build(tensor *out, graph *g, const layer_site *at, const void *parsed)
{
    const route_keys *k = parsed;
    if (k->group_id >= k->groups)
        return cfg_fail(g->err, at->cfg, "group_id",
                        "group_id=%d is not one of groups=%d\n  fix: use 0 to %d", k->group_id,
                        k->groups, k->groups - 1);
    tensor *parts = graph_alloc(g, (size_t)k->layers.count, sizeof *parts);
    for (int i = 0; i < k->layers.count && !g->failed; i++) {
        tensor source;
        if (!layer_find_output(&source, at, "layers", k->layers.items[i], g->err) ||
            (i > 0 && !layer_check_same_size(at, "layers", parts[0], source, g->err)))
            return false;
        if (source.c % k->groups != 0)
            return cfg_fail(g->err, at->cfg, "groups",
                            "groups=%d does not divide the %d channels of layer %s\n"
                            "  fix: use a number that does",
                            k->groups, source.c, k->layers.items[i]);
        int run = source.c / k->groups, count = k->count ? k->count : run - k->first;
        if (count < 1 || k->first + count > run)
            return cfg_fail(
                g->err, at->cfg, k->count ? "count" : "first",
                "asks for more than the %d channels of layer %s\n  fix: lower first or count", run,
                k->layers.items[i]);
        parts[i] = graph_slice(g, source, k->group_id * run + k->first, count);
    }
    if (!g->failed) *out = graph_concat(g, parts, k->layers.count);
    return true;
}

const layer_type route_layer = {
    .name = "route",
    .keys = keys,
    .keys_size = sizeof(route_keys),
    .ignores_previous = true,
    .build = build,
};
