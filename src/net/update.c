/* The ops that apply the gradients. */
#include "net/build.h"

#include <math.h>

static int first_trained_step(const net *n, int layer)
{
    int held = 0;
    for (int i = layer; i < n->layer_count; i++)
        held = MAX(held, n->layers[i].options.stopbackward);
    return held > 1 ? held + 1 : 0;
}

static int first_update(const net *n, const layer_options *options)
{
    int64_t burnt_in = (int64_t)options->burnin_update * n->settings.burn_in;
    return (int)MIN(MAX(options->dont_update ? options->dont_update + 1 : 0, burnt_in), INT_MAX);
}

int net_first_updated_layer(const net *n)
{
    int first = n->layer_count;
    while (first > 0 && !n->layers[first - 1].options.train_only_bn) first--;
    return first;
}

int net_optimizer_arrays(const net *n)
{
    const net_settings *s = &n->settings;
    return 1 + (s->adam || s->adamw) + (s->ema_alpha > 0);
}

average_steps net_average_steps(const net *n)
{
    enum { STEPS_AFTER_ADOPTION = 1000 };
    int last = n->settings.max_batches;
    return (average_steps){last / 2, last - STEPS_AFTER_ADOPTION};
}

static update_run describe_run(const net *n, const param *p)
{
    const layer_options *options = &n->layers[p->layer].options;
    bool adam = n->settings.adam && p->adam, adamw = n->settings.adamw,
         kernel = p->kind == PARAM_KERNEL;
    return (update_run){
        .rate = options->learning_rate,
        .decay = kernel || adam ? n->settings.decay : 0,
        .limit = kernel && options->clip > 0 ? options->clip : INFINITY,
        .adam = adam || adamw,
        .decoupled = adamw,
        .first_step = first_trained_step(n, p->layer),
        .first_update = first_update(n, options),
        .layer = p->layer,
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
    /* The last layer that stopbackward freezes still decays. */
    int count = 0, first_layer = MAX(g->first_trained_layer - 1, net_first_updated_layer(n));
    for (int i = 0; runs && i < n->params.count; i++) {
        const param *p = &n->params.items[i];
        if (p->layer < first_layer) continue;
        update_run run = describe_run(n, p);
        for (size_t done = 0, floats = trained_floats(p); done < floats; done += UPDATE_RUN_MAX) {
            run.first = p->offset + done;
            run.count = (int)MIN(floats - done, UPDATE_RUN_MAX);
            runs[count++] = run;
        }
    }
    return count ? graph_constant(g, runs, count, sizeof *runs) : (tensor){0};
}

static void add_clipping(graph *g, const op *update, float limit)
{
    tensor squares = graph_tensor(g, HOME_WORKSPACE, DTYPE_F32, 1, 1, update->table.w, 1);
    graph_append(
        g, &g->update,
        (op){OP_RUN_SQUARES, .out = squares, .grad = update->grad, .table = update->table});
    graph_append(g, &g->update,
                 (op){OP_CLIP, .out = g->state, .in = squares, .gradient_limit = limit});
}

tensor net_build_update(graph *g, const net *n, int batch)
{
    const net_settings *s = &n->settings;
    size_t floats = n->params.floats;
    g->layer = -1;
    op update = {
        OP_UPDATE,
        .table = update_table(g, n),
        .out = graph_params(g, HOME_VALUES, DTYPE_F32, 0, floats),
        .grad = graph_params(g, HOME_GRADIENTS, DTYPE_F32, 0, floats),
        .other = graph_params(g, HOME_VELOCITIES, DTYPE_F32, 0, floats),
        .state = g->state,
        .update = {(float)batch, s->momentum, s->B1, s->B2, s->eps, s->ema_alpha > 0},
    };
    update.other.n = net_optimizer_arrays(n);
    if (g->type != DTYPE_F32 && n->params.count > 0) {
        update.weights = graph_params(g, HOME_VALUES_16, g->type, 0, floats);
        graph_append(g, &g->setup, (op){OP_CONVERT, .out = update.weights, .in = update.out});
    }
    if (!tensor_exists(update.table)) return (tensor){0};
    update.report = graph_tensor(g, HOME_RESULT, DTYPE_BYTE, 1, 1, update.table.w, sizeof(int));
    if (s->clip_gradient > 0) add_clipping(g, &update, s->clip_gradient * (float)batch);
    graph_append(g, &g->update, update);
    return update.report;
}
