/* Correlation and its gradients. A task is one row of the output. Each query lists the cells of its
 * window that are in the map, and then takes dot products with them or adds them up, several at a
 * time. Every multiplication needs a load, so the limit is the second-level cache, which holds the
 * cells that neighbouring queries share. */
#pragma once

#include "cpu/kernels/activation.h"

enum { CELLS_AT_ONCE = 4, SUMS_AT_ONCE = 4 };

typedef struct {
    const float *channels;
    int i, j;
} window_cell;

typedef struct {
    const op *op;
    int sets, area;     /* cells in a window */
    window_cell *cells; /* `area` for each thread */
    float *numbers;     /* the same */
    correlation_window *windows;
} correlation_job;

typedef struct {
    int image, y, x;
    size_t pixel;
} query;

/* `row` counts through all the images of `map`. */
KERNEL_INLINE query query_at(const tensor *map, size_t row, int x)
{
    return (query){(int)(row / map->h), (int)(row % map->h), x, row * map->w + x};
}

KERNEL_INLINE correlation_window window_of(const op *o, query q, int set, int level)
{
    static const float still[2] = {0};
    const float *uv = tensor_exists(o->coords) ? cpu_at(&o->coords, q.pixel, 2 * set) : still;
    return correlation_place(&o->correlation, level, q.x, q.y, uv[0], uv[1]);
}

KERNEL int list_cells(window_cell *cells, const op *o, int image, int level, correlation_window w)
{
    const tensor *map = &o->pyramid[level];
    const int side = correlation_cells(&o->correlation), step = o->correlation.step;
    int count = 0;
    for (int j = 0, y = w.y; j < side; j++, y += step) {
        if (y < 0 || y >= map->h) continue;
        size_t row = ((size_t)image * map->h + y) * map->w;
        for (int i = 0, x = w.x; i < side; i++, x += step)
            if (x >= 0 && x < map->w) cells[count++] = (window_cell){cpu_at(map, row + x, 0), i, j};
    }
    return count;
}

KERNEL_INLINE float lanes_total(wide body, vec tail)
{
    typedef float quad __attribute__((vector_size(16), aligned(4), may_alias));
    for (int v = 0; v < VECTOR_LANES / VEC; v++) tail += ((const vec *)&body)[v];
    quad sum = {0};
    for (int v = 0; v < VEC / 4; v++) sum += ((const quad *)&tail)[v];
    return (sum[0] + sum[2]) + (sum[1] + sum[3]);
}

/* Returns the window's dot products, row by row and not yet scaled. */
KERNEL const float *score_window(const correlation_job *job, int thread, query q, int level,
                                 correlation_window w)
{
    const op *o = job->op;
    window_cell *cells = job->cells + (size_t)thread * job->area;
    float *scores = job->numbers + (size_t)thread * job->area;
    const float *own = cpu_at(&o->in, q.pixel, 0);
    const int lanes = tensor_lanes(o->in), side = correlation_cells(&o->correlation);
    const int count = list_cells(cells, o, q.image, level, w);
    if (count < job->area) memset(scores, 0, (size_t)job->area * sizeof *scores);
    for (int first = 0; first < count; first += CELLS_AT_ONCE) {
        window_cell some[CELLS_AT_ONCE];
        wide sums[CELLS_AT_ONCE] = {0};
        UNROLLED
        for (int k = 0; k < CELLS_AT_ONCE; k++) some[k] = cells[MIN(first + k, count - 1)];
        int c = 0;
        for (; c + VECTOR_LANES <= lanes; c += VECTOR_LANES) {
            UNROLLED
            for (int k = 0; k < CELLS_AT_ONCE; k++)
                sums[k] += WIDE_AT(own + c) * WIDE_AT(some[k].channels + c);
        }
        UNROLLED
        for (int k = 0; k < CELLS_AT_ONCE; k++) {
            vec tail = {0};
            if (c < lanes) tail = VEC_AT(own + c) * VEC_AT(some[k].channels + c);
            scores[some[k].j * side + some[k].i] = lanes_total(sums[k], tail);
        }
    }
    return scores;
}

KERNEL_INLINE correlation_corners scores_around(const float *scores, int side, int i, int j)
{
    const float *at = scores + (size_t)j * (side + 1) + i;
    return (correlation_corners){at[0], at[1], at[side + 1], at[side + 2]};
}

KERNEL void store_scores(float *out, const correlation_settings *s, const float *scores,
                         correlation_window w)
{
    const int side = correlation_side(s);
    for (int j = 0; j < side; j++)
        for (int i = 0; i < side; i++)
            out[correlation_channel(s, i, j)] =
                s->lookup ? correlation_blend(correlation_shares(w, s->scale),
                                              scores_around(scores, side, i, j))
                          : s->scale * scores[j * side + i];
}

