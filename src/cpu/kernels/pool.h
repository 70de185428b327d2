/* OP_POOL, by output rows and one vec of channels at a time. Windows that overlap much are put
 * together from their columns, which are summarised once for the row, so that the work grows with
 * a window's side and not with its area. SoftPool is bound by arithmetic, the others by memory. */
#pragma once

#include "cpu/kernels/vector.h"
#include "math/softpool.h"

typedef struct {
    int first, end;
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

/* The cells of output `at` that are in an image of this extent. */
KERNEL_INLINE range window_range(window_axis axis, int at, int extent)
{
    int first = at * axis.stride - axis.padding;
    return (range){MAX(first, 0), MIN(first + axis.size, extent)};
}

static bool pools_by_columns(const op *o)
{
    return o->pool.window.x.size >= 2 * o->pool.window.x.stride && o->pool.window.y.size > 2;
}

KERNEL_INLINE float *patch_cell(const tensor *t, const patch *p, int y, int x)
{
    return cpu_at(t, p->image_pixel + (size_t)y * t->w + x, p->channel);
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

KERNEL_INLINE void summarise_max(summary *s, const tensor *in, const patch *p)
{
    vec max = VEC_AT(patch_cell(in, p, p->y.first, p->x.first));
    int_vec cell = (int_vec){0} + (p->y.first * in->w + p->x.first);
    for (int y = p->y.first; y < p->y.end; y++) {
        for (int x = p->x.first + (y == p->y.first); x < p->x.end; x++) {
            vec value = VEC_AT(patch_cell(in, p, y, x));
            int_vec better = exceeds(value, max);
            max = vec_select(better, value, max);
            cell = (better & (y * in->w + x)) | (~better & cell);
        }
    }
    VEC_AT(s->max) = max;
    *(int_vec *)s->cell = cell;
}

KERNEL_INLINE void summarise(summary *s, pool_kind kind, const tensor *in, const patch *p)
{
    if (kind == POOL_MAX || kind == POOL_SOFT) summarise_max(s, in, p);
    if (kind == POOL_MAX) return;
    VEC_AT(s->sum) = VEC_AT(s->moment) = (vec){0};
    for (int y = p->y.first; y < p->y.end; y++) {
        for (int x = p->x.first; x < p->x.end; x++) {
            const float *values = patch_cell(in, p, y, x);
            if (kind != POOL_SOFT) {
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
        p.x = (range){x, x + 1};
        summarise(&columns[x], kind, in, &p);
    }
}

KERNEL_INLINE void merge_max(summary *s, const summary *columns, range x)
{
    vec max = VEC_AT(columns[x.first].max);
    int_vec cell = *(const int_vec *)columns[x.first].cell;
    for (const summary *c = columns + x.first + 1; c < columns + x.end; c++) {
        vec value = VEC_AT(c->max);
        int_vec its_cell = *(const int_vec *)c->cell;
        int_vec better = exceeds(value, max) | (~exceeds(max, value) & (its_cell < cell));
        max = vec_select(better, value, max);
        cell = (better & its_cell) | (~better & cell);
    }
    VEC_AT(s->max) = max;
    *(int_vec *)s->cell = cell;
}

KERNEL_INLINE void merge_columns(summary *s, pool_kind kind, const summary *columns, range x)
{
    if (kind == POOL_MAX || kind == POOL_SOFT) merge_max(s, columns, x);
    if (kind == POOL_MAX) return;
    VEC_AT(s->sum) = VEC_AT(s->moment) = (vec){0};
    for (const summary *c = columns + x.first; c < columns + x.end; c++) {
        if (kind != POOL_SOFT) {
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
    return settings->scale / (float)((p->y.end - p->y.first) * (p->x.end - p->x.first));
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

KERNEL_INLINE void pool_row_as(const op *o, pool_kind kind, size_t row, summary *columns)
{
    const tensor *in = &o->in;
    const window *shape = &o->pool.window;
    const int lanes = tensor_lanes(*in);
    const size_t first = row * o->out.w;
    patch p = {.image_pixel = row / o->out.h * in->h * in->w,
               .y = window_range(shape->y, (int)(row % o->out.h), in->h)};
    summary s;
    if (columns) {
        for (p.channel = 0; p.channel < lanes; p.channel += VEC) {
            summarise_columns(columns, kind, in, p);
            for (int x = 0; x < o->out.w; x++) {
                p.x = window_range(shape->x, x, in->w);
                merge_columns(&s, kind, columns, p.x);
                store_window(o, kind, first + x, &p, &s);
            }
        }
        return;
    }
    for (int x = 0; x < o->out.w; x++) {
        p.x = window_range(shape->x, x, in->w);
        for (p.channel = 0; p.channel < lanes; p.channel += VEC) {
            summarise(&s, kind, in, &p);
            store_window(o, kind, first + x, &p, &s);
        }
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
