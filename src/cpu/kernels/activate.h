/* OP_ACTIVATE and its gradient. A strip is gathered into a dense run, which the activation's own
 * loop then replaces. Mish and its like are bound by arithmetic, and the others by memory. */
#pragma once

#include "cpu/kernels/activation.h"
#include "cpu/kernels/slabs.h"

/* The activation's argument. */
KERNEL_INLINE void load_arguments(vec *run, const op *o, const strip *s)
{
    vec scale = (vec){0} + 1.0f, shift = {0};
    if (tensor_exists(o->stats)) {
        scale = strip_stat(s, &o->stats, STAT_SCALE);
        shift = strip_stat(s, &o->stats, STAT_SHIFT);
    } else if (tensor_exists(o->bias)) {
        shift = VEC_AT(cpu_at(&o->bias, 0, s->channel));
    }
    const float *in = strip_in(s, &o->in);
    const size_t stride = (size_t)o->in.stride;
    for (int p = 0; p < s->count; p++) run[p] = VEC_AT(in + p * stride) * scale + shift;
}

/* out = run + [addend]. */
KERNEL_INLINE void store_strip(const tensor *out, const tensor *addend, const strip *s,
                               const vec *run)
{
    float *to = strip_in(s, out);
    const size_t stride = (size_t)out->stride;
    const int_vec real = vec_first(out->c - s->channel);
    if (addend && tensor_exists(*addend)) {
        const float *from = strip_in(s, addend);
        const size_t from_stride = (size_t)addend->stride;
        for (int p = 0; p < s->count; p++)
            VEC_AT(to + p * stride) = vec_keep(real, run[p] + VEC_AT(from + p * from_stride));
    } else {
        for (int p = 0; p < s->count; p++) VEC_AT(to + p * stride) = vec_keep(real, run[p]);
    }
}

KERNEL void activate_slab(void *context, size_t slab, int thread)
{
    (void)thread;
    const slab_job *job = context;
    const op *o = job->o;
    _Alignas(64) vec run[STRIP_MAX];
    for (strip s = strip_first(job, slab); s.count; strip_next(job, &s)) {
        load_arguments(run, o, &s);
        replace_by_values[o->activation]((float *)run, s.count * VEC);
        store_strip(&o->out, &o->addend, &s, run);
    }
}

static void activate(cpu_queue *q, const op *o)
{
    slab_job job = slabs_cut(o, &o->in);
    cpu_for(q, slabs_count(&job), activate_slab, &job);
}

typedef struct {
    slab_job slabs;
    float *terms; /* [group][TERM_ROWS][lanes] */
} activate_grad_job;

/* With statistics there are two passes. The first leaves the gradient at the activation's argument
 * in `out` for the second, unless `out` holds the addend or the passes are two ops. */
static bool keeps_gradient(const op *o)
{
    return tensor_exists(o->out) && o->out.data != o->addend.data && !tensor_exists(o->terms);
}

/* The gradient at the activation's argument. */
KERNEL_INLINE void load_gradient(vec *run, const op *o, const strip *s)
{
    const float *grad = strip_in(s, &o->grad);
    const size_t stride = (size_t)o->grad.stride;
    if (o->activation == ACTIVATION_LINEAR) {
        for (int p = 0; p < s->count; p++) run[p] = VEC_AT(grad + p * stride);
        return;
    }
    load_arguments(run, o, s);
    replace_by_slopes[o->activation]((float *)run, s->count * VEC);
    for (int p = 0; p < s->count; p++) run[p] *= VEC_AT(grad + p * stride);
}

KERNEL void sum_gradient_slab(void *context, size_t slab, int thread)
{
    (void)thread;
    const slab_job *job = &((activate_grad_job *)context)->slabs;
    const op *o = job->o;
    _Alignas(64) vec run[STRIP_MAX];
    for (strip s = strip_first(job, slab); s.count; strip_next(job, &s)) {
        load_gradient(run, o, &s);
        vec sum = {0}, centred_sum = {0};
        if (tensor_exists(o->stats)) {
            const float *in = strip_in(&s, &o->in);
            const vec mean = strip_stat(&s, &o->stats, STAT_MEAN);
            for (int p = 0; p < s.count; p++, in += o->in.stride) {
                sum += run[p];
                centred_sum += run[p] * (VEC_AT(in) - mean);
            }
            if (keeps_gradient(o)) store_strip(&o->out, NULL, &s, run);
        } else {
            for (int p = 0; p < s.count; p++) sum += run[p];
            if (tensor_exists(o->out)) store_strip(&o->out, &o->addend, &s, run);
        }
        for (int i = 0; i < VEC; i++) {
            s.sums[s.channel + i] += sum[i];
            s.sums[job->lanes + s.channel + i] += centred_sum[i];
        }
    }
}

