/* A depthwise sweep, by lines. It reads the source and the weights where they are. */
#include "cpu/sweep.h"

enum { TASK_MIN_FLOATS = 1024 };

typedef struct {
    const op *o;
    const sweep *sweep;
    int lines, task_lines;
    /* Each thread's line, where the sums must go through store_tile. */
    float *sums;
    ptrdiff_t *pixels;
} depthwise_job;

bool sweep_suits_depthwise(const sweep *s)
{
    return s->depthwise && (s->x.taps == 3 || s->x.taps == 5) && s->x.step <= 2 &&
           s->x.tap_step == 1 && s->y.tap_step == 1 && s->x.target_step == 1 &&
           s->y.target_step == 1;
}

static depthwise_line describe_line(const depthwise_job *job, int line, int channel)
{
    const sweep *s = job->sweep;
    const tensor *source = s->source, *weights = &job->o->weights, *bias = &job->o->bias;
    int top = s->y.origin + line % s->y.count * s->y.step, skipped = MAX(-top, 0);
    depthwise_line l = {
        .bias = tensor_exists(*bias) ? cpu_at(bias, 0, channel) : NULL,
        .pitch = (size_t)source->stride,
        .row_pitch = (size_t)source->stride * source->w,
        .weight_pitch = (ptrdiff_t)s->x.weight_step * weights->stride,
        .weight_row_pitch = (ptrdiff_t)s->y.weight_step * weights->h * weights->stride,
        .rows = MIN(s->y.taps, source->h - top) - skipped,
        .taps = s->x.taps,
        .step = s->x.step,
        .origin = s->x.origin,
        .positions = s->x.count,
        .source_width = source->w,
    };
    if (l.rows <= 0) top = skipped = 0;
    size_t row = (size_t)(line / s->y.count) * source->h + (top + skipped);
    size_t weight_row = s->y.first_weight + skipped * s->y.weight_step;
    l.source = cpu_at(source, row * source->w, channel);
    l.weights = cpu_at(weights, weight_row * weights->h + s->x.first_weight, channel);
    return l;
}

static void convolve_channels(const depthwise_job *job, const cpu_kernels *kernels, int line,
                              int first, int count, int thread)
{
    const size_t positions = (size_t)job->sweep->x.count, pixel = line * positions;
    depthwise_line l = describe_line(job, line, first);
    const result_store store = cpu_result_store(job->o, first, count);
    if (store.by_outlet_alone) {
        l.to = store.to;
        l.to.out += pixel * l.to.stride;
        if (l.to.addend) l.to.addend += pixel * l.to.addend_stride;
        kernels->depthwise(&l);
        return;
    }
    float *sums = job->sums + thread * positions * tensor_lanes(*job->sweep->source);
    ptrdiff_t *pixels = job->pixels + thread * positions;
    for (size_t x = 0; x < positions; x++) pixels[x] = (ptrdiff_t)(pixel + x);
    int width = ROUND_UP(count, PACK);
    l.to = (outlet){.out = sums, .stride = (size_t)width, .count = count, .slope = 1};
    kernels->depthwise(&l);
    kernels->store_tile(&store, &(result_tile){sums, pixels, l.positions, width});
}

static void convolve_lines(void *context, size_t task, int thread)
{
    const depthwise_job *job = context;
    const sweep *s = job->sweep;
    /* A last pack that would not fill a vector goes to the narrow kernels. */
    int lanes = tensor_lanes(*s->source);
    int whole = MIN(lanes - lanes % s->kernels->vector_lanes, s->columns);
    int first = (int)task * job->task_lines;
    for (int line = first; line < MIN(first + job->task_lines, job->lines); line++) {
        convolve_channels(job, s->kernels, line, 0, whole, thread);
        if (whole < s->columns)
            convolve_channels(job, s->kernels->narrow, line, whole, s->columns - whole, thread);
    }
}

void sweep_depthwise(cpu_queue *q, const sweep *s, const op *o)
{
    const size_t positions = (size_t)s->x.count, floats = positions * tensor_lanes(*s->source);
    depthwise_job job = {
        .o = o,
        .sweep = s,
        .lines = s->source->n * s->y.count,
        .task_lines = (int)DIVIDE_UP(TASK_MIN_FLOATS, floats),
        .sums = cpu_scratch(q, q->threads * floats, sizeof(float)),
        .pixels = cpu_scratch(q, q->threads * positions, sizeof(ptrdiff_t)),
    };
    cpu_for(q, (size_t)DIVIDE_UP(job.lines, job.task_lines), convolve_lines, &job);
}
