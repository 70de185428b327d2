/* The product behind both maps' gradients: sums[64][channels] += weights[64][64] * rows[64]
 * [channels], for a slice of 512 bytes of channels. A weight is the gradient of the dot product of
 * a query and a cell. For the first map the rows are cells; for the second they are queries. */
#pragma once

#include "cuda/correlate.cuh"

namespace correlate
{

enum { DEPTH = 64, ROWS_A_WARP = DEPTH / WARPS };

/* What a first kernel works out for some levels. An item is one window of each query of a tile, and
 * they are in the order [plane][level][set][tile]. */
struct window_table {
    tiling queries;
    divisor sets, levels;
    int side, across, down; /* of a window, and the steps among its weights */
    cell_box *boxes;        /* [item] */
    int2 *corners;          /* [item][query] */
    tensor weights;         /* not yet scaled, with channels [set][level][cell] */

    __device__ unsigned offset(int2 cell) const
    {
        return (unsigned)cell.x * across + (unsigned)cell.y * down;
    }
};

/* Queues that kernel, for `count` levels from `first_level` on. `maps` gives their shapes. */
window_table make_window_table(gpu_queue *q, const op &o, const tensor &queries, const tensor *maps,
                               int first_level, int count);

/* An element as an integer, which costs nothing to move or to choose. */
template <class T>
using bits_of = std::conditional_t<sizeof(T) == 4, uint32_t, uint16_t>;

template <class T>
__device__ __forceinline__ float value_of(bits_of<T> bits)
{
    return reinterpret_cast<const T &>(bits);
}

/* The weights of one window. */
template <class T>
struct alignas(16) weighted_window {
    using bits = bits_of<T>;
    int2 corner;
    const bits *weights;

    static __device__ weighted_window of(const window_table &table, int2 corner, int pixel, int set,
                                         int level)
    {
        const int first = (set * table.levels.value + level) * table.side * table.side;
        return {corner, tensor_at<bits>(table.weights, max(pixel, 0), first)};
    }
    __device__ bits weight_of(const window_table &table, int2 cell) const
    {
        __builtin_assume(__isGlobal(weights));
        const unsigned offset = table.offset(cell) - table.offset(corner);
        return is_in_window(cell, corner, table.side) ? weights[offset] : 0;
    }
};

/* Those of a warp's 8 windows for two cells of each lane, so that a load stays in one window. */
template <class T>
struct weight_block {
    struct alignas(UNIT_BYTES) column {
        bits_of<T> of_window[ROWS_A_WARP];
    } of_cell[2];
    static_assert(DEPTH == 2 * WARP);

    __device__ weight_block(const window_table &table, const weighted_window<T> *windows,
                            int2 first, int2 second)
    {
#pragma unroll
        for (int k = 0; k < ROWS_A_WARP; k++) {
            const weighted_window<T> w = windows[k];
            of_cell[0].of_window[k] = w.weight_of(table, first);
            of_cell[1].of_window[k] = w.weight_of(table, second);
        }
    }
};

template <class T>
constexpr int SLICE = WARP *UNIT<T>;

/* The extra unit moves each row to other banks. */
template <class T>
struct alignas(16) product_operands {
    T rows[DEPTH][SLICE<T> + UNIT<T>];
    bits_of<T> weights[QUERIES][DEPTH + UNIT<T>];

    /* Lane k gives the pixel of the warp's row k, or -1 for zeros. */
    __device__ void copy_rows(const tensor &map, int pixel, int first_channel)
    {
        const int column = threadIdx.x % WARP * UNIT<T>;
        const channel_run<T> from(map, first_channel + column);
        const uint32_t to = shared_address(&rows[threadIdx.x / WARP * ROWS_A_WARP][column]);
#pragma unroll
        for (int k = 0; k < ROWS_A_WARP; k++) {
            const int own = __shfl_sync(ALL_LANES, pixel, k);
            copy_unit(to + k * sizeof rows[0], from.at(max(own, 0)), own >= 0 && from.lanes > 0);
        }
    }
};

/* The warps' quarters take turns with groups of 16 channels, so all have work in a narrow map. */
template <class T, bool TENSOR_CORES>
struct slice_sums : warp_sums<SLICE<T> / 32> {
    enum { PAIRS = SLICE<T> / 32, ROWS = 4 };

