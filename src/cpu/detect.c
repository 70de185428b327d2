/* The detector's ops, but for suppression: a head's outputs, its loss, and its decoded slots. */
#include "cpu/detect_suppress.h"
#include "graph/detect_views.h"

#include <float.h>

typedef struct {
    const op *o;
    yolo_head head;
    int cells;           /* in one image */
    float *rows;         /* one cell's entries, for each thread */
    truth_place *places; /* a row for each image */
} head_job;

/* Threads' rows lie in different cache lines. */
static size_t row_floats(const op *o)
{
    return ROUND_UP((size_t)o->in.c, 16);
}

static float *copy_cell(float *to, const op *o, size_t pixel)
{
    return memcpy(to, cpu_at(&o->in, pixel, 0), (size_t)o->in.c * sizeof *to);
}

static void activate_row(void *context, size_t row, int thread)
{
    (void)thread;
    const head_job *job = context;
    const op *o = job->o;
    for (size_t pixel = row * o->in.w; pixel < (row + 1) * o->in.w; pixel++) {
        float *out = cpu_at(&o->out, pixel, 0);
        memset(out, 0, (size_t)tensor_lanes(o->out) * sizeof *out);
        yolo_activate_cell(&job->head, copy_cell(out, o, pixel));
    }
}

/* Fills the cell's matches, and says whether it is quiet. */
static bool match_cell(yolo_match *matches, const yolo_head *head, int cell, const float *inputs,
                       const labelled_box *truths, const truth_place *places, int count)
{
    const yolo_settings *s = &head->is;
    bool quiet = true;
    for (int a = 0; a < s->anchors; a++, inputs += yolo_entries(s)) {
        box guess =
            yolo_decode_box(head, cell, a, yolo_box_outputs(s, yolo_box_entries(s, inputs)));
        matches[a] = (yolo_match){0};
        for (int t = 0; t < count; t++)
            if (yolo_knows_class(s, &truths[t]))
                yolo_match_truth(&matches[a], guess, truths[t].bounds, t);
        quiet &= head_slot_is_quiet(s, matches[a]);
    }
    for (int t = 0; t < count && quiet; t++) quiet = places[t].cell != cell;
    return quiet;
}

static void train_image(void *context, size_t image, int thread)
{
    const head_job *job = context;
    const op *o = job->o;
    const yolo_head *head = &job->head;
    const yolo_settings *s = &head->is;
    const labelled_box *truths = (const labelled_box *)o->truth.data + image * o->truth.w;
    truth_place *places = job->places + image * o->truth.w;
    int count = 0;
    for (; count < o->truth.w && truths[count].bounds.w != 0; count++)
        places[count] = head_place_truth(head, &truths[count]);
    bool warming_up = head_is_warming_up(s, o->state.data, o->first_image + (int)image);
    float *outputs = job->rows + thread * row_floats(o), factor = head_gradient_factor(s);
    yolo_match matches[HEAD_MAX_SLOTS];

    yolo_tally tally = {0};
    for (int index = 0; index < job->cells; index++) {
        size_t pixel = image * job->cells + index;
        const float *in = cpu_at(&o->in, pixel, 0);
        float *out = cpu_at(&o->out, pixel, 0);
        memset(out, 0, (size_t)tensor_lanes(o->out) * sizeof *out);
        if (match_cell(matches, head, index, in, truths, places, count)) {
            for (int at = yolo_objectness_entry(s); at < o->in.c; at += yolo_entries(s))
                out[at] = factor * head_quiet_delta(s, in[at], &tally);
            continue;
        }
        yolo_activate_cell(head, copy_cell(outputs, o, pixel));
        yolo_cell cell = {index, outputs, out, matches, truths};
        head_start_cell(head, &cell, warming_up, &tally);
        for (int t = 0; t < count; t++)
            if (places[t].cell == index)
                head_assign_truth(head, &cell, &truths[t], places[t], &tally);
        head_finish_cell(head, &cell, &tally);
        for (int i = 0; i < o->in.c; i++) out[i] *= factor;
    }
    ((loss_report *)o->report.data)[image] = head_report(s, tally);
}

static bool all_finite(const float *values, int count)
{
    int finite = 1;
    for (int i = 0; i < count; i++) finite &= fabsf(values[i]) <= FLT_MAX;
    return finite;
}

static void decode_row(void *context, size_t row, int thread)
{
    const head_job *job = context;
    const op *o = job->o;
    const yolo_settings *s = &job->head.is;
    const int image = (int)(row / o->in.h), first = (int)(row % o->in.h) * o->in.w;
    decode_request request = ((const decode_request *)o->other.data)[image];
    uint8_t *states = slot_states(o->report, image);
    float *copy = job->rows + thread * row_floats(o);
    int slot = o->decode.first_slot + first * s->anchors;
    for (int cell = first; cell < first + o->in.w; cell++) {
        const float *inputs = cpu_at(&o->in, (size_t)image * job->cells + cell, 0);
        bool finite = all_finite(inputs, o->in.c);
        for (int a = 0; a < s->anchors; a++, slot++, inputs += yolo_entries(s)) {
            bool found = finite && slot_may_pass(s, inputs, request) &&
                         decode_slot(slot_box(o->out, image, slot), &job->head, cell, a,
                                     memcpy(copy, inputs, yolo_entries(s) * sizeof *copy), request);
            states[slot] = !finite ? SLOT_NOT_FINITE : found ? SLOT_FOUND : SLOT_EMPTY;
        }
    }
}

void cpu_detect(cpu_queue *q, const op *o)
{
    if (o->kind == OP_SUPPRESS) {
        cpu_suppress(q, o);
        return;
    }
    head_job job = {.o = o, .head = op_head(o), .cells = o->in.h * o->in.w};
    job.rows = cpu_scratch(q, q->threads * row_floats(o), sizeof(float));
    job.places = cpu_scratch(q, tensor_pixels(o->truth), sizeof(truth_place));
    thread_task *task = o->kind == OP_YOLO        ? activate_row
                        : o->kind == OP_YOLO_LOSS ? train_image
                                                  : decode_row;
    cpu_for(q, (size_t)o->in.n * (o->kind == OP_YOLO_LOSS ? 1 : o->in.h), task, &job);
}
