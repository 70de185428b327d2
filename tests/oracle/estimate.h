/* A double-precision value, with how far a correct fp32 computation of it may stray. */
#pragma once

#include <math.h>

typedef struct {
    double value, slack;
} estimate;

/* Relative to the operands' magnitudes. One step allows four fp32 roundings. A long sum or an
 * approximate exponential allows 32; tensor cores, which truncate as they add, need about 20. */
#define STEP_ERROR 0x1p-22
#define LONG_ERROR 0x1p-19

static inline estimate exactly(double value)
{
    return (estimate){value, 0};
}

static inline estimate plus(estimate a, estimate b)
{
    return (estimate){a.value + b.value,
                      a.slack + b.slack + STEP_ERROR * (fabs(a.value) + fabs(b.value))};
}

static inline estimate minus(estimate a, estimate b)
{
    return plus(a, (estimate){-b.value, b.slack});
}

static inline estimate times(estimate a, estimate b)
{
    double value = a.value * b.value;
    return (estimate){value, a.slack * fabs(b.value) + b.slack * (fabs(a.value) + a.slack) +
                                 STEP_ERROR * fabs(value)};
}

static inline estimate scaled(estimate a, double factor)
{
    return times(a, exactly(factor));
}

/* `b` must be positive. */
static inline estimate over(estimate a, estimate b)
{
    double least = fmax(b.value - b.slack, 1e-300);
    return times(a, (estimate){1 / b.value, 1 / least - 1 / b.value + STEP_ERROR / b.value});
}

static inline estimate root(estimate a)
{
    double value = sqrt(a.value);
    return (estimate){value, value - sqrt(fmax(a.value - a.slack, 0)) + STEP_ERROR * value};
}

static inline estimate exponential(estimate a)
{
    double value = exp(a.value);
    return (estimate){value, value * (a.slack + STEP_ERROR * (2 + fabs(a.value)))};
}

static inline void accumulate(estimate *sum, estimate term)
{
    sum->value += term.value;
    sum->slack += term.slack + LONG_ERROR * fabs(term.value);
}
