#include "tasks/forward.h"

#include "graph/detect_views.h"
#include "net/plan.h"
#include "net/summary.h"
#include "tasks/detect.h"
#include "tasks/model.h"

typedef struct {
    yolo_head head;
    tensor outputs; /* [c][h][w] floats for each image */
} head_port;

/* What belongs to one plan. */
typedef struct {
    plan *plan;
    dtype type;
    head_port *heads;
    int head_count;
    tensor output;
    detect_ports detect;
} forward_plan;

struct forward {
    arena memory;
    net *net;
    int batch, output_layer;
    forward_plan is;
    float *entries; /* room for one slot's */
};

static tensor add_result(graph *g, tensor source)
{
    tensor planes = graph_records(g, HOME_RESULT, source.h * source.w * source.c, sizeof(float));
    return graph_add(g, (op){OP_TO_PLANAR, .out = planes, .in = source});
}

/* The detector's own ops are there to check the heads' inputs: they are asked to find nothing. */
static bool add_heads(graph *g, void *context)
{
    forward_plan *p = context;
    p->heads = graph_alloc(g, (size_t)g->head_count, sizeof *p->heads);
    p->head_count = 0;
    for (int i = 0; i < g->head_count && !g->failed; i++) {
        op outputs = g->heads[i].outputs;
        if (outputs.kind != OP_YOLO) continue;
        outputs.table.data = (void *)graph_site(g, outputs.table)->contents;
        p->heads[p->head_count++] = (head_port){op_head(&outputs), add_result(g, outputs.out)};
    }
    return !g->failed && detect_extend(g, &p->detect);
}

static bool ends_in_head(const forward *f)
{
    const net *n = f->net;
    if (!n->detector.classes) return false;
    const op *last = &n->heads[n->head_count - 1].outputs;
    return last->kind == OP_YOLO && last->out.id == n->layers[f->output_layer].shape.id;
}

static bool open_plan(forward_plan *p, const forward *f, dtype type, error *err)
{
    bool finds_boxes = f->net->detector.classes > 0;
    *p = (forward_plan){.type = type};
    plan_request request = {
        .type = type,
        .width = f->net->settings.width,
        .height = f->net->settings.height,
        .batch = f->batch,
        .planar_input = true,
        .taps = &f->output_layer,
        .tap_count = !ends_in_head(f),
        .extend = finds_boxes ? add_heads : NULL,
        .context = p,
    };
    if (!(p->plan = plan_open(f->net, &request, err))) return false;
    p->output =
        request.tap_count ? plan_get_ports(p->plan)->taps[0] : p->heads[p->head_count - 1].outputs;
    for (int i = 0; finds_boxes && i < f->batch; i++)
        ((decode_request *)plan_feed(p->plan, p->detect.decode))[i] =
            (decode_request){INFINITY, 0, 0, 1, 1};
    return true;
}

forward *forward_open(net *n, dtype type, int batch, error *err)
{
    enum { MOST_OTHER_ENTRIES = 9 };
    arena memory = {0};
    forward *f = ARENA_NEW(&memory, forward, 1, err);
    if (!f) return NULL;
    *f = (forward){.memory = memory, .net = n, .batch = batch, .output_layer = net_output_layer(n)};
    f->entries = ARENA_NEW(&f->memory, float, n->detector.classes + MOST_OTHER_ENTRIES, err);
    if (f->entries && open_plan(&f->is, f, type, err)) return f;
    forward_close(f);
    return NULL;
}

void forward_close(forward *f)
{
    if (!f) return;
    plan_close(f->is.plan);
    arena memory = f->memory; /* `f` is in it */
    arena_free(&memory);
}

planar_image forward_input(forward *f, int index)
{
    const net_settings *s = &f->net->settings;
    planar_image im = {s->width, s->height, s->channels,
                       plan_feed(f->is.plan, plan_get_ports(f->is.plan)->input)};
    im.data += (size_t)index * planar_values(im);
    return im;
}

const float *forward_output(const forward *f)
{
    return plan_result(f->is.plan, f->is.output);
}

static bool is_finite(const forward *f)
{
    int faults = 0;
    if (f->is.head_count) {
        const suppress_report *reports = plan_result(f->is.plan, f->is.detect.reports);
        for (int i = 0; i < f->batch; i++) faults |= reports[i].not_finite;
    } else {
        const float *values = forward_output(f);
        for (size_t i = 0; i < (size_t)f->batch * (size_t)f->is.output.w; i++)
            faults |= !isfinite(values[i]);
    }
    return !faults;
}

static bool widen(forward *f, error *err)
{
    forward_plan wider;
    dtype type = f->is.type;
    if (!model_widen(&type, f->net, "results", err) || !open_plan(&wider, f, type, err))
        return false;
    planar_image inputs = forward_input(f, 0);
    plan *narrow = f->is.plan;
    f->is = wider;
    memcpy(forward_input(f, 0).data, inputs.data,
           (size_t)f->batch * planar_values(inputs) * sizeof(float));
    plan_close(narrow);
    return true;
}

bool forward_run_on(forward *f, const float *images, error *err)
{
    do {
        plan_lend_feed(f->is.plan, plan_get_ports(f->is.plan)->input, images);
        if (!plan_submit(f->is.plan, err) || !plan_collect(f->is.plan, err)) return false;
        if (is_finite(f)) return true;
    } while (widen(f, err));
    return false;
}

bool forward_run(forward *f, error *err)
{
    return forward_run_on(f, NULL, err);
}

/* Turns the slot's outputs into its scores, in place. */
static candidate decode(float *outputs, const yolo_head *head, int cell, int anchor,
                        decode_request request)
{
    const yolo_settings *s = &head->is;
    float *scores = outputs + yolo_objectness_entry(s) + 1;
    box b = yolo_decode_box(head, cell, anchor, yolo_box_entries(s, outputs));
    candidate found = {s->kind, decode_measure(b, request), outputs[yolo_objectness_entry(s)],
                       .scores = scores};
    for (int i = 0; s->kind == HEAD_GAUSSIAN && i < 4; i++)
        found.uncertainties[i] = outputs[2 * i + 1];
    yolo_score_classes(scores, head, outputs, request.threshold);
    return found;
}

int forward_find(forward *f, int index, decode_request request, candidate_visitor *visit,
                 void *context)
{
    int count = 0;
    for (const head_port *port = f->is.heads; port < f->is.heads + f->is.head_count; port++) {
        const yolo_settings *s = &port->head.is;
        size_t cells = (size_t)port->head.rows * (size_t)port->head.columns,
               entries = (size_t)yolo_entries(s);
        const float *planes = (const float *)plan_result(f->is.plan, port->outputs) +
                              (size_t)index * (size_t)port->outputs.w;
        for (size_t cell = 0; cell < cells; cell++)
            for (int anchor = 0; anchor < s->anchors; anchor++) {
                const float *slot = planes + (size_t)anchor * entries * cells + cell;
                if (s->kind != HEAD_REGION &&
                    slot[(size_t)yolo_objectness_entry(s) * cells] <= request.threshold)
                    continue;
                count++;
                if (!visit) continue;
                for (size_t i = 0; i < entries; i++) f->entries[i] = slot[i * cells];
                candidate found = decode(f->entries, &port->head, (int)cell, anchor, request);
                visit(context, &found);
            }
    }
    return count;
}
