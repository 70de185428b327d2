/* OP_SAMPLE. A task makes a few rows of one image. Each stage of a run of pixels is a loop of its
 * own, so that all but the loads and the final stores vectorise along the row. */
#pragma once

#include "cpu/kernels/vector.h"
#include "math/augment.h"

enum { SAMPLE_RUN = 128, SAMPLE_TASK_ROWS = 4 };

typedef struct {
    float r[SAMPLE_RUN], g[SAMPLE_RUN], b[SAMPLE_RUN];
} colour_run;

/* A pixel and the next are one load. In the last column the pair starts a pixel early. */
KERNEL_INLINE void fetch_pairs(uint64_t *restrict pairs, const sample_tile *tile, int row,
                               const int *lefts, int count)
{
    const uint32_t *pixels = (const uint32_t *)tile->pixels + (size_t)row * tile->width;
    if (tile->width == 1)
        for (int i = 0; i < count; i++) pairs[i] = (uint64_t)pixels[0] << 32;
    else
        for (int i = 0; i < count; i++) memcpy(&pairs[i], pixels + lefts[i], sizeof *pairs);
}

KERNEL_INLINE void blend_run(colour_run *restrict to, const sample_tile *restrict tile, int x,
                             int y, int count)
{
    sample_taps down = sample_locate(tile->y, tile->height, y);
    int lefts[SAMPLE_RUN];
    uint64_t upper[SAMPLE_RUN], lower[SAMPLE_RUN];
    for (int i = 0; i < count; i++) lefts[i] = sample_locate(tile->x, tile->width, x + i).after - 1;
    fetch_pairs(upper, tile, down.before, lefts, count);
    fetch_pairs(lower, tile, down.after, lefts, count);
    for (int i = 0; i < count; i++) {
        sample_taps across = sample_locate(tile->x, tile->width, x + i);
        across.fraction += (float)(across.before - lefts[i]);
        sample_corners around = {(uint32_t)upper[i], (uint32_t)(upper[i] >> 32), (uint32_t)lower[i],
                                 (uint32_t)(lower[i] >> 32)};
        rgb colour = sample_blend(tile, around, across, down);
        to->r[i] = colour.r;
        to->g[i] = colour.g;
        to->b[i] = colour.b;
    }
}

KERNEL_INLINE void recolour_run(colour_run *run, colour_change change, int count)
{
    for (int i = 0; i < count; i++) {
        rgb colour = colour_apply((rgb){run->r[i], run->g[i], run->b[i]}, change);
        run->r[i] = colour.r;
        run->g[i] = colour.g;
        run->b[i] = colour.b;
    }
}

/* `stride` may be a constant. */
KERNEL_INLINE void interleave_run(float *to, int stride, bool grey, const colour_run *run,
                                  int count)
{
    static const float zeros[SAMPLE_RUN];
    const float *lanes[NARROW_PACK] = {run->r, grey ? zeros : run->g, grey ? zeros : run->b, zeros};
    __asm__("" : "+r"(lanes[3])); /* GCC would not vectorise with a constant among the stores */
    VECTOR_LOOP
    for (int i = 0; i < count; i++, to += stride) {
        EACH (lane, NARROW_PACK) to[lane] = lanes[lane][i];
        if (stride != NARROW_PACK) memset(to + NARROW_PACK, 0, NARROW_PACK * sizeof *to);
    }
}

KERNEL void sample_row(const tensor *out, const sample *s, size_t n, int y)
{
    size_t first_pixel = (n * (size_t)out->h + (size_t)y) * (size_t)out->w;
    for (int x = 0; x < out->w;) {
        bool right = x >= s->cut_x;
        sample_tile tile = s->tiles[right + 2 * (y >= s->cut_y)];
        int count = MIN(SAMPLE_RUN, (right ? out->w : MIN(out->w, s->cut_x)) - x);
        colour_run run;
        blend_run(&run, &tile, x, y, count);
        if (colour_is_changed(tile.colour)) recolour_run(&run, tile.colour, count);
        float *to = cpu_at(out, first_pixel + (size_t)x, 0);
        if (out->stride == NARROW_PACK)
            interleave_run(to, NARROW_PACK, out->c == 1, &run, count);
        else
            interleave_run(to, out->stride, out->c == 1, &run, count);
        x += count;
    }
}

static size_t sample_tasks_per_image(const op *o)
{
    return (size_t)DIVIDE_UP(o->out.h, SAMPLE_TASK_ROWS);
}

static void sample_rows(void *context, size_t item, int thread)
{
    (void)thread;
    const op *o = context;
    size_t n = item / sample_tasks_per_image(o);
    int top = (int)(item % sample_tasks_per_image(o)) * SAMPLE_TASK_ROWS;
    for (int y = top; y < MIN(o->out.h, top + SAMPLE_TASK_ROWS); y++)
        sample_row(&o->out, (const sample *)o->table.data + n, n, y);
}

static void make_samples(cpu_queue *q, const op *o)
{
    cpu_for(q, (size_t)o->out.n * sample_tasks_per_image(o), sample_rows, (void *)o);
}
