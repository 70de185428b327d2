/* One cfg section without parameters, run forward and backward on given values, on the test's
 * device and in its precision. */
#pragma once

#include "network.h"

enum { SECTION_INPUTS = 3 };

/* In Darknet's order. One that is absent is all zero. */
typedef struct {
    int n, c, h, w;
    float *values;
} planar;

typedef struct {
    planar output;
    planar gradients[SECTION_INPUTS]; /* absent where none arrives */
} section_result;

/* The inputs are layers 0, 1 and 2, and the first is also the previous layer. The third stays in
 * fp32, as positions do. Without an `output_gradient` there is no backward pass. */
section_result section_run(const char *text, const planar inputs[SECTION_INPUTS],
                           planar output_gradient);

planar planar_zeros(int n, int c, int h, int w);

static inline floats planar_floats(planar p)
{
    return (floats){p.values, (size_t)p.n * p.c * p.h * p.w};
}

static inline float *planar_at(planar p, int n, int c, int y, int x)
{
    return &p.values[(((size_t)n * p.c + c) * p.h + y) * p.w + x];
}
