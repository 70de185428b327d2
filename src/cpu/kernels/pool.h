/* OP_POOL, by output rows and one vec of channels at a time. Windows that overlap much are put
 * together from their columns, which are summarised once for the row, so that the work grows with
 * a window's side and not with its area. SoftPool is bound by arithmetic, the others by memory. */
#pragma once

#include "cpu/kernels/vector.h"
#include "math/softpool.h"

typedef struct {
    int first, count;
} range;

/* A rectangle of one image, from one channel on. */
typedef struct {
    size_t image_pixel;
    range y, x;
    int channel;
} patch;

/* What pooling needs to know of a patch. Each kind fills its own fields. */
typedef struct {
    float max[VEC], sum[VEC], moment[VEC];
    int32_t cell[VEC]; /* of the maximum, in its image */
} summary;

typedef struct {
    const op *o;
    summary *columns; /* [thread][width]; NULL if windows are read whole */
} pool_job;

KERNEL_INLINE range range_within(int first, int count, int extent)
{
    return (range){MAX(first, 0), MIN(first + count, extent) - MAX(first, 0)};
}

KERNEL_INLINE bool range_has(range r, int at)
{
    return (unsigned)(at - r.first) < (unsigned)r.count;
}

/* The cells of output `at` that are in an image of this extent. */
KERNEL_INLINE range window_range(window_axis axis, int at, int extent)
{
    return range_within(at * axis.stride - axis.padding, axis.size, extent);
}

KERNEL_INLINE bool is_quad(const patch *p)
{
    return p->y.count == 2 && p->x.count == 2;
}

/* Most windows are 2 x 2. Told so, the compiler leaves out the loops over their cells. */
KERNEL_INLINE patch as_quad(patch p)
{
    p.y.count = p.x.count = 2;
    return p;
}

static bool pools_by_columns(const op *o)
{
    return o->pool.window.x.size >= 2 * o->pool.window.x.stride && o->pool.window.y.size > 2;
}

/* `y` and `x` count from the patch's corner. */
KERNEL_INLINE int patch_cell(const tensor *t, const patch *p, int y, int x)
{
    return (p->y.first + y) * t->w + p->x.first + x;
}

KERNEL_INLINE float *patch_at(const tensor *t, const patch *p, int y, int x)
{
    float *corner = cpu_at(t, p->image_pixel + patch_cell(t, p, 0, 0), p->channel);
    return corner + ((size_t)y * t->w + x) * t->stride;
}

KERNEL_INLINE softpool_window summary_lane(const summary *s, int i)
{
    return (softpool_window){s->max[i], s->sum[i], s->moment[i]};
}

/* NaN counts as the greatest. */
KERNEL_INLINE int_vec exceeds(vec x, vec max)
{
    return ~(x <= max) & (max == max); /* NOLINT(misc-redundant-expression) */
}

KERNEL_INLINE void summarise_max(summary *s, pool_kind kind, const tensor *in, const patch *p)
{
    vec max = VEC_AT(patch_at(in, p, 0, 0));
    int_vec cell = (int_vec){0} + patch_cell(in, p, 0, 0);
    for (int y = 0; y < p->y.count; y++) {
        for (int x = y == 0; x < p->x.count; x++) {
            vec value = VEC_AT(patch_at(in, p, y, x));
            int_vec better = value > max;
            if (kind == POOL_MAX) better = exceeds(value, max);
            max = vec_select(better, value, max);
            cell = (better & patch_cell(in, p, y, x)) | (~better & cell);
        }
    }
    VEC_AT(s->max) = max;
    if (kind == POOL_MAX) *(int_vec *)s->cell = cell;
}

KERNEL_INLINE void summarise(summary *s, pool_kind kind, const tensor *in, const patch *p)
{
    if (kind != POOL_SUM) summarise_max(s, kind, in, p);
    if (kind == POOL_MAX) return;
    VEC_AT(s->sum) = VEC_AT(s->moment) = (vec){0};
    for (int y = 0; y < p->y.count; y++) {
        for (int x = 0; x < p->x.count; x++) {
            const float *values = patch_at(in, p, y, x);
            if (kind == POOL_SUM) {
                VEC_AT(s->sum) += VEC_AT(values);
                continue;
            }
            VECTOR_LOOP
            for (int i = 0; i < VEC; i++) {
                softpool_window w = summary_lane(s, i);
                softpool_add(&w, values[i]);
                s->sum[i] = w.sum;
                s->moment[i] = w.moment;
            }
        }
    }
}

KERNEL_INLINE void summarise_columns(summary *columns, pool_kind kind, const tensor *in, patch p)
{
    for (int x = 0; x < in->w; x++) {
        p.x = (range){x, 1};
        summarise(&columns[x], kind, in, &p);
    }
}