    static __device__ int group_of(int pair)
    {
        return 16 * (slice_sums::quarter() + pair / 2 * 4);
    }
    static constexpr __device__ int offset_of(int pair)
    {
        return pair / 2 * 64 + pair % 2 * (TENSOR_CORES ? 8 : 2);
    }
    static __device__ int column(int pair)
    {
        return group_of(0) + threadIdx.x % 4 * (TENSOR_CORES ? 2 : 4) + offset_of(pair);
    }

    /* The operands past `depth` rows and past `channels` are zero. */
    __device__ void multiply(const product_operands<T> &operands, int depth, int channels)
    {
        if (group_of(0) >= channels) return;
        if constexpr (!TENSOR_CORES)
            multiply_plainly(operands, depth);
        else if constexpr (HAS_MMA)
            multiply_on_tensor_cores(operands, depth, channels);
    }

    __device__ void multiply_on_tensor_cores(const product_operands<T> &operands, int depth,
                                             int channels)
    {
        const int line = threadIdx.x % 16, unit = threadIdx.x % WARP / 16 * 8;
#pragma unroll
        for (int k = 0; k < DEPTH; k += 16) {
            if (k >= depth) break;
            uint32_t a[2][4], b[4];
#pragma unroll
            for (int i = 0; i < 2; i++)
                load_matrices<false>(
                    a[i],
                    shared_address(&operands.weights[this->first_row() + 16 * i + line][k + unit]));
#pragma unroll
            for (int pair = 0; pair < PAIRS; pair += 2) {
                if (group_of(pair) >= channels) break;
                load_matrices<true>(
                    b, shared_address(&operands.rows[k + line][group_of(pair) + unit]));
#pragma unroll
                for (int i = 0; i < 2; i++) {
                    mma_16x8x16<T>(this->fragments[i][pair], a[i], b[0], b[1]);
                    mma_16x8x16<T>(this->fragments[i][pair + 1], a[i], b[2], b[3]);
                }
            }
        }
    }

    __device__ void multiply_plainly(const product_operands<T> &operands, int depth)
    {
        using four = std::conditional_t<sizeof(T) == 4, uint4, uint2>;
        auto load = [](const auto &first) {
            return widen<T>(reinterpret_cast<const four &>(first));
        };
#pragma unroll 1
        for (int k = 0; k < depth; k += 4) {
            floats<4> a[ROWS];
#pragma unroll
            for (int i = 0; i < ROWS; i++) a[i] = load(operands.weights[this->row(i)][k]);
#pragma unroll
            for (int step = 0; step < 4; step++) {
#pragma unroll
                for (int pair = 0; pair < PAIRS; pair += 2) {
                    floats<4> b = load(operands.rows[k + step][column(pair)]);
#pragma unroll
                    for (int i = 0; i < 4 * ROWS; i++)
                        this->at(i / 4, pair + i % 4 / 2, i % 2) += a[i / 4].at[step] * b.at[i % 4];
                }
            }
        }
    }

    /* out = scale * the sums + [addend], at the tile's pixels. All loads come before the stores,
     * which they may not pass. */
    template <class Out>
    __device__ void store(const tensor &out, const tensor &addend, query_tile tile,
                          int first_channel, float scale)
    {
        const int own = first_channel + column(0), real = out.c - own;
        const channel_run<Out> to(out, own), from(addend, own);
        int pixels[ROWS];
#pragma unroll
        for (int i = 0; i < ROWS; i++) pixels[i] = tile.pixel(this->row(i));
#pragma unroll
        for (int pair = 0; pair < PAIRS; pair++) {
            const int c = offset_of(pair);
#pragma unroll
            for (int i = 0; i < ROWS; i++) {
                const bool adds = tensor_exists(addend) && pixels[i] >= 0 && c < to.lanes;
                const float2 before = load_pair(from.at(pixels[i]) + c, adds);
                float &first = this->at(i, pair, 0), &second = this->at(i, pair, 1);
                first = c < real ? scale * first + before.x : 0.0f;
                second = c + 1 < real ? scale * second + before.y : 0.0f;
            }
        }
#pragma unroll
        for (int i = 0; i < ROWS; i++) {
            if (pixels[i] < 0) continue;
#pragma unroll
            for (int pair = 0; pair < PAIRS; pair++)
                if (offset_of(pair) < to.lanes)
                    store_pair(to.at(pixels[i]) + offset_of(pair), this->at(i, pair, 0),
                               this->at(i, pair, 1));
        }
    }
};

} // namespace correlate
