/* The vectorised kernels. Their one source, in kernels/, is built for each instruction set by a
 * file isa_*.c. */
#pragma once

#include "cpu/queue.h"
#include "graph/device.h"

/* A micro-kernel's height divides this. */
enum { PRODUCT_ROWS = 24 };

enum { PANEL_MAX_LANES = 64 };

/* sums[r][j] = start[r][j] + the sum over k of a[row_offsets[r] + step_offsets[k]] * b[k][j].
 * With `by_lane`, column j reads `a` j floats further on.
 *
 * Rows are done in whole tiles, so sums, start and row_offsets go on to a multiple of PRODUCT_ROWS.
 * `b` and `sums` are dense, and `width` is a multiple of vector_lanes, up to panel_lanes. */
typedef struct {
    float *sums;
    const float *start; /* may be sums */
    size_t start_pitch;
    const float *a, *b;
    const ptrdiff_t *row_offsets, *step_offsets;
    int rows, depth, width;
    bool by_lane;
} product;

/* Sums on their way to channels first .. first + count - 1 of the `pixels` of an op's `out`. */
typedef struct {
    float *sums;
    const ptrdiff_t *pixels;
    int rows, width;
    int first, count;
} result_tile;

typedef void cpu_op(cpu_queue *q, const op *o);

struct cpu_kernels {
    const char *name;
    int vector_lanes, panel_lanes;

    /* The parts of a convolution. store_tile applies the activation and the addend. */
    void (*multiply)(const product *p);
    void (*store_tile)(const op *o, const result_tile *tile);
    void (*copy_rows)(float *to, size_t to_pitch, const float *from, size_t from_pitch, int rows,
                      int count);

    cpu_op *moments, *activate, *activate_grad, *pool, *pool_grad, *correlate, *copy, *update,
        *sample;
};

extern const cpu_kernels cpu_baseline_kernels;
#ifdef __x86_64__
extern const cpu_kernels cpu_avx2_kernels, cpu_avx512_kernels;
#endif

/* The builds that this CPU can run, fastest first. NULL after the last. */
const cpu_kernels *cpu_usable_kernels(int index);

/* cpu_open with one of them, so that one machine tests several. */
device *cpu_open_with(const cpu_kernels *kernels, int threads, error *err);
