/* The product behind both maps' gradients: sums[64][channels] += weights[64][64] * rows[64]
 * [channels], for a slice of 512 bytes of channels. A weight is the gradient of the dot product of
 * a query and a cell. For the first map the rows are cells; for the second they are queries. */
#pragma once

#include "cuda/correlate.cuh"

namespace correlate
{

enum { DEPTH = 64, ROWS_A_WARP = DEPTH / WARPS };

template <class T>
constexpr int SLICE = WARP *UNIT<T>;

/* The extra unit moves each row to other banks. */
template <class T>
struct alignas(16) product_operands {
    T rows[DEPTH][SLICE<T> + UNIT<T>];
    T weights[QUERIES][DEPTH + UNIT<T>];

    /* Lane k gives the pixel of the warp's row k, or -1 for zeros. */
    __device__ void copy_rows(const tensor &map, int pixel, int first_channel)
    {
        const int first = threadIdx.x / WARP * ROWS_A_WARP, column = threadIdx.x % WARP * UNIT<T>;
#pragma unroll
        for (int k = 0; k < ROWS_A_WARP; k++)
            copy_unit<T>(&rows[first + k][column], map, __shfl_sync(ALL_LANES, pixel, k),
                         first_channel + column);
    }
};

/* Not yet scaled. `grad` has the gradients of the window's outputs, and is only read if the cell is
 * in the window. */
template <class T, bool LOOKUP>
__device__ __forceinline__ float cell_gradient(const T *grad, int side, correlation_window w,
                                               int2 cell)
{
    const unsigned i = cell.x - w.x, j = cell.y - w.y, count = side;
    const T *at = grad + (int)(LOOKUP ? i * count + j : j * count + i);
    auto output = [&](unsigned back_x, unsigned back_y) {
        bool exists = i - back_x < count && j - back_y < count;
        return (float)(exists ? *(at - back_x * side - back_y) : T(0.0f));
    };
    if (!LOOKUP) return output(0, 0);
    return correlation_blend(w, {output(0, 0), output(1, 0), output(0, 1), output(1, 1)});
}

/* For a warp's 8 queries and two cells of each lane, so that a load stays within one query's
 * gradients. `grad_of(k)` gives those of query k. */
template <class T, class Gradients>
__device__ __forceinline__ void
weigh_cells(pack<float> (&weights)[2], const correlation_settings &s, const placed_window *windows,
            const int2 (&cells)[2], Gradients grad_of)
{
    static_assert(ROWS_A_WARP == PACK && DEPTH == 2 * WARP);
    auto weigh = [&](auto lookup) {
#pragma unroll
        for (int k = 0; k < ROWS_A_WARP; k++) {
            const placed_window w = windows[k];
#pragma unroll
            for (int half = 0; half < 2; half++)
                weights[half].lane[k] = cell_gradient<T, lookup.value>(
                    grad_of(k), correlation_side(&s), w, cells[half]);
        }
    };
    if (s.lookup)
        weigh(std::true_type{});
    else
        weigh(std::false_type{});
}

/* The warps' quarters take turns with groups of 16 channels, so all have work in a narrow map. */
template <class T, bool TENSOR_CORES>
struct slice_sums : warp_sums<SLICE<T> / 32> {
    enum { PAIRS = SLICE<T> / 32, ROWS = 4 };

    static __device__ int group_of(int pair)
    {
        return 16 * (slice_sums::quarter() + pair / 2 * 4);
    }
    static __device__ int column(int pair)
    {
        const int t = threadIdx.x % 4;
        return group_of(pair) + (TENSOR_CORES ? pair % 2 * 8 + 2 * t : 4 * t + pair % 2 * 2);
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
        auto load = [](const T &first) { return widen<T>(reinterpret_cast<const four &>(first)); };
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
        auto for_each_pair = [&](auto body) {
#pragma unroll
            for (int i = 0; i < ROWS; i++) {
                const int pixel = tile.pixel(this->row(i));
#pragma unroll
                for (int pair = 0; pair < PAIRS; pair++) {
                    const int c = first_channel + column(pair);
                    body(pixel >= 0 && c < tensor_lanes(out), pixel, c, this->at(i, pair, 0),
                         this->at(i, pair, 1));
                }
            }
        };
        for_each_pair([&](bool exists, int pixel, int c, float &first, float &second) {
            bool adds = exists && tensor_exists(addend);
            float2 before = adds ? load_pair(tensor_at<Out>(addend, pixel, c)) : float2{};
            first = c < out.c ? scale * first + before.x : 0.0f;
            second = c + 1 < out.c ? scale * second + before.y : 0.0f;
        });
        for_each_pair([&](bool exists, int pixel, int c, float first, float second) {
            if (exists) store_pair(tensor_at<Out>(out, pixel, c), first, second);
        });
    }
};

} // namespace correlate
