/* OP_CORRELATE_FIRST_GRAD. A block owns a tile of queries and a slice of their channels. For each
 * set and level it goes through the box of the windows, 64 cells at a time, and it stores once. The
 * limit is the latency of each step, or the bandwidth of L2 where the windows are scattered. */
#include "cuda/correlate_grad.cuh"
#include "cuda/ops.cuh"

using namespace correlate;

namespace
{

template <class T>
struct first_grad_memory {
    union {
        product_operands<T> operands;
        float scattered_sums[QUERIES / 2][SLICE<T> + 8];
    };
    weighted_window<T> windows[QUERIES];
};

/* One level of the second map. */
struct level_source {
    const window_table &table;
    const tensor &map;
    plane cells;
    int first_channel;

    __device__ int pixel_of(int2 cell) const
    {
        return cells.pixel(cell.x, cell.y);
    }
};

template <class T, class Sums>
__device__ __forceinline__ void add_box(Sums &sums, first_grad_memory<T> &memory,
                                        const level_source &source, const cell_list &cells)
{
    const int lane = threadIdx.x % WARP, own = threadIdx.x / WARP * ROWS_A_WARP;
    for (int first = 0; first < cells.count; first += DEPTH) {
        if (first > 0) __syncthreads();
        memory.operands.copy_rows(source.map, source.pixel_of(cells[first + own + lane]),
                                  source.first_channel);
        const weight_block<T> weights(source.table, memory.windows + own, cells[first + lane],
                                      cells[first + WARP + lane]);
#pragma unroll
        for (int k = 0; k < ROWS_A_WARP; k++) {
            memory.operands.weights[own + k][lane] = weights.of_cell[0].of_window[k];
            memory.operands.weights[own + k][WARP + lane] = weights.of_cell[1].of_window[k];
        }
        await_units();
        sums.multiply(memory.operands, min(cells.count - first, (int)DEPTH),
                      source.map.c - source.first_channel);
    }
}

/* Across a warp, with a unit for each lane. The lanes first look up a cell each. */
template <class T>
__device__ __forceinline__ floats<UNIT<T>> sum_window(const level_source &source,
                                                      weighted_window<T> w)
{
    enum { AT_ONCE = 8 };
    const int lane = threadIdx.x % WARP;
    const channel_run<T> map(source.map, source.first_channel + lane * UNIT<T>);
    const cell_list cells(square_at(w.corner.x, w.corner.y, source.table.side)
                              .clipped({0, 0, source.cells.w, source.cells.h}));
    floats<UNIT<T>> sum = {};
    for (int first = 0; first < cells.count; first += WARP) {
        const int pixel = source.pixel_of(cells[first + lane]);
        const auto bits = w.weight_of(source.table, cells[first + lane]);
#pragma unroll 1
        for (int from = 0; from < min(cells.count - first, WARP); from += AT_ONCE) {
            uint4 raw[AT_ONCE];
#pragma unroll
            for (int k = 0; k < AT_ONCE; k++) {
                const int own = __shfl_sync(ALL_LANES, pixel, from + k);
                raw[k] = fetch_unit(map.at(own), own >= 0 && map.lanes > 0);
            }
            const float weight = reinterpret_cast<const T &>(bits);
#pragma unroll
            for (int k = 0; k < AT_ONCE; k++) {
                const float factor = __shfl_sync(ALL_LANES, weight, from + k);
                const auto values = widen<T>(raw[k]);
#pragma unroll
                for (int i = 0; i < UNIT<T>; i++) sum.at[i] += factor * values.at[i];
            }
        }
    }
    return sum;
}

/* Half of the queries at a time pass their sums through shared memory to the lanes that own them.
 */
template <class T, class Sums>
__device__ __forceinline__ void add_scattered(Sums &sums, first_grad_memory<T> &memory,
                                              const level_source &source)
{
    for (int first = 0; first < QUERIES; first += QUERIES / 2) {
        if (first > 0) __syncthreads();
        for (int k = threadIdx.x / WARP; k < QUERIES / 2; k += WARPS)
            reinterpret_cast<floats<UNIT<T>> *>(memory.scattered_sums[k])[threadIdx.x % WARP] =
                sum_window(source, memory.windows[first + k]);
        __syncthreads();
        if (sums.first_row() != first) continue;
#pragma unroll
        for (int i = 0; i < Sums::ROWS; i++) {
#pragma unroll
            for (int j = 0; j < 2 * Sums::PAIRS; j++)
                sums.at(i, j / 2, j % 2) +=
                    memory.scattered_sums[sums.row(i) - first][sums.column(j / 2) + j % 2];
        }
    }
}

template <class T, bool TENSOR_CORES>
__global__ void __launch_bounds__(THREADS, 2)
    first_grad_kernel(const __grid_constant__ op o, const __grid_constant__ window_table table,
                      divisor slices)
{
    extern __shared__ uint4 shared[];
    auto &memory = *reinterpret_cast<first_grad_memory<T> *>(shared);
    const tiling &queries = table.queries;
    unsigned index = blockIdx.x;
    const int first_channel = slices.split(index) * SLICE<T>, number = queries.tiles.split(index);
    auto tile = [&] {
        return query_tile{queries.plane_of(o.out, index), queries.corner_of(number)};
    };
    unsigned item = index * table.levels.value * table.sets.value * queries.tiles.value + number;

    await_previous_kernel();
    slice_sums<T, TENSOR_CORES> sums;
    for (int level = 0; level < (int)table.levels.value; level++) {
        const level_source source = {table, o.pyramid[level],
                                     queries.plane_of(o.pyramid[level], index), first_channel};
        for (int set = 0; set < (int)table.sets.value; set++, item += queries.tiles.value) {
            const cell_box box = table.boxes[item];
            if (threadIdx.x < QUERIES)
                memory.windows[threadIdx.x] = weighted_window<T>::of(
                    table, table.corners[(size_t)item * QUERIES + threadIdx.x],
                    tile().pixel(threadIdx.x), set, level);
            __syncthreads();
            if (is_scattered<TENSOR_CORES>(box, table.side))
                add_scattered(sums, memory, source);
            else
                add_box(sums, memory, source, cell_list(box));
        }
    }
    sums.template store<T>(o.out, o.addend, tile(), first_channel, o.correlation.scale);
}

} // namespace

void gpu_correlate_first_grad(gpu_queue *q, const op &o)
{
    const window_table table = make_window_table(q, o, o.out, o.pyramid, 0, o.correlation.levels);
    with_arithmetic(q->card, o.out.type, [&](auto element, auto tensor_cores) {
        using T = decltype(element);
        const divisor slices(DIVIDE_UP(o.out.c, SLICE<T>));
        const unsigned blocks = table.queries.planes * table.queries.tiles.value * slices.value;
        queue_launch(q, "correlation first grad", first_grad_kernel<T, tensor_cores.value>,
                     {blocks, THREADS, sizeof(first_grad_memory<T>)}, o, table, slices);
    });
}