KERNEL void differentiate_pack(void *context, size_t pack, int thread)
{
    (void)thread;
    const activate_grad_job *job = context;
    const op *o = job->slabs.o;
    const size_t lanes = (size_t)job->slabs.lanes;
    const int first = (int)pack * PACK;
    for (int group = 0; group < job->slabs.groups; group++) {
        pack_sums total = slabs_total(&job->slabs, group, first);
        float *terms = job->terms + TERM_ROWS * lanes * group;
        for (int c = first; c < first + PACK; c++)
            terms[TERM_SLOPE * lanes + c] = terms[TERM_OFFSET * lanes + c] = 0;
        for (int c = first; c < MIN(first + PACK, o->grad.c); c++) {
            float sum = (float)total.first[c - first];
            if (tensor_exists(o->param_grad)) *cpu_at(&o->param_grad, NORM_BIAS, c) += sum;
            if (!tensor_exists(o->stats)) continue;
            norm_backward backward = norm_differentiate(
                cpu_at(&o->stats, (size_t)group * STAT_ROWS, c), (size_t)o->stats.stride, sum,
                (float)total.second[c - first], (float)job->slabs.group_pixels);
            terms[TERM_SLOPE * lanes + c] = backward.slope;
            terms[TERM_OFFSET * lanes + c] = backward.offset;
            if (tensor_exists(o->param_grad))
                *cpu_at(&o->param_grad, NORM_SCALE, c) += backward.scale_gradient;
        }
    }
}

KERNEL void correct_gradient_slab(void *context, size_t slab, int thread)
{
    (void)thread;
    const activate_grad_job *job = context;
    const op *o = job->slabs.o;
    const size_t lanes = (size_t)job->slabs.lanes, stride = (size_t)o->in.stride;
    _Alignas(64) vec run[STRIP_MAX];
    for (strip s = strip_first(&job->slabs, slab); s.count; strip_next(&job->slabs, &s)) {
        const float *gradient = (float *)run;
        size_t pitch = VEC;
        if (keeps_gradient(o)) {
            gradient = strip_in(&s, &o->out);
            pitch = (size_t)o->out.stride;
        } else {
            load_gradient(run, o, &s);
        }
        const float *in = strip_in(&s, &o->in);
        const float *terms = job->terms + TERM_ROWS * lanes * s.group + s.channel;
        const vec slope = VEC_AT(terms + TERM_SLOPE * lanes);
        const vec offset = VEC_AT(terms + TERM_OFFSET * lanes);
        const vec scale = strip_stat(&s, &o->stats, STAT_SCALE);
        for (int p = 0; p < s.count; p++)
            run[p] =
                scale * VEC_AT(gradient + p * pitch) + (slope * VEC_AT(in + p * stride) + offset);
        store_strip(&o->out, &o->addend, &s, run);
    }
}

/* Also OP_NORM_SUMS. */
static void activate_grad(cpu_queue *q, const op *o)
{
    activate_grad_job job = {.slabs = slabs_cut(o, &o->grad)};
    size_t slabs = slabs_count(&job.slabs), lanes = (size_t)job.slabs.lanes;
    job.terms = tensor_exists(o->terms)
                    ? o->terms.data
                    : cpu_scratch(q, TERM_ROWS * lanes * job.slabs.groups, sizeof(float));
    if (o->kind == OP_NORM_SUMS || !tensor_exists(o->terms)) {
        slabs_reserve_sums(q, &job.slabs);
        cpu_for(q, slabs, sum_gradient_slab, &job);
        cpu_for(q, lanes / PACK, differentiate_pack, &job);
    }
    if (tensor_exists(o->stats) && tensor_exists(o->out))
        cpu_for(q, slabs, correct_gradient_slab, &job);
}
