/* OP_UPDATE: a task for each run, bound by memory. */
#pragma once

#include "cpu/kernels/vector.h"

#include <float.h>

KERNEL_INLINE void update_values(const op *o, update_run run, bool adam)
{
    const optimizer settings = o->update;
    const step_state state = *(const step_state *)o->state.data;
    float *values = (float *)o->out.data + run.first;
    float *gradients = (float *)o->grad.data + run.first;
    float *velocities = (float *)o->other.data + run.first;
    float *squares = velocities + (adam ? (size_t)o->other.h * o->other.w * o->other.stride : 0);
    run.adam = adam; /* now a constant */
    VECTOR_LOOP
    for (int i = 0; i < (run.count & -PACK); i++) {
        values[i] = optimizer_step(&settings, &state, &run, values[i], gradients[i], &velocities[i],
                                   &squares[i]);
        gradients[i] = 0.0f;
    }
}

KERNEL_INLINE void average_values(const op *o, update_run run, const float *before)
{
    const step_state state = *(const step_state *)o->state.data;
    float *values = (float *)o->out.data + run.first;
    float *lags = (float *)o->other.data + run.first +
                  (size_t)(o->other.n - 1) * o->other.h * o->other.w * o->other.stride;
    VECTOR_LOOP
    for (int i = 0; i < (run.count & -PACK); i++)
        values[i] = optimizer_average(&state, before[i], values[i], &lags[i]);
}

KERNEL_INLINE bool gradients_are_finite(const op *o, update_run run)
{
    const float *gradients = (const float *)o->grad.data + run.first;
    int finite = 1;
    for (int i = 0; i < (run.count & -PACK); i++) finite &= fabsf(gradients[i]) <= FLT_MAX;
    return finite;
}

KERNEL void update_one_run(void *context, size_t index, int thread)
{
    (void)thread;
    const op *o = context;
    update_run run = ((const update_run *)o->table.data)[index];
    if (tensor_exists(o->report))
        ((int *)o->report.data)[index] = gradients_are_finite(o, run) ? -1 : run.layer;
    float before[UPDATE_RUN_MAX];
    bool averages = o->update.averages;
    if (averages)
        memcpy(before, (float *)o->out.data + run.first, (size_t)run.count * sizeof *before);
    if (run.adam)
        update_values(o, run, true);
    else
        update_values(o, run, false);
    if (averages) average_values(o, run, before);
}

static void update(cpu_queue *q, const op *o)
{
    cpu_for(q, tensor_pixels(o->table), update_one_run, (void *)o);
}
