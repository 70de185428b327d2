/* The transforms and products of F(4x4, 3x3). The points are 0, +-NEAR, +-FAR and infinity; the
 * usual 1 and 2 round worse. The divisions by the points' differences belong to the
 * results' transform, where they cost nothing, and leave the weights' with six operations.
 *
 * The weights are transformed for a chunk of channels at a time. At each point, up to WINOGRAD_ROWS
 * tiles by two vectors of sums then stay in registers for the chunk, so the limit is the FMA units.
 */
#pragma once

#include "cpu/kernels/vector.h"

#define NEAR 0.625f
#define FAR 1.5f
#define NEAR2 (NEAR * NEAR)
#define FAR2 (FAR * FAR)
#define ZERO_SHARE (1 / (NEAR2 * FAR2))
#define NEAR_SHARE (1 / (2 * NEAR2 * (NEAR2 - FAR2)))
#define FAR_SHARE (1 / (2 * FAR2 * (FAR2 - NEAR2)))

enum {
    WINOGRAD_LANES = 2 * VECTOR_LANES,
    WINOGRAD_CHUNK = VECTOR_LANES > PACK ? 32 : 64,
    FACTOR_PITCH = WINOGRAD_CHUNK * WINOGRAD_LANES + 16, /* see tiles_point_pitch */
    WINOGRAD_ROWS = VECTOR_REGISTERS == 32 ? 13 : 6,
};

/* The values at the points, along one axis. */
typedef struct {
    wide at[POINTS_SIDE];
} point_line;

KERNEL_INLINE point_line transform_cells(point_line cells)
{
    const wide *d = cells.at;
    wide near_even = d[4] - FAR2 * d[2], near_odd = d[3] - FAR2 * d[1];
    wide far_even = d[4] - NEAR2 * d[2], far_odd = d[3] - NEAR2 * d[1];
    return (point_line){{
        d[4] - (NEAR2 + FAR2) * d[2] + NEAR2 * FAR2 * d[0],
        near_even + NEAR * near_odd,
        near_even - NEAR * near_odd,
        far_even + FAR * far_odd,
        far_even - FAR * far_odd,
        d[5] - (NEAR2 + FAR2) * d[3] + NEAR2 * FAR2 * d[1],
    }};
}

/* Takes the first three of the line. */
KERNEL_INLINE point_line transform_taps(point_line taps)
{
    const wide *g = taps.at;
    wide near = g[0] + NEAR2 * g[2], far = g[0] + FAR2 * g[2];
    return (point_line){
        {g[0], near + NEAR * g[1], near - NEAR * g[1], far + FAR * g[1], far - FAR * g[1], g[2]}};
}

/* Gives the first TILE_SIDE of the line. */
KERNEL_INLINE point_line transform_sums(point_line sums)
{
    const wide *m = sums.at;
    wide near_even = NEAR_SHARE * (m[1] + m[2]), near_odd = m[1] - m[2];
    wide far_even = m[3] + m[4], far_odd = m[3] - m[4];
    return (point_line){{
        near_even + FAR_SHARE * far_even + ZERO_SHARE * m[0],
        NEAR_SHARE * NEAR * near_odd + FAR_SHARE * FAR * far_odd,
        NEAR2 * near_even + FAR_SHARE * FAR2 * far_even,
        m[5] + NEAR_SHARE * NEAR * NEAR2 * near_odd + FAR_SHARE * FAR * FAR2 * far_odd,
    }};
}

KERNEL_INLINE point_line column_of(const point_line rows[POINTS_SIDE], int j)
{
    return (point_line){
        {rows[0].at[j], rows[1].at[j], rows[2].at[j], rows[3].at[j], rows[4].at[j], rows[5].at[j]}};
}

KERNEL_INLINE point_line load_row(const float *points, size_t pitch, int i)
{
    point_line row;
    EACH (j, POINTS_SIDE) row.at[j] = WIDE_AT(points + (i * POINTS_SIDE + j) * pitch);
    return row;
}

KERNEL_INLINE void store_column(float *points, size_t pitch, int j, point_line column)
{
    EACH (i, POINTS_SIDE) WIDE_AT(points + (i * POINTS_SIDE + j) * pitch) = column.at[i];
}

