/* Weights by panels (see weight_layout), so that a product streams them. Inference lays them out
 * once, with OP_CONVERT. Training does so in every op. */
#include "cpu/sweep.h"

#include <string.h>

enum { TASK_CHANNELS = 32 };

typedef struct {
    const sweep *sweep;
    const tensor *weights;
    const float *scales; /* for each filter, or NULL */
    bool transposed;
    float *to;
} layout_job;

static void copy_filters(const layout_job *job, float *to, size_t pitch, const panel *p, size_t row,
                         int rows)
{
    const float *from = cpu_at(job->weights, row, p->target_channel);
    job->sweep->kernels->copy_rows(to, pitch, from, (size_t)job->weights->stride, rows, p->count);
    for (int k = 0; job->scales && k < rows; k++)
        for (int j = 0; j < p->count; j++) to[k * pitch + j] *= job->scales[p->target_channel + j];
}

/* The data gradient sums over a filter's outputs, for each of its inputs. */
static void transpose_filters(const layout_job *job, float *to, size_t pitch, const panel *p,
                              size_t tap, int channel, int rows)
{
    const sweep *s = job->sweep;
    float near[PANEL_MAX_LANES][TASK_CHANNELS]; /* so that both sides cross memory in whole lines */
    const float *from =
        cpu_at(job->weights, tap * s->columns + p->first, p->source_channel + channel);
    s->kernels->copy_rows(near[0], TASK_CHANNELS, from, (size_t)job->weights->stride, p->count,
                          rows);
    for (int k = 0; k < rows; k++)
        for (int j = 0; j < p->count; j++) to[k * pitch + j] = near[j][k];
}

/* A few channels of one tap, in every panel. */
static void lay_out_rows(void *context, size_t task, int thread)
{
    (void)thread;
    const layout_job *job = context;
    const sweep *s = job->sweep;
    const size_t width = (size_t)s->layout.panel, taps = (size_t)s->y.taps * s->x.taps;
    int tap = (int)(task % taps), channel = (int)(task / taps) * TASK_CHANNELS;
    int rows = MIN(TASK_CHANNELS, s->channels - channel);
    size_t y = s->y.first_weight + tap / s->x.taps * s->y.weight_step;
    size_t x = s->x.first_weight + tap % s->x.taps * s->x.weight_step;
    size_t stored_tap = y * job->weights->h + x;
    size_t row = s->layout.by_input ? channel * taps + tap : (size_t)tap * s->channels + channel;
    size_t pitch = s->layout.by_input ? taps * width : width;
    for (int index = 0; index < s->panels; index++) {
        panel p = sweep_panel(s, index);
        float *to = job->to + ((size_t)index * s->depth + row) * width;
        if (job->transposed)
            transpose_filters(job, to, pitch, &p, stored_tap, channel, rows);
        else
            copy_filters(job, to, pitch, &p, stored_tap * s->channels + channel, rows);
        for (int k = 0; k < rows && p.count < s->layout.panel; k++)
            memset(to + k * pitch + p.count, 0, (width - p.count) * sizeof *to);
    }
}

static void lay_out(cpu_queue *q, layout_job job)
{
    const sweep *s = job.sweep;
    size_t tasks = (size_t)s->y.taps * s->x.taps * DIVIDE_UP(s->channels, TASK_CHANNELS);
    cpu_for(q, tasks, lay_out_rows, &job);
}

const float *sweep_weights(cpu_queue *q, const sweep *s, const op *o)
{
    if (o->layout.panel) return o->weights.data;
    float *to = cpu_scratch(q, (size_t)s->panels * s->depth * s->layout.panel, sizeof *to);
    lay_out(q, (layout_job){s, &o->weights, NULL, o->kind != OP_CONV && !s->depthwise, to});
    return to;
}

void cpu_lay_out_weights(cpu_queue *q, const op *o)
{
    const tensor *in = &o->in;
    sweep s = {
        .kernels = q->kernels,
        .y = {.taps = in->n, .weight_step = 1},
        .x = {.taps = in->h, .weight_step = 1},
        .groups = 1,
        .channels = in->w,
        .columns = in->c,
        .depth = (int)tensor_pixels(*in),
    };
    sweep_set_layout(&s, o->layout);
    const float *scales = o->stats.data ? cpu_at(&o->stats, STAT_SCALE, 0) : NULL;
    lay_out(q, (layout_job){&s, in, scales, false, o->out.data});
}
