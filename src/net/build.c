#include "net/build.h"

#include <math.h>

static bool is_head(const graph *g, int layer)
{
    return g->head_count > 0 && g->heads[g->head_count - 1].layer == layer;
}

static bool build_layer(tensor *out, graph *g, const net_layer *layer, const layer_site *at)
{
    if (!tensor_exists(at->previous) && !layer->type->ignores_previous)
        return cfg_fail(g->err, at->cfg, NULL,
                        "follows a head, whose output no layer can use\n"
                        "  fix: put a [route] before it, to go on from an earlier layer");
    if (!layer->type->build(out, g, at, layer->keys)) return false;
    if (!g->failed) return true;
    return !g->err->out_of_memory && cfg_fail(g->err, at->cfg, NULL, "%s", g->err->message);
}

bool net_build_layers(tensor *outputs, detector_traits *detector, graph *g, const net *n)
{
    for (int i = 0; i < n->layer_count; i++)
        if (n->layers[i].options.stopbackward == 1) g->first_trained_layer = i + 1;

    layer_site at = {
        .image = g->image,
        .previous = g->image,
        .net = &n->cfg.sections[0],
        .outputs = graph_alloc(g, (size_t)n->layer_count, sizeof(tensor)),
        .sections = &n->cfg.sections[1],
        .layer_count = n->layer_count,
        .detector = detector,
    };
    if (g->failed)
        return !g->err->out_of_memory && cfg_fail(g->err, at.net, "width", "%s", g->err->message);
    for (int i = 0; i < n->layer_count; i++) {
        g->layer = at.index = i;
        at.cfg = &at.sections[i];
        if (!build_layer(&outputs[i], g, &n->layers[i], &at)) return false;
        at.previous = at.outputs[i] = is_head(g, i) ? (tensor){0} : outputs[i];
    }
    g->layer = -1;
    return true;
}

static int first_trained_step(const net *n, int layer)
{
    int held = 0;
    for (int i = layer; i < n->layer_count; i++)
        held = MAX(held, n->layers[i].options.stopbackward);
    return held > 1 ? held + 1 : 0;
}

static update_run describe_run(const net *n, const param *p)
{
    const layer_options *options = &n->layers[p->layer].options;
    bool adam = n->settings.adam && p->adam, kernel = p->kind == PARAM_KERNEL;
    return (update_run){
        .rate = options->learning_rate,
        .decay = kernel || adam ? n->settings.decay : 0,
        .limit = kernel && options->clip > 0 ? options->clip : INFINITY,
        .adam = adam,
        .first_step = first_trained_step(n, p->layer),
    };
}

static size_t trained_floats(const param *p)
{
    size_t rows = p->kind == PARAM_NORM ? NORM_SCALE + 1 : tensor_pixels(p->shape);
    return rows * (size_t)p->shape.stride;
}

static tensor update_table(graph *g, const net *n)
{
    size_t capacity = n->params.floats / UPDATE_RUN_MAX + (size_t)n->params.count;
    update_run *runs = graph_alloc(g, capacity, sizeof *runs);
    int count = 0;
    for (int i = 0; runs && i < n->params.count; i++) {
        const param *p = &n->params.items[i];
        if (p->layer < g->first_trained_layer - 1) continue; /* the last frozen one still decays */
        update_run run = describe_run(n, p);
        for (size_t done = 0, floats = trained_floats(p); done < floats; done += UPDATE_RUN_MAX) {
            run.first = p->offset + done;
            run.count = (int)MIN(floats - done, UPDATE_RUN_MAX);
            runs[count++] = run;
        }
    }
    return count ? graph_constant(g, runs, count, sizeof *runs) : (tensor){0};
}

/* All the parameters, `copies` times over, as one dense tensor. */
static tensor whole_home(graph *g, const net *n, tensor_home home, dtype type, int copies)
{
    tensor all = graph_tensor(g, home, type, 1, 1, 1, PARAM_ALIGNMENT);
    all.n = copies;
    all.w = (int)(n->params.floats / PARAM_ALIGNMENT);
    return all;
}

void net_build_update(graph *g, const net *n, int batch)
{
    const net_settings *s = &n->settings;
    g->layer = -1;
    op update = {
        OP_UPDATE,
        .table = update_table(g, n),
        .out = whole_home(g, n, HOME_VALUES, DTYPE_F32, 1),
        .grad = whole_home(g, n, HOME_GRADIENTS, DTYPE_F32, 1),
        .other = whole_home(g, n, HOME_VELOCITIES, DTYPE_F32, s->adam ? 2 : 1),
        .state = g->state,
        .update = {(float)batch, s->momentum, s->B1, s->B2, s->eps},
    };
    if (!tensor_exists(update.table)) return;
    if (g->type != DTYPE_F32) {
        update.weights = whole_home(g, n, HOME_VALUES_16, g->type, 1);
        graph_append(g, &g->setup, (op){OP_CONVERT, .out = update.weights, .in = update.out});
    }
    graph_append(g, &g->update, update);
}
