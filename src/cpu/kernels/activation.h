/* Each activation and its slope as a loop over a dense run, so that a kernel chooses once for many
 * values. They are bound by arithmetic, and the run is in the first-level cache. */
#pragma once

#include "cpu/kernels/vector.h"

/* `count` is a multiple of VEC. */
typedef void run_function(float *values, int count);

#define ACTIVATION_RUN(name, function)                                                             \
    KERNEL void name(float *values, int count)                                                     \
    {                                                                                              \
        VECTOR_LOOP                                                                                \
        for (int i = 0; i < (count & -VEC); i++) values[i] = function(values[i]);                  \
    }
#define ACTIVATION_RUNS(id, name, prefix)                                                          \
    ACTIVATION_RUN(values_##id, prefix##_value) ACTIVATION_RUN(slopes_##id, prefix##_slope)
ACTIVATIONS(ACTIVATION_RUNS)

#define VALUES_ROW(id, name, prefix) [id] = values_##id,
#define SLOPES_ROW(id, name, prefix) [id] = slopes_##id,
static run_function *const replace_by_values[ACTIVATION_COUNT] = {ACTIVATIONS(VALUES_ROW)};
static run_function *const replace_by_slopes[ACTIVATION_COUNT] = {ACTIVATIONS(SLOPES_ROW)};
