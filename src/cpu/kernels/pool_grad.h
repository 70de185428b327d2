/* OP_POOL_GRAD. A task owns a band of one image's rows. It goes through the windows that reach the
 * band, in order, and adds what they send to its own cells. Windows that overlap much send to their
 * columns first, as in pool.h. */
#pragma once

#include "cpu/kernels/copy.h"
#include "cpu/kernels/pool.h"

/* The gradient sent to a patch. A cell gets `level`; in SoftPool, e^d (level + tilt d), where d is
 * its value less the patch's maximum. */
typedef struct {
    float level[VEC], tilt[VEC];
} pull;

typedef struct {
    const op *o;
    int band_rows, bands;
    summary *columns; /* [thread][width]; NULL if windows are read whole */
    pull *pulls;      /* the same */
} pool_grad_job;

/* Adds what a window sends to a part of it. */
KERNEL_INLINE void add_pull(pull *to, const op *o, pool_kind kind, const summary *whole,
                            const summary *part, vec gradient)
{
    if (kind != POOL_SOFT) {
        VEC_AT(to->level) += gradient;
        return;
    }
    float weight[VEC], exact[VEC];
    VECTOR_LOOP
    for (int i = 0; i < VEC; i++) {
        weight[i] = softpool_slope(summary_lane(whole, i), part->max[i], false);
        exact[i] = softpool_slope(summary_lane(whole, i), part->max[i], true);
    }
    VEC_AT(to->level) += gradient * (o->pool.paper_gradient ? VEC_AT(weight) : VEC_AT(exact));
    if (!o->pool.paper_gradient) VEC_AT(to->tilt) += gradient * VEC_AT(weight);
}

KERNEL_INLINE void pull_cell(const op *o, pool_kind kind, const patch *p, int y, int x,
                             const summary *s, const pull *sent)
{
    float *out = patch_at(&o->out, p, y, x);
    if (kind == POOL_SUM) {
        VEC_AT(out) += VEC_AT(sent->level);
    } else if (kind == POOL_MAX) {
        int_vec is_maximum = *(const int_vec *)s->cell == patch_cell(&o->out, p, y, x);
        VEC_AT(out) += vec_keep(is_maximum, VEC_AT(sent->level));
    } else {
        const float *values = patch_at(&o->in, p, y, x);
        VECTOR_LOOP
        for (int i = 0; i < VEC; i++) {
            float d = values[i] - s->max[i], e = fast_exp(d);
            float share = e * (sent->level[i] + sent->tilt[i] * d);
            out[i] += e == 0.0f ? 0.0f : share; /* d may be -inf */
        }
    }
}

KERNEL_INLINE void spread_pull(const op *o, pool_kind kind, const patch *p, range band,
                               const summary *s, const pull *sent)
{
    for (int y = 0; y < p->y.count; y++)
        if (range_has(band, p->y.first + y))
            for (int x = 0; x < p->x.count; x++) pull_cell(o, kind, p, y, x, s, sent);
}

KERNEL_INLINE void send_to_maxima(const tensor *out, const patch *p, range band, const summary *s,
                                  vec gradient)
{
    range cells = {band.first * out->w, band.count * out->w};
    for (int i = 0; i < VEC; i++)
        if (range_has(cells, s->cell[i]))
            *cpu_at(out, p->image_pixel + s->cell[i], p->channel + i) += gradient[i];
}

KERNEL_INLINE vec window_gradient(const op *o, size_t pixel, const patch *p)
{
    return VEC_AT(cpu_at(&o->grad, pixel, p->channel)) * window_gain(&o->pool, p);
}

KERNEL_INLINE void send_window(const op *o, pool_kind kind, size_t pixel, patch p, range band)
{
    for (p.channel = 0; p.channel < tensor_lanes(o->out); p.channel += VEC) {
        summary s;
        pull sent = {0};
        if (kind != POOL_SUM) summarise(&s, kind, &o->in, &p);
        add_pull(&sent, o, kind, &s, &s, window_gradient(o, pixel, &p));
        spread_pull(o, kind, &p, band, &s, &sent);
    }
}

/* `first` is the pixel of `grad` at which the row of windows starts. */
KERNEL_INLINE void send_row_whole(const op *o, pool_kind kind, size_t first, patch p, range band)
{
    for (int x = 0; x < o->grad.w; x++) {
        p.x = window_range(o->pool.window.x, x, o->out.w);
        if (is_quad(&p))
            send_window(o, kind, first + x, as_quad(p), band);
        else
            send_window(o, kind, first + x, p, band);
    }
}

