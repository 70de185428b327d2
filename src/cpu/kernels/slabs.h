/* How the ops with per-channel values go through a tensor. Each group of images is cut into slabs,
 * which are the tasks, by shape alone. A slab is walked in strips: one vec of channels for a few
 * dozen pixels, so that the channels' values stay in registers and the pixels in the cache. A
 * slab keeps its sums in double. */
#pragma once

#include "cpu/kernels/vector.h"

enum { STRIP_MIN = 32, STRIP_MAX = 128, STRIP_FLOATS = 2048, SLAB_FLOATS = 8192, SLABS_MAX = 256 };

typedef struct {
    const op *o;
    int lanes, groups, slabs_per_group, strip_pixels;
    size_t group_pixels, slab_pixels;
    double *sums; /* [slab][2][lanes], if the op takes any */
} slab_job;

typedef struct {
    size_t pixel, slab_end;
    int count, channel, group;
    double *sums; /* the two rows of its slab */
} strip;

static slab_job slabs_cut(const op *o, const tensor *t)
{
    slab_job job = {.o = o, .lanes = tensor_lanes(*t), .groups = MAX(o->stats.n, 1)};
    job.group_pixels = tensor_pixels(*t) / (size_t)job.groups;
    job.strip_pixels = MIN(MAX(STRIP_FLOATS / job.lanes, STRIP_MIN), STRIP_MAX);
    size_t pixels = MAX(DIVIDE_UP(job.group_pixels, SLABS_MAX), (size_t)SLAB_FLOATS / job.lanes);
    job.slab_pixels = ROUND_UP(pixels, (size_t)job.strip_pixels);
    job.slabs_per_group = (int)DIVIDE_UP(job.group_pixels, job.slab_pixels);
    return job;
}

static size_t slabs_count(const slab_job *job)
{
    return (size_t)job->groups * (size_t)job->slabs_per_group;
}

static void slabs_reserve_sums(cpu_queue *q, slab_job *job)
{
    job->sums = cpu_scratch(q, slabs_count(job) * 2 * (size_t)job->lanes, sizeof(double));
}

/* Clears the slab's sums. */
KERNEL_INLINE strip strip_first(const slab_job *job, size_t slab)
{
    strip s = {.group = (int)(slab / (size_t)job->slabs_per_group)};
    size_t group_start = s.group * job->group_pixels;
    s.pixel = group_start + slab % (size_t)job->slabs_per_group * job->slab_pixels;
    s.slab_end = MIN(s.pixel + job->slab_pixels, group_start + job->group_pixels);
    s.count = (int)MIN((size_t)job->strip_pixels, s.slab_end - s.pixel);
    if (job->sums) {
        s.sums = job->sums + slab * 2 * (size_t)job->lanes;
        memset(s.sums, 0, 2 * (size_t)job->lanes * sizeof(double));
    }
    return s;
}

/* The count is 0 after the last. */
KERNEL_INLINE void strip_next(const slab_job *job, strip *s)
{
    s->channel += VEC;
    if (s->channel < job->lanes) return;
    s->channel = 0;
    s->pixel += (size_t)s->count;
    s->count = (int)MIN((size_t)job->strip_pixels, s->slab_end - s->pixel);
}

KERNEL_INLINE float *strip_in(const strip *s, const tensor *t)
{
    return cpu_at(t, s->pixel, s->channel);
}

KERNEL_INLINE vec strip_stat(const strip *s, const tensor *stats, int row)
{
    return VEC_AT(cpu_at(stats, (size_t)s->group * STAT_ROWS + row, s->channel));
}

typedef struct {
    double first[PACK], second[PACK];
} pack_sums;

KERNEL pack_sums slabs_total(const slab_job *job, int group, int channel)
{
    pack_sums total = {0};
    size_t lanes = (size_t)job->lanes;
    const double *sums = job->sums + (size_t)group * job->slabs_per_group * 2 * lanes + channel;
    for (int slab = 0; slab < job->slabs_per_group; slab++, sums += 2 * lanes) {
        for (int i = 0; i < PACK; i++) {
            total.first[i] += sums[i];
            total.second[i] += sums[lanes + i];
        }
    }
    return total;
}
