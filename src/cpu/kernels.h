/* The vectorised kernels. Their one source, in kernels/, is built for each instruction set by a
 * file isa_*.c. */
#pragma once

#include "cpu/queue.h"
#include "graph/device.h"

/* A micro-kernel's height divides this. */
enum { PRODUCT_ROWS = 24 };

enum { PANEL_MAX_LANES = 64 };

/* Where a convolution's sums leave the registers: out = max(x, slope * x) + [addend], for `count`
 * channels and the spare lanes after them. */
typedef struct {
    float *out;
    const float *addend;
    size_t stride, addend_stride;
    int count;
    float slope;
} outlet;

/* Starts to fetch the lines that storing to these pixels will need. */
static inline void outlet_fetch(const outlet *to, const ptrdiff_t *pixels, int rows)
{
    for (int r = 0; r < rows && to->out; r++) {
        for (int j = 0; j < to->count && pixels[r] >= 0; j += 16) {
            __builtin_prefetch(to->out + pixels[r] * to->stride + j, 1);
            if (to->addend) __builtin_prefetch(to->addend + pixels[r] * to->addend_stride + j);
        }
    }
}

/* All that a convolution does with the sums of a run of its channels. */
typedef struct {
    outlet to, pooled;     /* either may have no `out` */
    int row_pixels;        /* before pooling */
    activation activation; /* that is left to do before the outlets */
    bool whole_packs;
    int spare_lanes;
    bool by_outlet_alone; /* otherwise the sums go through store_tile */
} result_store;

result_store cpu_result_store(const op *o, int first, int count);

/* sums[r][j] = start[r][j] + the sum over k of a[row_offsets[r] + step_offsets[k]] * b[k][j].
 * With `by_lane`, column j reads `a` j floats further on. With an outlet, row r goes to its pixel
 * pixels[r] instead.
 *
 * Rows are done in whole tiles, so sums, start, row_offsets and pixels go on to a multiple of
 * PRODUCT_ROWS; the last two repeat their last entry. `sums` is dense, and `width` is a multiple of
 * vector_lanes and of PACK, up to panel_lanes. */
typedef struct {
    float *sums;
    const outlet *outlet;
    const ptrdiff_t *pixels;
    const float *start; /* may be sums */
    const float *a, *b;
    size_t start_pitch, b_pitch;
    const ptrdiff_t *row_offsets, *step_offsets;
    int rows, depth, width;
    bool by_lane;
    const void *ahead; /* what the next product reads, to be fetched during this one */
    size_t ahead_bytes;
} product;

/* Sums on their way to the `pixels` of a result. A pixel of -1 is left out. For an op that pools,
 * each four rows are one window. */
typedef struct {
    float *sums;
    const ptrdiff_t *pixels;
    int rows, width;
} result_tile;

/* One line of a depthwise convolution's result, of 3 or 5 taps across and a step of 1 or 2.
 * Position x goes to the outlet's pixel x, and its tap t reads the source at origin + x * step + t.
 */
typedef struct {
    outlet to;
    const float *source, *weights, *bias; /* the first two at the first row of taps in the image */
    size_t pitch, row_pitch;
    ptrdiff_t weight_pitch, weight_row_pitch;
    int rows, taps, step, origin;
    int positions, source_width;
} depthwise_line;

/* Winograd's F(4x4, 3x3): a tile of 4 x 4 results takes one product at each of 6 x 6 points. */
enum { TILE_SIDE = 4, TILE_CELLS = 16, POINTS_SIDE = 6, POINTS = 36 };

/* The order of a tile's results, which brings each 2 x 2 window's together. */
static inline int tile_cell(int y, int x)
{
    return y / 2 * 2 * TILE_SIDE + 2 * x + y % 2;
}

/* The transformed values of a block of tiles. The inputs are [chunk][point][tile][winograd_chunk],
 * and the sums [point][tile][winograd_lanes]. */
typedef struct {
    float *inputs, *sums;
    float *factors;                /* room for a chunk of a panel's transformed weights */
    size_t input_pitch, sum_pitch; /* between points */
    int tiles, channels;
} winograd_block;

/* The gradients of one channel's taps, for `count` filters, which are whole packs. */
typedef struct {
    float *first;
    size_t tap_pitch;
    int count;
    bool adds;
} filter_gradients;

typedef void cpu_op(cpu_queue *q, const op *o);

struct cpu_kernels {
    const char *name;
    int vector_lanes, panel_lanes, winograd_lanes, winograd_chunk;
    const cpu_kernels *narrow; /* a build whose vectors are no wider than a pack */

    /* The parts of a convolution. */
    void (*multiply)(const product *p);
    void (*store_tile)(const result_store *store, const result_tile *tile);
    void (*copy_rows)(float *to, size_t to_pitch, const float *from, size_t from_pitch, int rows,
                      int count);
    void (*depthwise)(const depthwise_line *line);

    /* `cells` are the pixels under a tile, `stride` apart in their rows, `weights` a panel
     * [channel][3][3][winograd_lanes], and `results` a tile's rows of winograd_lanes. */
    void (*winograd_inputs)(const winograd_block *b, int tile, const float *const cells[POINTS],
                            size_t stride);
    void (*winograd_multiply)(const winograd_block *b, const float *weights);
    void (*winograd_results)(float *results, const winograd_block *b, int tile, const float *bias);
    /* For the weight gradient: the transposes of the results' transform and of the weights'. */
    void (*winograd_gradients)(float *points, size_t pitch, const float *const cells[TILE_CELLS],
                               int count);
    void (*winograd_filters)(const filter_gradients *to, const float *points, size_t pitch);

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