KERNEL_INLINE void merge_max(summary *s, pool_kind kind, const summary *columns, int count)
{
    vec max = VEC_AT(columns->max);
    int_vec cell = *(const int_vec *)columns->cell;
    for (const summary *c = columns + 1; c < columns + count; c++) {
        vec value = VEC_AT(c->max);
        int_vec its_cell = *(const int_vec *)c->cell, better = value > max;
        if (kind == POOL_MAX)
            better = exceeds(value, max) | (~exceeds(max, value) & (its_cell < cell));
        max = vec_select(better, value, max);
        cell = (better & its_cell) | (~better & cell);
    }
    VEC_AT(s->max) = max;
    if (kind == POOL_MAX) *(int_vec *)s->cell = cell;
}

KERNEL_INLINE void merge_columns(summary *s, pool_kind kind, const summary *columns, int count)
{
    if (kind != POOL_SUM) merge_max(s, kind, columns, count);
    if (kind == POOL_MAX) return;
    VEC_AT(s->sum) = VEC_AT(s->moment) = (vec){0};
    for (const summary *c = columns; c < columns + count; c++) {
        if (kind == POOL_SUM) {
            VEC_AT(s->sum) += VEC_AT(c->sum);
            continue;
        }
        VECTOR_LOOP
        for (int i = 0; i < VEC; i++) {
            softpool_window w = summary_lane(s, i);
            softpool_merge(&w, summary_lane(c, i));
            s->sum[i] = w.sum;
            s->moment[i] = w.moment;
        }
    }
}

KERNEL_INLINE float window_gain(const pool_settings *settings, const patch *p)
{
    if (settings->kind != POOL_AVERAGE) return settings->scale;
    return settings->scale / (float)(p->y.count * p->x.count);
}

KERNEL_INLINE void store_window(const op *o, pool_kind kind, size_t pixel, const patch *p,
                                summary *s)
{
    if (kind == POOL_SOFT) {
        VECTOR_LOOP
        for (int i = 0; i < VEC; i++) s->sum[i] = softpool_value(summary_lane(s, i));
    }
    vec values = VEC_AT(kind == POOL_MAX ? s->max : s->sum) * window_gain(&o->pool, p);
    if (tensor_exists(o->addend)) values += VEC_AT(cpu_at(&o->addend, pixel, p->channel));
    VEC_AT(cpu_at(&o->out, pixel, p->channel)) = values;
}

KERNEL_INLINE void pool_window(const op *o, pool_kind kind, size_t pixel, patch p)
{
    for (p.channel = 0; p.channel < tensor_lanes(o->in); p.channel += VEC) {
        summary s;
        summarise(&s, kind, &o->in, &p);
        store_window(o, kind, pixel, &p, &s);
    }
}

/* `first` is the pixel of `out` at which the row starts. */
KERNEL_INLINE void pool_row_by_columns(const op *o, pool_kind kind, size_t first, patch p,
                                       summary *columns)
{
    for (p.channel = 0; p.channel < tensor_lanes(o->in); p.channel += VEC) {
        summarise_columns(columns, kind, &o->in, p);
        for (int x = 0; x < o->out.w; x++) {
            p.x = window_range(o->pool.window.x, x, o->in.w);
            summary s;
            merge_columns(&s, kind, columns + p.x.first, p.x.count);
            store_window(o, kind, first + x, &p, &s);
        }
    }
}

/* `kind` is a constant, and POOL_SUM stands for POOL_AVERAGE too. */
KERNEL_INLINE void pool_row_as(const op *o, pool_kind kind, size_t row, summary *columns)
{
    const size_t first = row * o->out.w;
    patch p = {.image_pixel = row / o->out.h * o->in.h * o->in.w,
               .y = window_range(o->pool.window.y, (int)(row % o->out.h), o->in.h)};
    if (columns) {
        pool_row_by_columns(o, kind, first, p, columns);
        return;
    }
    for (int x = 0; x < o->out.w; x++) {
        p.x = window_range(o->pool.window.x, x, o->in.w);
        if (is_quad(&p))
            pool_window(o, kind, first + x, as_quad(p));
        else
            pool_window(o, kind, first + x, p);
    }
}

KERNEL void pool_row(void *context, size_t row, int thread)
{
    const pool_job *job = context;
    const op o = *job->o;
    summary *columns = job->columns ? job->columns + (size_t)thread * o.in.w : NULL;
    switch (o.pool.kind) {
    case POOL_MAX: pool_row_as(&o, POOL_MAX, row, columns); break;
    case POOL_SOFT: pool_row_as(&o, POOL_SOFT, row, columns); break;
    default: pool_row_as(&o, POOL_SUM, row, columns);
    }
}

static void pool(cpu_queue *q, const op *o)
{
    pool_job job = {.o = o};
    if (pools_by_columns(o))
        job.columns = cpu_scratch(q, (size_t)q->threads * o->in.w, sizeof(summary));
    cpu_for(q, (size_t)o->out.n * o->out.h, pool_row, &job);
}
