/* Where a step's time goes: each op's kernels beside the least time that the op could take. */
#pragma once

#include "net/plan.h"

#include <jansson.h>

/* Sorts the values. */
double bench_median(double *values, int count);

/* Times the plan's kernels one at a time. Returns an object with "ops" and "kinds", or NULL. */
json_t *bench_layers_measure(plan *p, device *d, dtype type, error *err);

void bench_layers_print(const json_t *layers);
