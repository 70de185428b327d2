#include "net/summary.h"

#include "net/build.h"

#include <string.h>

bool net_layer_is(const net_layer *layer, const char *type_name)
{
    return strcmp(layer->type->name, type_name) == 0;
}

const void *net_layer_key(const net_layer *layer, const char *key)
{
    for (const cfg_key *each = layer->type->keys; each && each->name; each++)
        if (strcmp(each->name, key) == 0 && each->type != CFG_TYPE_IGNORED &&
            each->type != CFG_TYPE_REFUSED)
            return (const char *)layer->keys + each->offset;
    return NULL;
}

int net_output_layer(const net *n)
{
    int last = n->layer_count - 1;
    while (last > 0 && net_layer_is(&n->layers[last], "cost")) last--;
    return last;
}

/* The fixed blur of `antialiasing`, global averages and resizing count for nothing. */
static bool is_main_op(const graph *g, const net_layer *layer, const op *o)
{
    if (o->kind == OP_CONV) return !graph_site(g, o->weights)->contents;
    return o->kind == OP_POOL && net_layer_key(layer, "size");
}

static double count_flops(const graph *g, const net_layer *layer, const op *o, size_t weights)
{
    double values = (double)tensor_values(o->out);
    if (net_layer_is(layer, "shortcut"))
        return !tensor_exists(o->addend) ? 0 : values * (weights ? 2 : 1);
    if (o->kind != OP_CORRELATE && !is_main_op(g, layer, o)) return 0;
    if (o->kind == OP_POOL) return values * o->pool.window.y.size * o->pool.window.x.size;
    return op_estimate(o).flops;
}

static double darknet_share(const net_layer *layer)
{
    const bool *xnor = net_layer_key(layer, "xnor");
    if (net_layer_is(layer, "connected") || net_layer_is(layer, "local")) return 0;
    return xnor && *xnor ? 1.0 / 32 : 1;
}

static void count_weights(layer_summary *layers, const param_table *params)
{
    for (const param *p = params->items; p < params->items + params->count; p++)
        layers[p->layer].weights += p->kind == PARAM_NORM ? (NORM_VARIANCE + 1) * (size_t)p->shape.c
                                                          : tensor_values(p->shape);
}

bool net_summarise(net_summary *summary, arena *a, const net *n, error *err)
{
    graph g = {.memory = a, .err = err, .type = DTYPE_F32, .images = 1, .norm_groups = 1};
    tensor *outputs = graph_alloc(&g, (size_t)n->layer_count, sizeof *outputs);
    layer_summary *layers = graph_alloc(&g, (size_t)n->layer_count, sizeof *layers);
    g.image = graph_map(&g, n->settings.height, n->settings.width, n->settings.channels);
    if (!net_build_layers(outputs, &(detector_traits){0}, &g, n)) return false;

    count_weights(layers, &n->params);
    for (const op *o = g.pass.items; o < g.pass.items + g.pass.count; o++) {
        if (o->layer < 0) continue;
        layer_summary *s = &layers[o->layer];
        if (is_main_op(&g, &n->layers[o->layer], o)) s->main = *o;
        s->flops += count_flops(&g, &n->layers[o->layer], o, s->weights);
    }
    *summary = (net_summary){.layers = layers};
    for (int i = 0; i < n->layer_count; i++) {
        layer_summary *s = &layers[i];
        s->in = i ? outputs[i - 1] : g.image;
        s->out = outputs[i];
        s->darknet_flops = s->flops * darknet_share(&n->layers[i]);
        summary->weights += s->weights;
        summary->flops += s->flops;
        summary->darknet_flops += s->darknet_flops;
    }
    return true;
}
