/* One update of one parameter. */
#pragma once

#include "math/scalar.h"

typedef struct {
    float batch; /* gradients arrive summed over this many images */
    float momentum;
    float beta1, beta2, epsilon; /* Adam's */
    bool averages;               /* keeps a moving average of the values */
} optimizer;

/* What changes from step to step. It lives on the device, so that a step can be replayed. */
typedef struct {
    uint64_t random_key;
    uint64_t seen; /* images, before this step */
    int step;      /* from 1 */
    float rate;
    float excess;                             /* gradients are divided by 1 + this; see OP_CLIP */
    float beta1_correction, beta2_correction; /* 1 / (1 - beta^step) */
    float average_keeps;                      /* this share of itself */
    bool adopts_average;                      /* as the values */
} step_state;

/* A run of parameters that are updated alike. `first` and `count` are multiples of 8. */
enum { UPDATE_RUN_MAX = 4096 };
typedef struct {
    uint64_t first;
    int count;
    float rate; /* multiplies the step's */
    float decay;
    float limit; /* on the magnitude of the result */
    bool adam;
    bool decoupled;   /* AdamW: the decay bypasses the moments */
    int first_step;   /* before which the gradient is dropped */
    int first_update; /* before which the gradients pile up, and the values stay */
    int layer;        /* for the report of OP_UPDATE */
} update_run;

/* Returns the new value. Only Adam touches `square`. A gradient that is not finite is dropped. */
MATH_FN float optimizer_step(const optimizer *o, const step_state *state, const update_run *run,
                             float value, float gradient, float *velocity, float *square)
{
    bool counts = isfinite(gradient) && state->step >= run->first_step;
    float decay = run->decay * value;
    float sum = counts ? gradient * (1.0f / (1.0f + state->excess)) : 0.0f;
    if (state->step <= run->first_update) {
        *velocity += sum;
        if (state->step < run->first_update) return value;
        sum = *velocity;
        *velocity = 0.0f;
    }
    sum += run->decoupled ? 0.0f : decay * o->batch;
    float direction;
    if (run->adam) {
        *velocity = o->beta1 * *velocity + (1.0f - o->beta1) * sum;
        *square = o->beta2 * *square + (1.0f - o->beta2) * sum * sum;
        direction = *velocity * state->beta1_correction /
                    (sqrtf(*square * state->beta2_correction) + o->epsilon);
    } else {
        *velocity = o->momentum * *velocity + sum;
        direction = *velocity * (1.0f / o->batch);
    }
    if (run->decoupled) direction += decay;
    return clamp(value - state->rate * run->rate * direction, -run->limit, run->limit);
}

/* Follows a value's move from `before` to `after`, and returns the value to keep. The average is
 * held as its `lag`, average - value: that loses no small moves to rounding, and memory that is
 * zero means an average that starts now. */
MATH_FN float optimizer_average(const step_state *state, float before, float after, float *lag)
{
    float behind = state->average_keeps * (*lag + (before - after));
    *lag = state->adopts_average ? 0.0f : behind;
    return state->adopts_average ? after + behind : after;
}