KERNEL void winograd_inputs(const winograd_block *b, int tile, const float *const cells[POINTS],
                            size_t stride)
{
    const size_t pitch = b->input_pitch;
    for (size_t c = 0; c < (size_t)b->channels; c += VECTOR_LANES) {
        point_line rows[POINTS_SIDE];
        EACH (i, POINTS_SIDE) {
            point_line row;
            EACH (j, POINTS_SIDE)
                row.at[j] = wide_load_packs(cells[i * POINTS_SIDE + j] + c, b->channels - (int)c);
            /* The new cells of the next tile, if it is in this row. */
            UNROLLED
            for (int j = 2; j < POINTS_SIDE; j++)
                __builtin_prefetch(cells[i * POINTS_SIDE + j] + c + TILE_SIDE * stride, 0, 2);
            rows[i] = transform_cells(row);
        }
        float *to = b->inputs + c / WINOGRAD_CHUNK * POINTS * pitch +
                    (size_t)tile * WINOGRAD_CHUNK + c % WINOGRAD_CHUNK;
        EACH (j, POINTS_SIDE) store_column(to, pitch, j, transform_cells(column_of(rows, j)));
    }
}

KERNEL void winograd_results(float *results, const winograd_block *b, int tile, const float *bias)
{
    const size_t pitch = b->sum_pitch;
    for (size_t c = 0; c < WINOGRAD_LANES; c += VECTOR_LANES) {
        const float *from = b->sums + (size_t)tile * WINOGRAD_LANES + c;
        point_line rows[POINTS_SIDE];
        EACH (i, POINTS_SIDE) rows[i] = transform_sums(load_row(from, pitch, i));
        const wide shift = WIDE_AT(bias + c);
        EACH (j, TILE_SIDE) {
            point_line column = transform_sums(column_of(rows, j));
            EACH (i, TILE_SIDE)
                WIDE_AT(results + (size_t)tile_cell(i, j) * WINOGRAD_LANES + c) =
                    column.at[i] + shift;
        }
    }
}

/* The transpose of transform_sums. */
KERNEL_INLINE point_line spread_gradients(point_line cells)
{
    const wide *y = cells.at;
    wide near_even = NEAR_SHARE * y[0] + NEAR_SHARE * NEAR2 * y[2], near_odd = y[1] + NEAR2 * y[3];
    wide far_even = FAR_SHARE * y[0] + FAR_SHARE * FAR2 * y[2], far_odd = y[1] + FAR2 * y[3];
    return (point_line){{
        ZERO_SHARE * y[0],
        near_even + NEAR_SHARE * NEAR * near_odd,
        near_even - NEAR_SHARE * NEAR * near_odd,
        far_even + FAR_SHARE * FAR * far_odd,
        far_even - FAR_SHARE * FAR * far_odd,
        y[3],
    }};
}

/* The transpose of transform_taps. Gives the first three of the line. */
KERNEL_INLINE point_line gather_taps(point_line sums)
{
    const wide *m = sums.at;
    wide near = m[1] + m[2], far = m[3] + m[4];
    return (point_line){{m[0] + near + far, NEAR * (m[1] - m[2]) + FAR * (m[3] - m[4]),
                         m[5] + NEAR2 * near + FAR2 * far}};
}

KERNEL void winograd_gradients(float *points, size_t pitch, const float *const cells[TILE_CELLS],
                               int count)
{
    for (int c = 0; c < count; c += VECTOR_LANES) {
        point_line rows[POINTS_SIDE] = {0};
        EACH (i, TILE_SIDE) {
            EACH (j, TILE_SIDE)
                rows[i].at[j] = wide_load_packs(cells[tile_cell(i, j)] + c, count - c);
            rows[i] = spread_gradients(rows[i]);
        }
        EACH (j, POINTS_SIDE)
            store_column(points + c, pitch, j, spread_gradients(column_of(rows, j)));
    }
}

KERNEL void winograd_filters(const filter_gradients *gradients, const float *points, size_t pitch)
{
    const filter_gradients to = *gradients;
    for (int c = 0; c < to.count; c += VECTOR_LANES) {
        point_line rows[POINTS_SIDE];
        EACH (i, POINTS_SIDE) rows[i] = gather_taps(load_row(points + c, pitch, i));
        EACH (j, 3) {
            point_line column = gather_taps(column_of(rows, j));
            EACH (i, 3) {
                float *tap = to.first + (3 * i + j) * to.tap_pitch + c;
                if (to.adds) column.at[i] += wide_load_packs(tap, to.count - c);
                wide_store_packs(tap, to.count - c, column.at[i]);
            }
        }
    }
}