KERNEL void correlate_row(void *context, size_t row, int thread)
{
    const correlation_job *job = context;
    const op *o = job->op;
    const correlation_settings *s = &o->correlation;
    const int lanes = tensor_lanes(o->out);
    for (int x = 0; x < o->out.w; x++) {
        query q = query_at(&o->out, row, x);
        float *out = cpu_at(&o->out, q.pixel, 0);
        for (int set = 0; set < job->sets; set++) {
            for (int level = 0; level < s->levels; level++) {
                correlation_window w = window_of(o, q, set, level);
                store_scores(out + correlation_first_channel(s, set, level), s,
                             score_window(job, thread, q, level, w), w);
            }
        }
        replace_by_values[o->activation](out, lanes);
        for (int c = o->out.c; c < lanes; c++) out[c] = 0.0f;
    }
}

/* The gradients are summed in `out` itself. */
KERNEL float *start_gradient(const op *o, size_t pixel)
{
    static const float zeros[VEC] = {0};
    float *out = cpu_at(&o->out, pixel, 0);
    const float *addend = tensor_exists(o->addend) ? cpu_at(&o->addend, pixel, 0) : NULL;
    for (int c = 0; c < tensor_lanes(o->out); c += VEC)
        VEC_AT(out + c) = VEC_AT(addend ? addend + c : zeros);
    return out;
}

KERNEL_INLINE const float *outputs_gradient(const op *o, size_t pixel, int set, int level)
{
    return cpu_at(&o->grad, pixel, correlation_first_channel(&o->correlation, set, level));
}

KERNEL_INLINE float output_gradient(const correlation_settings *s, const float *grad, int i, int j)
{
    const int side = correlation_side(s);
    return i >= 0 && j >= 0 && i < side && j < side ? grad[correlation_channel(s, i, j)] : 0.0f;
}

/* The gradient of a cell's dot product. */
KERNEL_INLINE float cell_gradient(const correlation_settings *s, const float *grad,
                                  correlation_window w, int i, int j)
{
    float own = output_gradient(s, grad, i, j);
    if (!s->lookup) return s->scale * own;
    correlation_corners before = {own, output_gradient(s, grad, i - 1, j),
                                  output_gradient(s, grad, i, j - 1),
                                  output_gradient(s, grad, i - 1, j - 1)};
    return correlation_blend(correlation_shares(w, s->scale), before);
}

KERNEL void add_cells(float *out, int lanes, const window_cell *cells, const float *weights,
                      int count)
{
    int c = 0;
    for (; c + SUMS_AT_ONCE * VECTOR_LANES <= lanes; c += SUMS_AT_ONCE * VECTOR_LANES) {
        wide sums[SUMS_AT_ONCE] = {0};
        for (int k = 0; k < count; k++) {
            UNROLLED
            for (ptrdiff_t v = 0; v < SUMS_AT_ONCE; v++)
                sums[v] += weights[k] * WIDE_AT(cells[k].channels + c + v * VECTOR_LANES);
        }
        UNROLLED
        for (ptrdiff_t v = 0; v < SUMS_AT_ONCE; v++) WIDE_AT(out + c + v * VECTOR_LANES) += sums[v];
    }
    for (; c < lanes; c += VEC) {
        vec sum = {0};
        for (int k = 0; k < count; k++) sum += weights[k] * VEC_AT(cells[k].channels + c);
        VEC_AT(out + c) += sum;
    }
}

/* A gradient that is not finite would leave NaN there. */
KERNEL_INLINE void clear_spare_lanes(const op *o, size_t pixel)
{
    for (int c = o->out.c; c < tensor_lanes(o->out); c++) *cpu_at(&o->out, pixel, c) = 0.0f;
}

KERNEL void first_gradient_row(void *context, size_t row, int thread)
{
    const correlation_job *job = context;
    const op *o = job->op;
    window_cell *cells = job->cells + (size_t)thread * job->area;
    float *weights = job->numbers + (size_t)thread * job->area;
    for (int x = 0; x < o->out.w; x++) {
        query q = query_at(&o->out, row, x);
        float *out = start_gradient(o, q.pixel);
        for (int set = 0; set < job->sets; set++) {
            for (int level = 0; level < o->correlation.levels; level++) {
                correlation_window w = window_of(o, q, set, level);
                const float *grad = outputs_gradient(o, q.pixel, set, level);
                int count = list_cells(cells, o, q.image, level, w);
                for (int k = 0; k < count; k++)
                    weights[k] = cell_gradient(&o->correlation, grad, w, cells[k].i, cells[k].j);
                add_cells(out, tensor_lanes(o->out), cells, weights, count);
            }
        }
        clear_spare_lanes(o, q.pixel);
    }
}

