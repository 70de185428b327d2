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
__device__ __forceinline__ void add_window(floats<UNIT<T>> &sum, const level_source &source,
                                           weighted_window<T> w)
{
    enum { AT_ONCE = 8 };
    const int lane = threadIdx.x % WARP;
    const channel_run<T> map(source.map, source.first_channel + lane * UNIT<T>);
    const cell_list cells(square_at(w.corner.x, w.corner.y, source.table.side)
                              .clipped({0, 0, source.cells.w, source.cells.h}));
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
            const float weight = value_of<T>(bits);
#pragma unroll
            for (int k = 0; k < AT_ONCE; k++) {
                const float factor = __shfl_sync(ALL_LANES, weight, from + k);
                const auto values = widen<T>(raw[k]);
#pragma unroll
                for (int i = 0; i < UNIT<T>; i++) sum.at[i] += factor * values.at[i];
            }
        }
    }
}

/* A block's tile and slice, and its windows, which are numbered by level and then by set. */
struct tile_job {
    const op &o;
    const window_table &table;
    unsigned plane, number;
    int first_channel;

    __device__ int window_count() const
    {
        return table.levels.value * table.sets.value;
    }
    __device__ query_tile tile() const
    {
        return {table.queries.plane_of(o.out, plane), table.queries.corner_of(number)};
    }
    __device__ unsigned item(int window) const
    {
        return (plane * window_count() + window) * table.queries.tiles.value + number;
    }
    __device__ level_source source(int window) const
    {
        const tensor &map = o.pyramid[table.sets.quotient(window)];
        return {table, map, table.queries.plane_of(map, plane), first_channel};
    }
    template <class T>
    __device__ weighted_window<T> weights(unsigned window, int query) const
    {
        const int2 corner = table.corners[(size_t)item(window) * QUERIES + query];
        const int set = table.sets.split(window);
        return weighted_window<T>::of(table, corner, tile().pixel(query), set, window);
    }
};

/* A warp takes a query. Half of the queries at a time pass their sums through shared memory to the
 * lanes that own them. */
template <class T, bool TENSOR_CORES>
__device__ __forceinline__ void start_with_scattered(slice_sums<T, TENSOR_CORES> &sums,
                                                     first_grad_memory<T> &memory,
                                                     const tile_job &job)
{
#pragma unroll
    for (int half = 0; half < 2; half++) {
        /* Every warp's rows alternate between the halves in sixteens. */
        for (int k = threadIdx.x / WARP; k < QUERIES / 2; k += WARPS) {
            floats<UNIT<T>> sum = {};
            for (int window = 0; window < job.window_count(); window++)
                if (is_scattered<TENSOR_CORES>(job.table.boxes[job.item(window)], job.table.side))
                    add_window(sum, job.source(window),
                               job.weights<T>(window, k / 16 * 32 + 16 * half + k % 16));
            reinterpret_cast<floats<UNIT<T>> *>(memory.scattered_sums[k])[threadIdx.x % WARP] = sum;
        }
        __syncthreads();
#pragma unroll
        for (int i = 0; i < 2; i++) {
            const float *from = memory.scattered_sums[sums.row(i) - sums.first_row() / 2];
#pragma unroll
            for (int j = 0; j < 2 * sums.PAIRS; j++)
                sums.at(2 * half + i, j / 2, j % 2) = from[sums.column(j / 2) + j % 2];
        }
        __syncthreads();
    }
}

template <class T, bool TENSOR_CORES>
__global__ void __launch_bounds__(THREADS, 2)
    first_grad_kernel(const __grid_constant__ op o, const __grid_constant__ window_table table,
                      divisor slices)
{
    extern __shared__ uint4 shared[];
    auto &memory = *reinterpret_cast<first_grad_memory<T> *>(shared);
    unsigned index = blockIdx.x;
    const int first_channel = slices.split(index) * SLICE<T>;
    const unsigned number = table.queries.tiles.split(index);
    const tile_job job = {o, table, index, number, first_channel};

    await_previous_kernel();
    bool any_scattered = false;
    for (int window = threadIdx.x; window < job.window_count(); window += THREADS)
        any_scattered |= is_scattered<TENSOR_CORES>(table.boxes[job.item(window)], table.side);
    slice_sums<T, TENSOR_CORES> sums;
    if (__syncthreads_or(any_scattered)) start_with_scattered(sums, memory, job);
    for (int window = 0; window < job.window_count(); window++) {
        const cell_box box = table.boxes[job.item(window)];
        if (threadIdx.x < QUERIES)
            memory.windows[threadIdx.x] = job.weights<T>(window, threadIdx.x);
        __syncthreads();
        if (!is_scattered<TENSOR_CORES>(box, table.side))
            add_box(sums, memory, job.source(window), cell_list(box));
    }
    sums.template store<T>(o.out, o.addend, job.tile(), first_channel, o.correlation.scale);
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
