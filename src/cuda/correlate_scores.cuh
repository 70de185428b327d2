/* The dot products of a tile's queries with their windows, into shared memory. The block goes
 * through the windows' box 128 cells and 128 bytes of channels at a time, and keeps the scores that
 * fall in a query's window; the limit is then shared memory. If the windows are scattered, each
 * query reads its own, and the limit is the bandwidth of L2. */
#pragma once

#include "cuda/correlate.cuh"
#include "graph/windows.h"

namespace correlate
{

enum {
    CHUNK = 128, /* cells */
    SLAB_UNITS = 8,
    ROW_BYTES = SLAB_UNITS * UNIT_BYTES,
    STAGE_BYTES = (QUERIES + CHUNK) * ROW_BYTES,
    PAIRS = CHUNK / 4 / 8,
};

/* A query's scores are in the order of its outputs. */
struct score_table {
    float *scores;
    int pitch, side, across, down;

    __device__ float *of(int query) const
    {
        return scores + query * pitch;
    }
    __device__ int offset(int2 cell) const
    {
        return (int)((unsigned)cell.x * across + (unsigned)cell.y * down);
    }
};

struct score_block {
    const tensor &first, &second;
    query_tile tile;
    plane cells;
    placed_window *windows;
    score_table table;
};

using chunk_sums = warp_sums<PAIRS>;

__device__ __forceinline__ int first_cell_of_warp()
{
    return chunk_sums::quarter() * (CHUNK / 4);
}

__device__ __forceinline__ int cell_of(int pair, int second)
{
    return first_cell_of_warp() + 8 * pair + threadIdx.x % 4 * 2 + second;
}

/* A stage has a swizzled row for each query, then one for each cell. These are the offsets of the
 * lane's first matrix rows. */
struct matrix_rows {
    uint32_t queries, cells;

    __device__ matrix_rows()
    {
        const unsigned lane = threadIdx.x % WARP,
                       cell = first_cell_of_warp() + lane % 8 + lane / 16 * 8;
        queries = kept(swizzled<SLAB_UNITS>(chunk_sums::first_row() + lane % 16, lane / 16));
        cells = kept(swizzled<SLAB_UNITS>(QUERIES + cell, lane / 8 % 2));
    }
};

template <class T>
__device__ __forceinline__ void multiply_on_tensor_cores(chunk_sums &sums, uint32_t stage,
                                                         matrix_rows rows, int units)
{
    const uint32_t queries = stage + rows.queries, cells = stage + rows.cells;
#pragma unroll
    for (int unit = 0; unit < SLAB_UNITS; unit += 2) {
        if (unit == SLAB_UNITS / 2 && units <= unit) break;
        uint32_t a[2][4], b[2][4];
#pragma unroll
        for (int i = 0; i < 2; i++) {
            load_matrices<false>(a[i], (queries ^ unit * UNIT_BYTES) + 16 * i * ROW_BYTES);
            load_matrices<false>(b[i], (cells ^ unit * UNIT_BYTES) + 16 * i * ROW_BYTES);
        }
#pragma unroll
        for (int pair = 0; pair < PAIRS; pair++)
#pragma unroll
            for (int i = 0; i < 2; i++)
                mma_16x8x16<T>(sums.fragments[i][pair], a[i], b[pair / 2][pair % 2 * 2],
                               b[pair / 2][pair % 2 * 2 + 1]);
    }
}

template <class T>
__device__ __forceinline__ void multiply_plainly(chunk_sums &sums, uint32_t stage, int units)
{
#pragma unroll 1
    for (int unit = 0; unit < min(units, (int)SLAB_UNITS); unit++) {
        auto load = [&](int row, int eights) {
            uint32_t at = stage + swizzled<SLAB_UNITS>(row, unit) + 8 * eights * ROW_BYTES;
            return widen<T>(shared_at<uint4>(at));
        };
        floats<UNIT<T>> a[chunk_sums::ROWS];
#pragma unroll
        for (int i = 0; i < chunk_sums::ROWS; i++) a[i] = load(sums.row(0), i);
#pragma unroll
        for (int j = 0; j < 2 * PAIRS; j++) {
            auto b = load(QUERIES + cell_of(0, j % 2), j / 2);
#pragma unroll
            for (int k = 0; k < UNIT<T>; k++)
#pragma unroll
                for (int i = 0; i < chunk_sums::ROWS; i++)
                    sums.at(i, j / 2, j % 2) += a[i].at[k] * b.at[k];
        }
    }
}

__device__ __forceinline__ void keep_scores(const score_block &b, chunk_sums &sums,
                                            const cell_list &cells, int first_cell)
{
    int2 corners[chunk_sums::ROWS];
    unsigned origins[chunk_sums::ROWS]; /* where the score of cell (0, 0) would be */
#pragma unroll
    for (int i = 0; i < chunk_sums::ROWS; i++) {
        corners[i] = {b.windows[sums.row(i)].x, b.windows[sums.row(i)].y};
        origins[i] = shared_address(b.table.of(sums.row(i))) - 4U * b.table.offset(corners[i]);
    }
#pragma unroll
    for (int j = 0; j < 2 * PAIRS; j++) {
        const int2 cell = cells[first_cell + cell_of(j / 2, j % 2)];
        const unsigned offset = 4U * b.table.offset(cell);
#pragma unroll
        for (int i = 0; i < chunk_sums::ROWS; i++)
            if (is_in_window(cell, corners[i], b.table.side))
                shared_at<float>(origins[i] + offset) = sums.at(i, j / 2, j % 2);
    }
}

/* Copies a box's chunks into stages, slab after slab. A thread has one unit of every 32nd row. Rows
 * without a pixel hold anything, as their scores are not kept. */
template <class T>
struct slab_reader {
    enum { SLAB = SLAB_UNITS * UNIT<T>, ROWS_AT_ONCE = THREADS / SLAB_UNITS };
    int queries[QUERIES / ROWS_AT_ONCE], cells[CHUNK / ROWS_AT_ONCE]; /* pixels, or -1 */
    uint32_t place;                                                   /* in a stage */
    int own_channel;                                                  /* in a slab */
    int first_cell = 0, channel = 0;
    int query_copies; /* that are still needed; few slabs stay in their stages */

