#include "net/build.h"

#include "base/input_limits.h"

static bool build_layer(tensor *out, graph *g, const net_layer *layer, const layer_site *at)
{
    if (!tensor_exists(at->previous) && !layer->type->ignores_previous)
        return cfg_fail(g->err, at->cfg, NULL,
                        "follows a head, whose output no layer can use\n"
                        "  fix: put a [route] before it, to go on from an earlier layer");
    g->layer = g->param_owner = at->index;
    int heads = g->head_count;
    *out = (tensor){0};
    if (!layer_check_name(at, g->err) || !layer->type->build(out, g, at, layer->keys)) return false;
    at->outputs[at->index] =
        g->head_count == heads && tensor_exists(*out) ? graph_round(g, *out) : (tensor){0};
    if (!g->failed) return true;
    return !g->err->out_of_memory && cfg_fail(g->err, at->cfg, NULL, "%s", g->err->message);
}

static const char *const *list_names(graph *g, const net *n)
{
    const char **names = graph_alloc(g, (size_t)n->layer_count, sizeof *names);
    for (int i = 0; names && i < n->layer_count; i++) names[i] = n->layers[i].options.name;
    return names;
}

static bool is_head(const net *n, int layer)
{
    for (int i = 0; i < n->head_count; i++)
        if (n->heads[i].layer == layer) return true;
    return false;
}

/* The update goes by a parameter's owner, so the layer just built would never learn. */
static bool check_sharing(const graph *g, const layer_site *at, int first_updated)
{
    bool trained = g->training && at->index >= MAX(g->first_trained_layer, first_updated);
    bool frozen = g->param_owner < MAX(g->first_trained_layer - 1, first_updated);
    return !trained || !frozen ||
           cfg_fail(g->err, at->cfg, "share_index",
                    "is trained, but shares the weights of the frozen layer on line %d\n"
                    "  fix: move stopbackward or train_only_bn before both layers, or after both",
                    at->sections[g->param_owner].line);
}

bool net_build_layers(tensor *outputs, detector_traits *detector, graph *g, const net *n)
{
    for (int i = 0; i < n->layer_count; i++)
        if (n->layers[i].options.stopbackward == 1) g->first_trained_layer = i + 1;

    int first_updated = net_first_updated_layer(n);
    layer_loop loop = {.times = 1};
    int depth = 1;
    layer_site at = {
        .image = g->image,
        .previous = g->image,
        .depth = n->settings.depth,
        .output_depth = &depth,
        .net = &n->cfg.sections[0],
        .settings = &n->settings,
        .outputs = graph_alloc(g, (size_t)n->layer_count, sizeof(tensor)),
        .sections = &n->cfg.sections[1],
        .layer_count = n->layer_count,
        .detector = detector,
        .names = list_names(g, n),
        .loop = &loop,
        .first_build = detector == &n->detector,
    };
    if (g->failed)
        return !g->err->out_of_memory && cfg_fail(g->err, at.net, "width", "%s", g->err->message);
    for (int built = 0; at.index < n->layer_count; built++) {
        if (built == LIMIT_UNROLLED_LAYERS)
            return cfg_fail(g->err, &at.sections[loop.first], "times",
                            "makes more than %d layers in all\n  fix: repeat it fewer times",
                            LIMIT_UNROLLED_LAYERS);
        at.cfg = &at.sections[at.index];
        depth = 1;
        const net_layer *layer = &n->layers[at.index];
        bool cut = g->training && (layer->options.onlyforward || at.index < first_updated);
        if (cut && is_head(n, at.index)) at.previous = graph_detach(g, at.previous);
        if (!build_layer(&outputs[at.index], g, layer, &at) ||
            !check_sharing(g, &at, first_updated))
            return false;
        if (cut && tensor_exists(at.outputs[at.index]))
            at.outputs[at.index] = graph_detach(g, at.outputs[at.index]);
        at.previous = at.outputs[at.index];
        at.depth = depth;
        at.index = loop.again ? loop.first : at.index + 1;
    }
    g->layer = -1;
    return !loop.results || cfg_fail(g->err, &at.sections[loop.first], NULL,
                                     "has no [end]\n  fix: add one after the last layer to repeat");
}