KERNEL_INLINE void send_row_by_columns(const op *o, pool_kind kind, size_t first, patch p,
                                       range band, summary *columns, pull *pulls)
{
    for (p.channel = 0; p.channel < tensor_lanes(o->out); p.channel += VEC) {
        if (kind != POOL_SUM) summarise_columns(columns, kind, &o->in, p);
        if (kind != POOL_MAX) memset(pulls, 0, (size_t)o->out.w * sizeof *pulls);
        for (int x = 0; x < o->grad.w; x++) {
            p.x = window_range(o->pool.window.x, x, o->out.w);
            vec gradient = window_gradient(o, first + x, &p);
            summary s;
            if (kind != POOL_SUM) merge_columns(&s, kind, columns + p.x.first, p.x.count);
            if (kind == POOL_MAX)
                send_to_maxima(&o->out, &p, band, &s, gradient);
            else
                for (int c = p.x.first; c < p.x.first + p.x.count; c++)
                    add_pull(&pulls[c], o, kind, &s, &columns[c], gradient);
        }
        for (int c = 0; kind != POOL_MAX && c < o->out.w; c++) {
            p.x = (range){c, 1};
            spread_pull(o, kind, &p, band, &columns[c], &pulls[c]);
        }
    }
}

KERNEL_INLINE void start_from_addend(const op *o, size_t first, size_t pixels)
{
    const size_t lanes = (size_t)tensor_lanes(o->out), stride = (size_t)o->out.stride;
    float *out = cpu_at(&o->out, first, 0);
    if (o->addend.data == o->out.data) return;
    if (tensor_exists(o->addend))
        copy_rows(out, stride, cpu_at(&o->addend, first, 0), (size_t)o->addend.stride, (int)pixels,
                  (int)lanes);
    else if (stride == lanes)
        memset(out, 0, pixels * lanes * sizeof *out);
    else
        for (size_t p = 0; p < pixels; p++) memset(out + p * stride, 0, lanes * sizeof *out);
}

KERNEL_INLINE void send_band_as(const pool_grad_job *job, pool_kind kind, size_t task, int thread)
{
    const op o = *job->o;
    const window_axis axis = o.pool.window.y;
    const size_t image = task / job->bands, width = (size_t)o.out.w;
    /* Bands start where windows do, so that windows which do not overlap are visited once. */
    int top = (int)(task % job->bands) * job->band_rows - axis.padding;
    range band = range_within(top, job->band_rows, o.out.h);
    if (band.count <= 0) return;

    patch p = {.image_pixel = image * o.out.h * width};
    start_from_addend(&o, p.image_pixel + band.first * width, band.count * width);
    for (int y = MAX(band.first + axis.padding - axis.size, 0) / axis.stride; y < o.grad.h; y++) {
        p.y = window_range(axis, y, o.out.h);
        if (p.y.first >= band.first + band.count) break;
        if (p.y.first + p.y.count <= band.first) continue;
        size_t first = (image * o.grad.h + y) * o.grad.w;
        if (job->columns)
            send_row_by_columns(&o, kind, first, p, band, job->columns + thread * width,
                                job->pulls + thread * width);
        else
            send_row_whole(&o, kind, first, p, band);
    }
}

KERNEL void send_band(void *context, size_t task, int thread)
{
    const pool_grad_job *job = context;
    switch (job->o->pool.kind) {
    case POOL_MAX: send_band_as(job, POOL_MAX, task, thread); break;
    case POOL_SOFT: send_band_as(job, POOL_SOFT, task, thread); break;
    default: send_band_as(job, POOL_SUM, task, thread);
    }
}

static void pool_grad(cpu_queue *q, const op *o)
{
    const window_axis axis = o->pool.window.y;
    /* Windows across two bands are worked out twice, so bands are tall beside the overlap. */
    int rows = MAX(8 * (axis.size - axis.stride), 1);
    pool_grad_job job = {.o = o, .band_rows = ROUND_UP(rows, axis.stride)};
    job.bands = DIVIDE_UP(o->out.h + axis.padding, job.band_rows);
    if (pools_by_columns(o)) {
        job.columns = cpu_scratch(q, (size_t)q->threads * o->out.w, sizeof(summary));
        job.pulls = cpu_scratch(q, (size_t)q->threads * o->out.w, sizeof(pull));
    }
    cpu_for(q, (size_t)o->out.n * job.bands, send_band, &job);
}
