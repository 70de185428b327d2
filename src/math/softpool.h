/* SoftPool: the average of a window, weighted by its own softmax. Everything is relative to the
 * window's maximum, so no input overflows and nothing needs a clamp or an epsilon. */
#pragma once

#include "math/scalar.h"

typedef struct {
    float max;
    float sum;    /* of e^d, where d = x - max */
    float moment; /* the sum of d e^d */
} softpool_window;

/* `max` must already be the window's maximum, and the sums start at 0. */
MATH_FN void softpool_add(softpool_window *w, float x)
{
    float d = x - w->max, e = fast_exp(d);
    w->sum += e;
    w->moment += e == 0.0f ? 0.0f : d * e; /* d may be -inf */
}

/* Adds a finished part of the window, so that large windows can go one axis at a time. */
MATH_FN void softpool_merge(softpool_window *w, softpool_window part)
{
    float d = part.max - w->max, e = fast_exp(d);
    w->sum += e * part.sum;
    w->moment += e == 0.0f ? 0.0f : e * (part.moment + d * part.sum);
}

MATH_FN float softpool_value(softpool_window w)
{
    return w.max + w.moment * fast_reciprocal(w.sum);
}

/* What a window's gradient sends to a cell that is d from the maximum: e^d (base + d * slope). The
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
    float e = fast_exp(d);
    return e == 0.0f ? 0.0f : e * (pull.base + d * pull.slope); /* d may be -inf */
}

/* The share of the output's gradient that goes to the cell x. */
MATH_FN float softpool_slope(softpool_window w, float x, bool exact)
{
    return softpool_pull_at(softpool_pull_of(w, 1.0f, exact), x - w.max);
}