KERNEL void transform_weights(float *restrict factors, const float *weights, int channels)
{
    for (ptrdiff_t k = 0; k < channels; k++) {
        for (ptrdiff_t c = 0; c < WINOGRAD_LANES; c += VECTOR_LANES) {
            const float *taps = weights + k * 9 * WINOGRAD_LANES + c;
            point_line rows[POINTS_SIDE] = {0};
            EACH (i, 3) {
                EACH (j, 3) rows[i].at[j] = WIDE_AT(taps + (ptrdiff_t)(3 * i + j) * WINOGRAD_LANES);
                rows[i] = transform_taps(rows[i]);
            }
            EACH (j, POINTS_SIDE)
                store_column(factors + k * WINOGRAD_LANES + c, FACTOR_PITCH, j,
                             transform_taps(column_of(rows, j)));
        }
    }
}

/* sums[r] (+)= the sum over k of a[r][k] * b[k], at one point. */
typedef struct {
    float *sums;
    const float *a, *b;
    int depth;
    bool adds;
    fetcher weights;
} point_product;

/* `rows` is a constant. Leaves `p` at the next rows. */
KERNEL_INLINE void multiply_point_rows(point_product *p, int rows)
{
    const float *a = p->a, *b = p->b, *next_a = a + (ptrdiff_t)rows * WINOGRAD_CHUNK;
    fetcher weights = p->weights;
    wide sums[WINOGRAD_ROWS][2];
    p->a = next_a;
    EACH (r, rows) sums[r][0] = sums[r][1] = (wide){0};
    for (const float *end = a + p->depth; a < end; a++, b += WINOGRAD_LANES, next_a += rows) {
        __builtin_prefetch(next_a);
        fetch_next(&weights);
        const wide first = WIDE_AT(b), second = WIDE_AT(b + VECTOR_LANES);
        EACH (r, rows) {
            sums[r][0] += first * a[(ptrdiff_t)r * WINOGRAD_CHUNK];
            sums[r][1] += second * a[(ptrdiff_t)r * WINOGRAD_CHUNK];
        }
    }
    wide *to = (wide *)p->sums;
    if (p->adds) {
        UNROLLED
        for (ptrdiff_t r = 0; r < rows; r++) {
            sums[r][0] += to[2 * r];
            sums[r][1] += to[2 * r + 1];
        }
    }
    p->sums += (ptrdiff_t)rows * WINOGRAD_LANES;
    p->weights = weights;
    UNROLLED
    for (ptrdiff_t r = 0; r < rows; r++) {
        to[2 * r] = sums[r][0];
        to[2 * r + 1] = sums[r][1];
    }
}

/* The rows go in `runs` that are as even as can be, since a short one leaves the FMA units idle. */
KERNEL void multiply_point(point_product *p, int rows, int runs)
{
#define ROWS_CASE(count)                                                                           \
    case count:                                                                                    \
        if ((count) <= WINOGRAD_ROWS) multiply_point_rows(p, count);                               \
        break;
    for (int run = 0, least = rows / runs, longer = rows % runs; run < runs; run++) {
        switch (least + (run < longer)) {
            /* clang-format off */
            ROWS_CASE(1) ROWS_CASE(2) ROWS_CASE(3) ROWS_CASE(4) ROWS_CASE(5) ROWS_CASE(6)
            ROWS_CASE(7) ROWS_CASE(8) ROWS_CASE(9) ROWS_CASE(10) ROWS_CASE(11) ROWS_CASE(12)
            ROWS_CASE(13)
            /* clang-format on */
        }
    }
}

KERNEL void winograd_multiply(const winograd_block *b, const float *weights)
{
    const int runs = DIVIDE_UP(b->tiles, WINOGRAD_ROWS);
    const float *inputs = b->inputs;
    for (int first = 0; first < b->channels; first += WINOGRAD_CHUNK) {
        point_product p = {.depth = MIN(WINOGRAD_CHUNK, b->channels - first), .adds = first > 0};
        const size_t floats = (size_t)9 * p.depth * WINOGRAD_LANES;
        p.weights =
            fetcher_start(weights + floats, floats * sizeof(float), POINTS * runs * p.depth);
        transform_weights(b->factors, weights, p.depth);
        for (int point = 0; point < POINTS; point++, inputs += b->input_pitch) {
            p.sums = b->sums + point * b->sum_pitch;
            p.a = inputs;
            p.b = b->factors + (ptrdiff_t)point * FACTOR_PITCH;
            multiply_point(&p, b->tiles, runs);
        }
        weights += floats;
    }
}
