/* What the benchmarks of single operators share: their inputs, their timing and their precisions.
 */
#pragma once

#include "cli/command.h"
#include "graph/fragment.h"

typedef struct {
    float seconds;
} operator_bench_options;

extern const flag operator_bench_flags[];

typedef struct {
    device *device;
    dtype type;
    double seconds;
    const float *noise;
    error *err;
} operator_bench;

/* Calls `report` in the precision that was asked for, or else in the device's own and in fp32. No
 * input may have more than `most_values`. Returns the exit status. */
int operator_bench_run(const invocation *call, size_t most_values,
                       bool (*report)(const operator_bench *b), error *err);

/* An input with a variance of 1. */
tensor operator_bench_noise(fragment *f, const operator_bench *b, int h, int w, int c);

/* Times `count` ops of a loaded fragment, from `first` on. */
bool operator_bench_time(double *microseconds, fragment *f, const operator_bench *b, int first,
                         int count);