    __device__ slab_reader(const score_block &b, int stages)
        : place(kept(swizzled<SLAB_UNITS>(row(0), threadIdx.x % SLAB_UNITS))),
          own_channel(kept(threadIdx.x % SLAB_UNITS * UNIT<T>)),
          query_copies(b.first.c <= stages * SLAB ? stages : INT_MAX)
    {
#pragma unroll
        for (int k = 0; k < COUNT_OF(queries); k++) queries[k] = kept(b.tile.pixel(row(k)));
    }
    static __device__ int row(int k)
    {
        return k * ROWS_AT_ONCE + threadIdx.x / SLAB_UNITS;
    }
    template <int COUNT>
    __device__ void copy_rows(uint32_t to, const tensor &map, const int (&pixels)[COUNT]) const
    {
        const channel_run<T> from(map, channel + own_channel);
#pragma unroll
        for (int k = 0; k < COUNT; k++)
            if (pixels[k] >= 0)
                copy_unit(to + k * ROWS_AT_ONCE * ROW_BYTES, from.at(pixels[k]), from.lanes > 0);
    }
    __device__ void read_next(uint32_t stage, const score_block &b, const cell_list &list)
    {
        if (first_cell >= list.count) return;
        if (channel == 0) {
#pragma unroll
            for (int k = 0; k < COUNT_OF(cells); k++) {
                const int2 cell = list[first_cell + row(k)];
                cells[k] = b.cells.pixel(cell.x, cell.y);
            }
        }
        if (query_copies > 0) copy_rows(stage + place, b.first, queries);
        copy_rows(stage + place + QUERIES * ROW_BYTES, b.second, cells);
        query_copies--;
        channel += SLAB;
        if (channel < b.first.c) return;
        channel = 0;
        first_cell += CHUNK;
    }
};

/* The places in a box's list of cells that the windows of a warp's queries can reach. The upper
 * half of a tile has no use for the box's last rows, nor the lower half for its first. */
__device__ __forceinline__ interval cells_in_reach(const score_block &b, const cell_list &cells)
{
    const int top = b.windows[chunk_sums::first_row() + threadIdx.x % WARP].y - cells.top;
    const int rows = b.cells.h - cells.top;
    const int first = warp_least(top + b.table.side > 0 ? min(max(top, 0), rows) : rows);
    const int end = -warp_least(top < rows ? -max(top + b.table.side, 0) : 0);
    return {(int)min((int64_t)first * cells.width, (int64_t)cells.count),
            (int)min((int64_t)end * cells.width, (int64_t)cells.count)};
}

template <class T, bool TENSOR_CORES>
__device__ __forceinline__ void score_box(const score_block &b, const cell_list &cells,
                                          uint32_t stage, int stages)
{
    const int units = tensor_lanes(b.first) / UNIT<T>;
    const uint32_t both = 2 * stage + (stages - 1) * STAGE_BYTES;
    const matrix_rows rows;
    slab_reader<T> reader(b, stages);
    reader.read_next(stage, b, cells);
    const interval reach = cells_in_reach(b, cells);
    for (int first_cell = 0; first_cell < cells.count; first_cell += CHUNK) {
        const int own = first_cell + first_cell_of_warp();
        const bool has_cells = own < reach.end && own + CHUNK / 4 > reach.first;
        chunk_sums sums;
#pragma unroll 1
        for (int left = units; left > 0; left -= SLAB_UNITS, stage = both - stage) {
            await_units();
            if (TENSOR_CORES || stages > 1) reader.read_next(both - stage, b, cells);
            if constexpr (TENSOR_CORES && HAS_MMA) {
                if (has_cells) multiply_on_tensor_cores<T>(sums, stage, rows, left);
            } else {
                if (has_cells) multiply_plainly<T>(sums, stage, left);
                if (stages > 1) continue;
                __syncthreads();
                reader.read_next(stage, b, cells);
            }
        }
        if (has_cells) keep_scores(b, sums, cells, first_cell);
    }
}

/* A warp takes a query. Each 8 lanes read a line of channels from each of several cells. */
template <class T>
__device__ __forceinline__ void score_scattered(const score_block &b)
{
    enum { TEAM = 8, TEAMS = WARP / TEAM, CELLS = 5 };
    const int team = threadIdx.x % WARP / TEAM, member = threadIdx.x % TEAM;
    const channel_run<T> queries(b.first, member * UNIT<T>), map(b.second, member * UNIT<T>);
    for (int query = threadIdx.x / WARP; query < QUERIES; query += WARPS) {
        const int2 corner = {b.windows[query].x, b.windows[query].y};
        const cell_list cells(
            square_at(corner.x, corner.y, b.table.side).clipped({0, 0, b.cells.w, b.cells.h}));
        const T *own = queries.at(b.tile.pixel(query));
        for (int first = 0; first < cells.count; first += TEAMS * CELLS) {
            const T *from[CELLS];
            int places[CELLS];
            float sums[CELLS] = {};
#pragma unroll
            for (int k = 0; k < CELLS; k++) {
                const int2 cell = cells[min(first + k * TEAMS + team, cells.count - 1)];
                from[k] = map.at(b.cells.pixel(cell.x, cell.y));
                places[k] = b.table.offset({cell.x - corner.x, cell.y - corner.y});
            }
#pragma unroll 2
            for (int c = 0; c < map.lanes; c += TEAM * UNIT<T>) {
                uint4 raw[CELLS];
#pragma unroll
                for (int k = 0; k < CELLS; k++) raw[k] = fetch_unit(from[k] + c, true);
                const auto factors = widen<T>(fetch_unit(own + c, true));
#pragma unroll
                for (int k = 0; k < CELLS; k++) {
                    const auto values = widen<T>(raw[k]);
#pragma unroll
                    for (int i = 0; i < UNIT<T>; i++) sums[k] += factors.at[i] * values.at[i];
                }
            }
#pragma unroll
            for (int k = 0; k < CELLS; k++) {
                for (int d = TEAM / 2; d > 0; d /= 2)
                    sums[k] += __shfl_xor_sync(ALL_LANES, sums[k], d);
                if (member == 0 && first + k * TEAMS + team < cells.count)
                    b.table.of(query)[places[k]] = sums[k];
            }
        }
    }
}

} // namespace correlate
