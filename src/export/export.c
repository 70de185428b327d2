/* Builds the graph of inference for one image, works out its constants, and translates its ops. */
#include "export/export.h"

#include "export/exporter.h"
#include "net/build.h"

#include <stdio.h>
#include <string.h>

/* The shares of a weighted sum depend on the parameters alone. */
static void move_shares_to_setup(graph *g)
{
    for (int i = g->pass.count - 1; i >= 0; i--) {
        op *o = &g->pass.items[i];
        if (o->kind != OP_SHARE) continue;
        graph_site(g, o->out)->home = HOME_PLAN;
        graph_append(g, &g->setup, *o);
        graph_remove(g, o);
    }
}

/* Returns each layer's output. */
static const tensor *build_graph(graph *g, const net *n, const bool *tapped)
{
    tensor *outputs = graph_alloc(g, (size_t)n->layer_count, sizeof *outputs);
    g->image = graph_map(g, n->settings.height, n->settings.width, n->settings.channels);
    if (!net_build_layers(outputs, &(detector_traits){0}, g, n)) return NULL;
    /* A view counts as a reader, so these are not fused away. */
    for (int i = 0; i < n->layer_count; i++)
        if ((tapped[i] || i == n->layer_count - 1) && tensor_exists(outputs[i]))
            graph_detach(g, outputs[i]);
    graph_fuse(g);
    move_shares_to_setup(g);
    return g->failed ? NULL : outputs;
}

/* The CPU's own kernels fold batch norm into the weights. The caller releases HOME_PLAN. */
static bool run_setup(void *homes[HOME_COUNT], graph *g, const net *n)
{
    device *cpu = n->device;
    size_t bytes[HOME_COUNT] = {0};
    op_list pass = g->pass;
    g->pass.count = 0; /* it does not run here, so it needs no memory */
    graph_allocate(g, cpu, 1, bytes);
    g->pass = pass;
    op *ops = graph_alloc(g, (size_t)g->setup.count, sizeof *ops);
    homes[HOME_VALUES] = n->homes[HOME_VALUES];
    if (!ops || !(homes[HOME_PLAN] = cpu->alloc(cpu, MAX(bytes[HOME_PLAN], 1), g->err)))
        return false;
    for (const tensor_site *site = g->sites; site < g->sites + g->site_count; site++)
        if (site->contents)
            memcpy(graph_bind(g, site->shape, homes, 0).data, site->contents,
                   tensor_span(site->shape));
    if (g->setup.count == 0) return true;
    for (int i = 0; i < g->setup.count; i++)
        ops[i] = graph_bind_op(g, &g->setup.items[i], homes, 0);
    device_program *program = cpu->compile(cpu, ops, g->setup.count, g->err);
    if (!program) return false;
    cpu->run(cpu, program);
    bool done = cpu->wait(cpu, DEVICE_ALL_WORK, g->err);
    cpu->discard(cpu, program);
    return done;
}

static bool translate(exporter *e, const net *n, error *err)
{
    const graph *g = e->graph;
    tensor image = g->image;
    e->tensors = onnx_alloc(e->model, (size_t)g->site_count + 1, sizeof *e->tensors);
    e->boxes = onnx_alloc(e->model, (size_t)g->head_count, sizeof *e->boxes);
    e->scores = onnx_alloc(e->model, (size_t)g->head_count, sizeof *e->scores);
    if (!e->tensors || !e->boxes || !e->scores) return false;
    e->input = onnx_input(e->model, "images", INTS(ONNX_BATCH, image.c, image.h, image.w));
    export_write(e, image, e->input);
    for (const op *o = g->pass.items; o < g->pass.items + g->pass.count; o++) {
        if (export_obstacle(o))
            return cfg_fail(err, &n->cfg.sections[o->layer + 1], NULL,
                            "cannot be exported, as its %s has no ONNX form\n"
                            "  fix: do without it, or run the network through libdarknet",
                            export_obstacle(o));
        export_op(e, o);
    }
    return true;
}

static void output_map(exporter *e, const char *name, tensor t)
{
    onnx_output(e->model, name, export_read(e, t), INTS(ONNX_BATCH, t.c, t.h, t.w));
}

static void output_boxes(exporter *e, const net *n)
{
    onnx *m = e->model;
    onnx_output(m, "boxes", onnx_concat(m, e->boxes, e->heads, 1), INTS(ONNX_BATCH, e->slots, 4));
    onnx_output(m, "scores", onnx_concat(m, e->scores, e->heads, 1),
                INTS(ONNX_BATCH, e->slots, n->detector.classes));
    onnx_describe(m, "letter_box", n->settings.letter_box ? "1" : "0");
}

static void add_outputs(exporter *e, const net *n, const tensor *outputs, const bool *tapped)
{
    onnx *m = e->model;
    const graph *g = e->graph;
    tensor last = outputs[g->head_count ? g->heads[g->head_count - 1].layer : n->layer_count - 1];
    switch (net_task(n)) {
    case TASK_DETECT: output_boxes(e, n); break;
    case TASK_CLASSIFY:
        onnx_output(m, "probabilities", NODE(m, "Flatten", export_read(e, last)),
                    INTS(ONNX_BATCH, last.c));
        break;
    case TASK_FLOW: output_map(e, "flow", last); break;
    case TASK_NONE: output_map(e, "output", last); break;
    }
    for (int i = 0; i < n->layer_count; i++) {
        char name[32];
        snprintf(name, sizeof name, "layer_%d", i);
        if (tapped[i]) output_map(e, name, outputs[i]);
    }
}

static void describe_classes(onnx *m, const export_request *r)
{
    size_t bytes = 1;
    for (int c = 0; c < r->classes; c++) bytes += strlen(r->names[c]) + 1;
    char *lines = onnx_alloc(m, bytes, 1), *end = lines;
    for (int c = 0; lines && c < r->classes; c++) end = stpcpy(stpcpy(end, r->names[c]), "\n");
    if (lines) onnx_describe(m, "names", lines);
}

void *export_onnx(const net *n, const export_request *request, arena *a, size_t *size, error *err)
{
    graph g = {.memory = a, .err = err, .type = DTYPE_F32, .images = 1, .norm_groups = 1};
    exporter e = {.model = onnx_open(a, err), .graph = &g};
    const tensor *outputs = e.model ? build_graph(&g, n, request->tapped) : NULL;
    void *bytes = NULL;
    if (outputs && run_setup(e.homes, &g, n) && translate(&e, n, err)) {
        add_outputs(&e, n, outputs, request->tapped);
        if (request->names) describe_classes(e.model, request);
        bytes = onnx_serialize(e.model, n->path, size);
    }
    n->device->release(n->device, e.homes[HOME_PLAN]);
    return bytes;
}
