/* A line of a depthwise convolution, for one vector of channels and a run of positions at a time.
 * Each value that is loaded serves every tap of its row. Small maps are bound by the loads, and
 * large ones by memory. */
#pragma once

#include "cpu/kernels/store.h"

enum { DEPTHWISE_RUN = 5, DEPTHWISE_MAX_TAPS = 5 };

/* All constants. */
typedef struct {
    int taps, step;
    bool at_edge; /* some of the run's cells or positions are not in the image */
} run_shape;

KERNEL_INLINE int run_span(run_shape run)
{
    return (DEPTHWISE_RUN - 1) * run.step + run.taps;
}

KERNEL_INLINE void add_row_of_taps(wide sums[DEPTHWISE_RUN], const depthwise_line *l, run_shape run,
                                   const float *row, int left, const float *weights)
{
    wide factors[DEPTHWISE_MAX_TAPS];
    EACH (t, run.taps) factors[t] = WIDE_AT(weights + t * l->weight_pitch);
    EACH (cell, run_span(run)) {
        if (run.at_edge && (unsigned)(left + cell) >= (unsigned)l->source_width) continue;
        const wide value = wide_load_once(row + (left + cell) * l->pitch);
        EACH (i, DEPTHWISE_RUN) {
            const int t = cell - i * run.step;
            if (t >= 0 && t < run.taps) sums[i] += factors[t] * value;
        }
    }
}

KERNEL_INLINE void depthwise_run(const depthwise_line *l, run_shape run, int x, int left)
{
    for (int c = 0; c < ROUND_UP(l->to.count, PACK); c += VECTOR_LANES) {
        wide sums[DEPTHWISE_RUN];
        EACH (i, DEPTHWISE_RUN) sums[i] = l->bias ? WIDE_AT(l->bias + c) : (wide){0};
        for (int r = 0; r < l->rows; r++)
            add_row_of_taps(sums, l, run, l->source + r * l->row_pitch + c, left,
                            l->weights + r * l->weight_row_pitch + c);
        EACH (i, DEPTHWISE_RUN) {
            if (run.at_edge && x + i >= l->positions) break;
            outlet_finish(&l->to, (size_t)x + i, c, sums[i], true);
        }
    }
}

KERNEL_INLINE void depthwise_runs(const depthwise_line *line, int taps, int step)
{
    const depthwise_line l = *line;
    const run_shape inner = {taps, step, false};
    for (int x = 0, left = l.origin; x < l.positions;
         x += DEPTHWISE_RUN, left += DEPTHWISE_RUN * step) {
        if (left >= 0 && left + run_span(inner) <= l.source_width &&
            x + DEPTHWISE_RUN <= l.positions)
            depthwise_run(&l, inner, x, left);
        else
            depthwise_run(&l, (run_shape){taps, step, true}, x, left);
    }
}

KERNEL void depthwise(const depthwise_line *l)
{
    if (l->taps == 3 && l->step == 1)
        depthwise_runs(l, 3, 1);
    else if (l->taps == 3)
        depthwise_runs(l, 3, 2);
    else if (l->step == 1)
        depthwise_runs(l, 5, 1);
    else
        depthwise_runs(l, 5, 2);
}
