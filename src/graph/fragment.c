#include "graph/fragment.h"

#include "graph/gradients.h"
#include "graph/passes.h"

void fragment_open(fragment *f, device *d, dtype type, int images, error *err)
{
    *f = (fragment){
        .graph = {.memory = &f->memory, .err = err, .type = type, .images = images},
        .device = d,
    };
}

void fragment_close(fragment *f)
{
    for (int home = 0; home < HOME_COUNT; home++) f->device->release(f->device, f->homes[home]);
    arena_free(&f->memory);
}

tensor fragment_input(fragment *f, dtype type, int h, int w, int c, const float *values)
{
    graph *g = &f->graph;
    tensor out = graph_tensor(g, HOME_PLAN, type, g->images, h, w, c);
    tensor planar = graph_records(g, HOME_FEED, out.h * out.w * out.c, sizeof *values);
    if (!g->failed) graph_site(g, planar)->contents = values;
    return graph_append(g, &g->setup, (op){OP_FROM_PLANAR, .out = out, .in = planar});
}

void fragment_differentiate(fragment *f, fragment_pull pull)
{
    gradients all;
    if (!gradients_start(&all, &f->graph, pull.inputs, pull.input_count)) return;
    for (int i = 0; i < pull.output_count; i++)
        gradient_add(&all, pull.outputs[i], pull.output_gradients[i]);
    gradients_propagate(&all);
    for (int i = 0; i < pull.input_count; i++) pull.inputs[i] = gradient_of(&all, pull.inputs[i]);
}

tensor fragment_result(fragment *f, tensor t)
{
    tensor planar = graph_records(&f->graph, HOME_RESULT, t.h * t.w * t.c, sizeof(float));
    return graph_add(&f->graph, (op){OP_TO_PLANAR, .out = planar, .in = t});
}

static device_program *compile(fragment *f, op_list list, int times)
{
    op *ops = graph_alloc(&f->graph, (size_t)list.count * times, sizeof *ops);
    if (!ops) return NULL;
    for (int i = 0; i < list.count * times; i++)
        ops[i] = graph_bind_op(&f->graph, &list.items[i % list.count], f->homes, 0);
    return f->device->compile(f->device, ops, list.count * times, f->graph.err);
}

static bool run_once(fragment *f, op_list list)
{
    device *d = f->device;
    device_program *program = compile(f, list, 1);
    if (!program) return false;
    d->run(d, program);
    d->discard(d, program);
    return d->wait(d, DEVICE_ALL_WORK, f->graph.err);
}

bool fragment_load(fragment *f)
{
    graph *g = &f->graph;
    device *d = f->device;
    graph_allocate(g, d, 1, f->bytes);
    if (g->failed) return false;
    for (int home = 0; home < HOME_COUNT; home++)
        if (f->bytes[home] && !(f->homes[home] = d->alloc(d, f->bytes[home], g->err))) return false;
    for (const tensor_site *site = g->sites; site < g->sites + g->site_count; site++)
        if (site->contents)
            d->upload(d, graph_bind(g, site->shape, f->homes, 0).data, site->contents,
                      tensor_span(site->shape));
    return run_once(f, g->setup);
}

device_program *fragment_compile(fragment *f, int first, int count, int times)
{
    return compile(f, (op_list){f->graph.pass.items + first, count}, times);
}

bool fragment_run(fragment *f)
{
    return run_once(f, f->graph.pass);
}

bool fragment_read(fragment *f, float *to, tensor result)
{
    const void *from = graph_bind(&f->graph, result, f->homes, 0).data;
    return device_read(f->device, to, from, tensor_span(result), f->graph.err);
}
