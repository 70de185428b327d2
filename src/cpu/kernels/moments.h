/* OP_MOMENTS: one read of the tensor, bound by memory. */
#pragma once

#include "cpu/kernels/slabs.h"

typedef double half_in_double __attribute__((vector_size(sizeof(vec)), may_alias));

/* In double, so that a large mean does not drown the spread. */
KERNEL void moments_of_slab(void *context, size_t slab, int thread)
{
    (void)thread;
    const slab_job *job = context;
    const size_t stride = (size_t)job->o->in.stride;
    for (strip s = strip_first(job, slab); s.count; strip_next(job, &s)) {
        const float *in = strip_in(&s, &job->o->in);
        half_in_double sum[2] = {0}, squares[2] = {0};
        for (int p = 0; p < s.count; p++, in += stride) {
            for (ptrdiff_t half = 0; half < 2; half++) {
                half_in_double x = {0};
                for (int i = 0; i < VEC / 2; i++) x[i] = in[half * (VEC / 2) + i];
                sum[half] += x;
                squares[half] += x * x;
            }
        }
        half_in_double *sums = (half_in_double *)(s.sums + s.channel);
        for (int half = 0; half < 2; half++) {
            sums[half] += sum[half];
            sums[job->lanes / (VEC / 2) + half] += squares[half];
        }
    }
}

KERNEL void observe_pack(void *context, size_t pack, int thread)
{
    (void)thread;
    const slab_job *job = context;
    const op *o = job->o;
    const size_t pitch = (size_t)o->stats.stride;
    const int channel = (int)pack * PACK;
    for (int group = 0; group < job->groups; group++) {
        pack_sums total = slabs_total(job, group, channel);
        float *stats = cpu_at(&o->stats, (size_t)group * STAT_ROWS, channel);
        for (int row = 0; row < STAT_ROWS; row++)
            memset(stats + row * pitch, 0, PACK * sizeof *stats);
        for (int i = 0; i < MIN(PACK, o->in.c - channel); i++)
            norm_observe(stats + i, cpu_at(&o->norm, 0, channel + i), pitch, total.first[i],
                         total.second[i], (double)job->group_pixels);
    }
}

static void moments(cpu_queue *q, const op *o)
{
    slab_job job = slabs_cut(o, &o->in);
    slabs_reserve_sums(q, &job);
    cpu_for(q, slabs_count(&job), moments_of_slab, &job);
    cpu_for(q, (size_t)job.lanes / PACK, observe_pack, &job);
}
