/* SoftPool: the average of a window, weighted by its own softmax. Everything is relative to the
 * window's maximum, so no input overflows and nothing needs a clamp or an epsilon. */
#pragma once

#include "math/scalar.h"

typedef struct {
    float max;
    float sum;    /* of e^d, where d = x - max */
    float moment; /* the sum of d e^d */
} softpool_window;

/* x - max, kept finite so that it can be multiplied by its exponential, which is 0 long before. */
MATH_FN float softpool_distance(float x, float max)
{
    const float least = -200.0f;
    float d = x - max;
#if __CUDA_ARCH__ >= 800
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(d) : "f"(least));
    return d;
#else
    return d < least ? least : d;
#endif
}

/* `max` must already be the window's maximum, and the sums start at 0. */
MATH_FN void softpool_add(softpool_window *w, float x)
{
    float d = softpool_distance(x, w->max), e = fast_exp(d);
    w->sum += e;
    w->moment += d * e;
}

/* Adds a finished part of the window, so that large windows can go one axis at a time. */
MATH_FN void softpool_merge(softpool_window *w, softpool_window part)
{
    float d = softpool_distance(part.max, w->max), e = fast_exp(d);
    w->sum += e * part.sum;
    w->moment += e * (part.moment + d * part.sum);
}

MATH_FN float softpool_value(softpool_window w)
{
    return w.max + w.moment * fast_reciprocal(w.sum);
}

/* What a window's gradient sends to a cell at the softpool_distance d: e^d (base + d * slope). The
 * paper's rule treats the weights as constants; the exact one is the derivative. */
typedef struct {
    float base, slope;
} softpool_pull;

MATH_FN softpool_pull softpool_pull_of(softpool_window w, float gradient, bool exact)
{
    float inverse = fast_reciprocal(w.sum), share = gradient * inverse;
    softpool_pull pull = {exact ? share * (1.0f - w.moment * inverse) : share,
                          exact ? share : 0.0f};
    return pull;
}

MATH_FN float softpool_pull_at(softpool_pull pull, float d)
{
    return fast_exp(d) * (pull.base + d * pull.slope);
}

/* The share of the output's gradient that goes to the cell x. */
MATH_FN float softpool_slope(softpool_window w, float x, bool exact)
{
    return softpool_pull_at(softpool_pull_of(w, 1.0f, exact), softpool_distance(x, w.max));
}
