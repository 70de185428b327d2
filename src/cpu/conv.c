/* OP_CONV and OP_CONV_DATA_GRAD, as sweeps (see sweep.h). The weights are first packed by panels,
 * so that a product streams them. Each result is one sum in one order, however the work is cut. */
#include "cpu/sweep.h"

#include <string.h>

enum {
    BLOCK_SHORT = 192, /* positions */
    BLOCK_LONG = 1024,
    TASKS_PER_THREAD = 8,
    PACK_ROWS = 32,
    TILE_ROWS = 2 * PRODUCT_ROWS,
};

typedef struct {
    const op *o;
    sweep s;
    float *packed; /* [panel][depth][its width] */
} conv_job;

static float *packed_panel(const conv_job *job, int index)
{
    return job->packed + (size_t)index * job->s.depth * job->s.panel_width;
}

/* The data gradient sums over a filter's outputs, for each of its inputs. */
static void pack_transposed(const conv_job *job, float *to, const panel *p, size_t tap, int channel,
                            int rows)
{
    const sweep *s = &job->s;
    for (int j = 0; j < p->count; j++) {
        const float *from =
            cpu_at(&job->o->weights, tap * s->columns + p->first + j, p->source_channel + channel);
        for (int k = 0; k < rows; k++) to[k * p->width + j] = from[k];
    }
}

/* Packs a few channels of one tap into every panel. */
static void pack_weights(void *context, size_t task, int thread)
{
    (void)thread;
    const conv_job *job = context;
    const sweep *s = &job->s;
    const tensor *weights = &job->o->weights;
    int runs = DIVIDE_UP(s->channels, PACK_ROWS), tap = (int)task / runs;
    int channel = (int)task % runs * PACK_ROWS, rows = MIN(PACK_ROWS, s->channels - channel);
    size_t y = s->y.first_weight + tap / s->x.taps * s->y.weight_step;
    size_t x = s->x.first_weight + tap % s->x.taps * s->x.weight_step;
    size_t stored_tap = y * weights->h + x;
    for (int index = 0; index < s->panels; index++) {
        panel p = sweep_panel(s, index);
        float *to = packed_panel(job, index) + ((size_t)tap * s->channels + channel) * p.width;
        if (job->o->kind == OP_CONV || s->depthwise)
            sweep_pack_panel(s, to, &p, weights, stored_tap * s->channels + channel, rows);
        else
            pack_transposed(job, to, &p, stored_tap, channel, rows);
    }
}

static void convolve_panel(const conv_job *job, const sweep_block *block, int index)
{
    const sweep *s = &job->s;
    panel p = sweep_panel(s, index);
    _Alignas(64) float sums[TILE_ROWS * PANEL_MAX_LANES], bias[PANEL_MAX_LANES] = {0};
    if (tensor_exists(job->o->bias)) sweep_pack_panel(s, bias, &p, &job->o->bias, 0, 1);
    product work = {
        .sums = sums,
        .start = bias,
        .a = block->source + (p.source_channel - block->first_channel),
        .b = s->depth ? packed_panel(job, index) : NULL,
        .step_offsets = s->tap_offsets,
        .depth = s->depth,
        .width = p.width,
        .by_lane = s->depthwise,
    };
    result_tile tile = {
        .sums = sums, .width = p.width, .first = p.target_channel, .count = p.count};
    for (int first = 0; first < block->positions; first += TILE_ROWS) {
        work.rows = tile.rows = MIN(TILE_ROWS, block->positions - first);
        work.row_offsets = block->position_offsets + first;
        tile.pixels = block->target_pixels + first;
        s->kernels->multiply(&work);
        s->kernels->store_tile(job->o, &tile);
    }
}

static void convolve(void *context, size_t task, int thread)
{
    const conv_job *job = context;
    const sweep *s = &job->s;
    int split = (int)(task % s->splits), first = split * s->task_panels;
    sweep_block block = sweep_load_block(s, (int)(task / s->splits), split, thread);
    for (int index = first; index < MIN(first + s->task_panels, s->panels); index++)
        convolve_panel(job, &block, index);
}

/* Small maps have too few blocks for the threads, so they share out the panels as well. Short
 * blocks are the last resort, because every block reads all the weights. */
static void cut_for_threads(sweep *s, cpu_queue *q)
{
    size_t positions = (size_t)s->source->n * s->y.count * s->x.count;
    size_t tasks = (size_t)q->threads * TASKS_PER_THREAD;
    size_t one_each = DIVIDE_UP(positions * s->panels, (size_t)q->threads);
    size_t block = MAX(positions / tasks, MIN(one_each, BLOCK_SHORT));
    block = MIN(MAX(block, PRODUCT_ROWS), BLOCK_LONG);
    int splits = (int)DIVIDE_UP(tasks, DIVIDE_UP(positions, block));
    sweep_cut(s, q, (int)block, DIVIDE_UP(s->panels, splits));
}

static void run_sweep(cpu_queue *q, const op *o, const tensor *source, sweep_axis y, sweep_axis x)
{
    conv_job job = {.o = o, .s = {.source = source, .target = &o->out, .y = y, .x = x}};
    sweep *s = &job.s;
    sweep_set_channels(s, q, o->conv.groups);

    cut_for_threads(s, q);
    job.packed = cpu_scratch(q, (size_t)s->panels * s->depth * s->panel_width, sizeof(float));
    cpu_for(q, (size_t)y.taps * x.taps * DIVIDE_UP(s->channels, PACK_ROWS), pack_weights, &job);
    cpu_for(q, (size_t)s->blocks * s->splits, convolve, &job);
}

void cpu_conv(cpu_queue *q, const op *o)
{
    run_sweep(q, o, &o->in, sweep_forward_axis(o->conv.window.y, o->out.h),
              sweep_forward_axis(o->conv.window.x, o->out.w));
    if (!tensor_exists(o->stats)) return;
    op moments = {.kind = OP_MOMENTS, .in = o->out, .stats = o->stats, .norm = o->norm};
    q->kernels->moments(q, &moments);
}

/* The inputs phase, phase + stride, ... are all read by the same taps, which are evenly spaced. So
 * their gradient is a convolution of stride 1 over the output's, with those taps reversed. */
static sweep_axis backward_axis(window_axis axis, int inputs, int phase)
{
    sweep_axis result = {
        .count = DIVIDE_UP(inputs - phase, axis.stride),
        .step = 1,
        .first_target = phase,
        .target_step = axis.stride,
    };
    for (int tap = axis.size - 1; tap >= 0; tap--) {
        int distance = phase + axis.padding - tap * axis.dilation;
        if (distance % axis.stride) continue;
        if (result.taps == 0) {
            result.first_weight = tap;
            result.origin = distance / axis.stride;
        } else if (result.taps == 1) {
            result.weight_step = tap - result.first_weight;
            result.tap_step = distance / axis.stride - result.origin;
        }
        result.taps++;
    }
    return result;
}

void cpu_conv_data_grad(cpu_queue *q, const op *o)
{
    const window *w = &o->conv.window;
    for (int y = 0; y < MIN(w->y.stride, o->out.h); y++)
        for (int x = 0; x < MIN(w->x.stride, o->out.w); x++)
            run_sweep(q, o, &o->grad, backward_axis(w->y, o->out.h, y),
                      backward_axis(w->x, o->out.w, x));
}
