/* OP_CORRELATE_FIRST_GRAD. A block owns a tile of queries and a slice of their channels. For each
 * set and level it goes through the box of the windows, 64 cells at a time, and it stores once. The
 * limit is making the weights, or the bandwidth of L2 where the windows are scattered. */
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
    placed_window windows[QUERIES];
};

/* One window of each of a tile's queries. */
template <class T>
struct window_layer {
    const op &o;
    const tensor &map;
    query_tile tile;
    plane cells;
    int first_output, first_channel;

    __device__ const T *grad_of(int query) const
    {
        return tensor_at<T>(o.grad, max(tile.pixel(query), 0), first_output);
    }
    __device__ int pixel_of(int2 cell) const
    {
        return cells.pixel(cell.x, cell.y);
    }
};

template <class T, class Sums>
__device__ __forceinline__ void add_box(Sums &sums, first_grad_memory<T> &memory,
                                        const window_layer<T> &layer, cell_box box)
{
    const int lane = threadIdx.x % WARP, own = threadIdx.x / WARP * ROWS_A_WARP;
    for (int first = 0; first < box.cells(); first += DEPTH) {
        if (first > 0) __syncthreads();
        memory.operands.copy_rows(layer.map, layer.pixel_of(box.cell(first + own + lane)),
                                  layer.first_channel);
        pack<float> weights[2];
        weigh_cells<T>(weights, layer.o.correlation, memory.windows + own,
                       {box.cell(first + lane), box.cell(first + WARP + lane)},
                       [&](int k) { return layer.grad_of(own + k); });
#pragma unroll
        for (int k = 0; k < ROWS_A_WARP; k++) {
            memory.operands.weights[own + k][lane] = T(weights[0].lane[k]);
            memory.operands.weights[own + k][WARP + lane] = T(weights[1].lane[k]);
        }
        await_units();
        sums.multiply(memory.operands, min(box.cells() - first, (int)DEPTH),
                      layer.map.c - layer.first_channel);
    }
}

/* Across a warp, with a unit for each lane. The lanes first work out a cell each. */
template <class T>
__device__ __forceinline__ floats<UNIT<T>> sum_window(const window_layer<T> &layer, int query,
                                                      correlation_window w)
{
    enum { AT_ONCE = 8 };
    const correlation_settings &s = layer.o.correlation;
    const int lane = threadIdx.x % WARP, channel = layer.first_channel + lane * UNIT<T>;
    const cell_box box =
        square_at(w.x, w.y, correlation_cells(&s)).clipped({0, 0, layer.cells.w, layer.cells.h});
    floats<UNIT<T>> sum = {};
    for (int first = 0; first < box.cells(); first += WARP) {
        const int2 cell = box.cell(first + lane);
        const int pixel = layer.pixel_of(cell);
        const float weight =
            cell_gradient<T, true>(layer.grad_of(query), correlation_side(&s), w, cell);
#pragma unroll 1
        for (int from = 0; from < min(box.cells() - first, (int)WARP); from += AT_ONCE) {
            uint4 raw[AT_ONCE];
#pragma unroll
            for (int k = 0; k < AT_ONCE; k++)
                raw[k] = fetch_unit<T>(layer.map, __shfl_sync(ALL_LANES, pixel, from + k), channel);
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
                                              const window_layer<T> &layer)
{
    for (int first = 0; first < QUERIES; first += QUERIES / 2) {
        if (first > 0) __syncthreads();
        for (int k = threadIdx.x / WARP; k < QUERIES / 2; k += WARPS)
            reinterpret_cast<floats<UNIT<T>> *>(memory.scattered_sums[k])[threadIdx.x % WARP] =
                sum_window(layer, first + k, memory.windows[first + k]);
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
    first_grad_kernel(const __grid_constant__ op o, tiling queries, int slices)
{
    extern __shared__ uint4 shared[];
    auto &memory = *reinterpret_cast<first_grad_memory<T> *>(shared);
    const correlation_settings &s = o.correlation;
    unsigned index = blockIdx.x;
    const int first_channel = take(index, slices) * SLICE<T>;
    const int2 corner = queries.corner_of(take(index, queries.tiles));
    const query_tile tile = {queries.plane_of(o.out, index), corner};
    const int side = correlation_cells(&s);

    await_previous_kernel();
    slice_sums<T, TENSOR_CORES> sums;
    for (int set = 0; set < op_coordinate_sets(&o); set++) {
        for (int level = 0; level < s.levels; level++) {
            const window_layer<T> layer = {o,
                                           o.pyramid[level],
                                           tile,
                                           queries.plane_of(o.pyramid[level], index),
                                           correlation_first_channel(&s, set, level),
                                           first_channel};
            const cell_box box = place_windows<T>(threadIdx.x < WARP ? memory.windows : nullptr, o,
                                                  tile, layer.cells, {set, level, side});
            __syncthreads();
            if (s.lookup && is_scattered<TENSOR_CORES>(box, side))
                add_scattered(sums, memory, layer);
            else
                add_box(sums, memory, layer, box);
        }
    }
    sums.template store<T>(o.out, o.addend, tile, first_channel, s.scale);
}

} // namespace

void gpu_correlate_first_grad(gpu_queue *q, const op &o)
{
    const tiling queries(o.out, o.correlation.step);
    with_arithmetic(q->card, o.out.type, [&](auto element, auto tensor_cores) {
        using T = decltype(element);
        const int slices = DIVIDE_UP(o.out.c, SLICE<T>);
        queue_launch(q, "correlation first grad", first_grad_kernel<T, tensor_cores.value>,
                     {(unsigned)queries.planes * queries.tiles * slices, THREADS,
                      sizeof(first_grad_memory<T>)},
                     within_planes(o), queries, slices);
    });
}
