/* The first step of either map's gradient. A block places one window of each query of a tile. In a
 * lookup it also takes the outputs' gradients back through the blend, to a weight for each cell. A
 * warp has a row of the tile, and its lanes share out the cells. The limit is the loads. */
#include "cuda/correlate_grad.cuh"

namespace correlate
{

template <class T>
static __device__ __forceinline__ void weigh_cells(const op &o, const window_table &table,
                                                   query_tile tile, const placed_window *windows,
                                                   int first_output, int first_weight)
{
    const query_row row(tile);
    const unsigned outputs = table.side - 1;
    if (row.count <= 0) return;
    correlation_corners shares[TILE];
#pragma unroll
    for (int k = 0; k < TILE; k++) shares[k] = correlation_shares(windows[row.first + k], 1.0f);
#pragma unroll 1
    for (int cell = threadIdx.x % WARP; cell < table.side * table.side; cell += WARP) {
        const unsigned i = (unsigned)cell / table.side, j = cell - i * table.side;
        const channel_run<T> grads(o.grad, first_output + i * outputs + j);
        float values[TILE];
#pragma unroll
        for (int k = 0; k < TILE; k++) {
            const T *here = grads.at(row.pixel_of(min(k, row.count - 1))), *before = here - outputs;
            auto output = [&](const T *at, unsigned x, unsigned y) {
                return value_of<T>(max(x, y) < outputs ? *reinterpret_cast<const bits_of<T> *>(at)
                                                       : 0);
            };
            values[k] = correlation_blend(shares[k], {output(here, i, j), output(before, i - 1, j),
                                                      output(here - 1, i, j - 1),
                                                      output(before - 1, i - 1, j - 1)});
        }
        row.store(channel_run<T>(table.weights, first_weight + cell), values);
    }
}

/* o.in has the queries' shape, o.pyramid that of the table's levels, and the first of those is
 * o.correlation.level. */
template <class T>
static __global__ void __launch_bounds__(THREADS)
    windows_kernel(const __grid_constant__ op o, const __grid_constant__ window_table table)
{
    __shared__ placed_window windows[QUERIES];
    const correlation_settings &s = o.correlation;
    unsigned index = blockIdx.x;
    const int2 corner = table.queries.corner_of(table.queries.tiles.split(index));
    const int set = table.sets.split(index), level = table.levels.split(index);
    const query_tile tile = {table.queries.plane_of(o.in, index), corner};
    await_previous_kernel();
    if (threadIdx.x < WARP)
        place_windows<T>(windows, table.boxes + blockIdx.x, o, tile,
                         table.queries.plane_of(o.pyramid[level], index),
                         {set, s.level + level, table.side});
    __syncthreads();
    if (threadIdx.x < QUERIES)
        table.corners[(size_t)blockIdx.x * QUERIES + threadIdx.x] = {windows[threadIdx.x].x,
                                                                     windows[threadIdx.x].y};
    if (s.lookup)
        weigh_cells<T>(o, table, tile, windows, correlation_first_channel(&s, set, s.level + level),
                       (set * table.levels.value + level) * table.side * table.side);
}

window_table make_window_table(gpu_queue *q, const op &o, const tensor &queries, const tensor *maps,
                               int first_level, int count)
{
    const bool lookup = o.correlation.lookup;
    const int sets = op_coordinate_sets(&o), side = correlation_cells(&o.correlation);
    window_table table = {tiling(queries, o.correlation.step),
                          divisor(sets),
                          divisor(count),
                          side,
                          lookup ? side : 1,
                          lookup ? 1 : side};
    const unsigned items = table.queries.planes * count * sets * table.queries.tiles.value;
    table.boxes = queue_scratch<cell_box>(q, items);
    table.corners = queue_scratch<int2>(q, (size_t)items * QUERIES);
    table.weights = o.grad;
    if (lookup) {
        table.weights.c = table.weights.stride = sets * count * side * side;
        table.weights.data = queue_scratch<char>(q, tensor_span(table.weights));
    }

    op shapes = within_planes(o);
    shapes.in = queries;
    shapes.correlation.level = first_level;
    for (int level = 0; level < count; level++) shapes.pyramid[level] = maps[level];
    with_element_type(o.grad.type, [&](auto element) {
        queue_launch(q, "correlation windows", windows_kernel<decltype(element)>,
                     {items, lookup ? (unsigned)THREADS : QUERIES}, shapes, table);
    });
    return table;
}

} // namespace correlate