KERNEL void coords_gradient_row(void *context, size_t row, int thread)
{
    const correlation_job *job = context;
    const op *o = job->op;
    const correlation_settings *s = &o->correlation;
    const int side = correlation_side(s);
    for (int x = 0; x < o->out.w; x++) {
        query q = query_at(&o->out, row, x);
        float *out = start_gradient(o, q.pixel);
        for (int set = 0; set < job->sets; set++, out += 2) {
            for (int level = 0; level < s->levels; level++) {
                correlation_window w = window_of(o, q, set, level);
                const float *scores = score_window(job, thread, q, level, w);
                const float *grad = outputs_gradient(o, q.pixel, set, level);
                float across = 0.0f, down = 0.0f;
                for (int i = 0; i < side; i++) {
                    for (int j = 0; j < side; j++, grad++) {
                        correlation_corners around = scores_around(scores, side, i, j);
                        across += *grad * correlation_slope_across(w, around);
                        down += *grad * correlation_slope_down(w, around);
                    }
                }
                out[0] += correlation_slope_scale(s, level) * across;
                out[1] += correlation_slope_scale(s, level) * down;
            }
        }
    }
}

KERNEL void place_windows_row(void *context, size_t row, int thread)
{
    (void)thread;
    const correlation_job *job = context;
    const op *o = job->op;
    for (int x = 0; x < o->in.w; x++) {
        query q = query_at(&o->in, row, x);
        for (int set = 0; set < job->sets; set++)
            job->windows[q.pixel * job->sets + set] = window_of(o, q, set, o->correlation.level);
    }
}

/* Adds row j of one window to the row of cells that starts at pixel `cells`. */
KERNEL void add_window_row(const op *o, size_t cells, size_t pixel, int set, correlation_window w,
                           int j)
{
    const correlation_settings *s = &o->correlation;
    const float *own = cpu_at(&o->in, pixel, 0), *grad = outputs_gradient(o, pixel, set, s->level);
    const int lanes = tensor_lanes(o->out);
    for (int i = 0, x = w.x; i < correlation_cells(s); i++, x += s->step) {
        if (x < 0 || x >= o->out.w) continue;
        float weight = cell_gradient(s, grad, w, i, j), *out = cpu_at(&o->out, cells + x, 0);
        int c = 0;
        for (; c + VECTOR_LANES <= lanes; c += VECTOR_LANES)
            WIDE_AT(out + c) += weight * WIDE_AT(own + c);
        if (c < lanes) VEC_AT(out + c) += weight * VEC_AT(own + c);
    }
}

/* The row visits, in order, the windows that cross it. */
KERNEL void second_gradient_row(void *context, size_t row, int thread)
{
    (void)thread;
    const correlation_job *job = context;
    const op *o = job->op;
    const int step = o->correlation.step, height = correlation_cells(&o->correlation) * step;
    const query first = query_at(&o->out, row, 0);
    const size_t windows = (size_t)o->in.h * o->in.w * job->sets;
    for (int x = 0; x < o->out.w; x++) start_gradient(o, first.pixel + x);
    for (size_t k = first.image * windows; k < (first.image + 1) * windows; k++) {
        int below = first.y - job->windows[k].y;
        if (below >= 0 && below < height && below % step == 0)
            add_window_row(o, first.pixel, k / job->sets, (int)(k % job->sets), job->windows[k],
                           below / step);
    }
    for (int x = 0; x < o->out.w; x++) clear_spare_lanes(o, first.pixel + x);
}

static void correlate(cpu_queue *q, const op *o)
{
    const size_t rows = (size_t)o->out.n * o->out.h;
    const int side = correlation_cells(&o->correlation);
    correlation_job job = {o, .sets = op_coordinate_sets(o), .area = side * side};
    if (o->kind == OP_CORRELATE_SECOND_GRAD) {
        job.windows = cpu_scratch(q, tensor_pixels(o->in) * job.sets, sizeof *job.windows);
        cpu_for(q, (size_t)o->in.n * o->in.h, place_windows_row, &job);
        cpu_for(q, rows, second_gradient_row, &job);
        return;
    }
    job.cells = cpu_scratch(q, (size_t)q->threads * job.area, sizeof *job.cells);
    job.numbers = cpu_scratch(q, (size_t)q->threads * job.area, sizeof *job.numbers);
    cpu_for(q, rows,
            o->kind == OP_CORRELATE              ? correlate_row
            : o->kind == OP_CORRELATE_FIRST_GRAD ? first_gradient_row
                                                 : coords_gradient_row,
            &job);
}
