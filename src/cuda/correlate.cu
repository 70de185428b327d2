/* OP_CORRELATE, and the gradient of its coordinates, which needs the same scores. A block has one
 * tile of queries and one window of each, or a square piece of a large one. Once it has their
 * scores (correlate_scores.cuh), a warp blends the outputs of a row of the tile, with a query's
 * stores side by side. The limit is shared memory. */
#include "cuda/activation.cuh"
#include "cuda/correlate_scores.cuh"
#include "cuda/ops.cuh"

using namespace correlate;

namespace
{

enum { PIECE_CELLS = 11 }; /* along a side */

struct score_job {
    tiling queries;
    divisor sets, coarse_levels;
    unsigned level_blocks;
    divisor pieces, cells; /* along a side: of a window, and of a piece */
    int outputs;           /* along a side of a piece */
    int pitch;             /* between the scores of two queries */
    int stages;
    int parts;      /* blocks for each tile */
    float2 *slopes; /* [pixel][part], for the coordinates' gradient */
};

/* A warp's lanes share out the piece's outputs. Calls body(place among a query's scores, channel)
 * for each of this lane's. */
template <class Body>
__device__ __forceinline__ void for_each_output(const correlation_settings &s, const score_job &job,
                                                window_choice choice, Body body)
{
#pragma unroll 1
    for (unsigned place = threadIdx.x % WARP; place < job.outputs * job.cells.value;
         place += WARP) {
        unsigned slow = place, fast = job.cells.split(slow);
        const int i = choice.offset.x + (s.lookup ? slow : fast);
        const int j = choice.offset.y + (s.lookup ? fast : slow);
        if ((int)fast < job.outputs && max(i, j) < correlation_side(&s))
            body(place, correlation_first_channel(&s, choice.set, choice.level) +
                            correlation_channel(&s, i, j));
    }
}

__device__ __forceinline__ correlation_corners scores_around(score_table t, int query, int place)
{
    const uint32_t at = shared_address(t.scores + place) + query * 4 * t.pitch,
                   next = at + 4 * t.side;
    return {shared_at<float>(at), shared_at<float>(next), shared_at<float>(at + 4),
            shared_at<float>(next + 4)};
}

template <class T>
__device__ __forceinline__ void store_outputs(const op &o, const score_job &job,
                                              const score_block &b, window_choice choice)
{
    const correlation_settings &s = o.correlation;
    const query_row row(b.tile);
    correlation_corners shares[TILE];
#pragma unroll
    for (int k = 0; k < TILE; k++)
        shares[k] = correlation_shares(b.windows[row.first + k], s.scale);
    for_each_output(s, job, choice, [&](int place, int channel) {
        float values[TILE];
        if (s.lookup) {
#pragma unroll
            for (int k = 0; k < TILE; k++)
                values[k] =
                    correlation_blend(shares[k], scores_around(b.table, row.first + k, place));
        } else {
#pragma unroll
            for (int k = 0; k < TILE; k++) values[k] = s.scale * b.table.of(row.first + k)[place];
        }
        replace_by_values(o.activation, values);
        row.store(channel_run<T>(o.out, channel), values);
    });
}

template <class T>
__device__ __forceinline__ void clear_spare_lanes(const tensor &out, query_tile tile)
{
    const int pixel = tile.pixel(threadIdx.x);
    if (threadIdx.x >= QUERIES || pixel < 0) return;
    for (int c = out.c; c < tensor_lanes(out); c++) *tensor_at<T>(out, pixel, c) = T(0.0f);
}

template <class T>
__device__ __forceinline__ void store_slopes(const op &o, const score_job &job,
                                             const score_block &b, window_choice choice, int part)
{
    const query_row row(b.tile);
    if (row.count <= 0) return;
    float2 sums[TILE] = {};
    for_each_output(o.correlation, job, choice, [&](int place, int channel) {
        const channel_run<T> grads(o.grad, channel);
#pragma unroll
        for (int k = 0; k < TILE; k++) {
            const float grad = *grads.at(row.pixel_of(min(k, row.count - 1)));
            const correlation_corners around = scores_around(b.table, row.first + k, place);
            sums[k].x += grad * correlation_slope_across(b.windows[row.first + k], around);
            sums[k].y += grad * correlation_slope_down(b.windows[row.first + k], around);
        }
    });
    const float scale = correlation_slope_scale(&o.correlation, choice.level);
#pragma unroll
    for (int k = 0; k < TILE; k++) {
        for (int d = WARP / 2; d > 0; d /= 2) {
            sums[k].x += __shfl_xor_sync(ALL_LANES, sums[k].x, d);
            sums[k].y += __shfl_xor_sync(ALL_LANES, sums[k].y, d);
        }
        if (k < row.count && threadIdx.x % WARP == 0)
            job.slopes[(size_t)row.pixel_of(k) * job.parts + part] = {scale * sums[k].x,
                                                                      scale * sums[k].y};
    }
}

template <class T, bool TENSOR_CORES>
__global__ void __launch_bounds__(THREADS, TENSOR_CORES ? 3 : 2)
    score_kernel(const __grid_constant__ op o, const __grid_constant__ score_job job)
{
    extern __shared__ __align__(ROW_BYTES) char stages[];
    const bool lookup = o.correlation.lookup;
    /* The finest level has the largest boxes, so all its blocks start first. */
    unsigned index = blockIdx.x;
    int level = 0;
    if (index >= job.level_blocks) {
        index -= job.level_blocks;
        level = 1 + job.coarse_levels.split(index);
    }
    const int piece_x = job.pieces.split(index), piece_y = job.pieces.split(index);
    const int tile = job.queries.tiles.split(index);
    const int set = job.sets.split(index);
    const int outputs = job.outputs, pieces = job.pieces.value;
    const int side = job.cells.value;
    const window_choice choice = {set, level, side, {piece_x * outputs, piece_y * outputs}};
    auto *windows = reinterpret_cast<placed_window *>(stages + job.stages * STAGE_BYTES);
    const score_block b = {o.in,
                           o.pyramid[level],
                           {job.queries.plane_of(o.in, index), job.queries.corner_of(tile)},
                           job.queries.plane_of(o.pyramid[level], index),
                           windows,
                           {reinterpret_cast<float *>(windows + QUERIES), job.pitch, side,
                            lookup ? side : 1, lookup ? 1 : side}};
    __shared__ cell_box box;
#pragma unroll 1
    for (int i = threadIdx.x; i < QUERIES / 4 * job.pitch; i += THREADS)
        reinterpret_cast<float4 *>(b.table.scores)[i] = {};

    await_previous_kernel();
    if (threadIdx.x < WARP) place_windows<T>(windows, &box, o, b.tile, b.cells, choice);
    __syncthreads();
    if (is_scattered<TENSOR_CORES>(box, side))
        score_scattered<T>(b);
    else
        score_box<T, TENSOR_CORES>(b, cell_list(box), shared_address(stages), job.stages);
    __syncthreads();

    const int part = ((set * o.correlation.levels + level) * pieces + piece_y) * pieces + piece_x;
    if (o.kind != OP_CORRELATE) return store_slopes<T>(o, job, b, choice, part);
    store_outputs<T>(o, job, b, choice);
    if (part == job.parts - 1) clear_spare_lanes<T>(o.out, b.tile);
}

/* A thread has one pair of the coordinates' lanes. */
template <class T>
__global__ void __launch_bounds__(THREADS)
    total_slopes_kernel(tensor out, tensor addend, const float2 *slopes, int parts)
{
    await_previous_kernel();
    const size_t index = (size_t)blockIdx.x * THREADS + threadIdx.x;
    const int pairs = tensor_lanes(out) / 2, set = (int)(index % pairs), sets = out.c / 2;
    const size_t pixel = index / pairs;
    if (pixel >= tensor_pixels(out)) return;
    float2 sum = tensor_exists(addend) ? load_pair(tensor_at<T>(addend, pixel, 2 * set)) : float2{};
    for (int part = 0; set < sets && part < parts; part++) {
        float2 slope = slopes[(pixel * sets + set) * parts + part];
        sum = {sum.x + slope.x, sum.y + slope.y};
    }
    store_pair(tensor_at<T>(out, pixel, 2 * set), sum.x, sum.y);
}

} // namespace

void gpu_correlate(gpu_queue *q, const op &o)
{
    const correlation_settings &s = o.correlation;
    const int sets = op_coordinate_sets(&o);
    const int pieces = DIVIDE_UP(correlation_side(&s), PIECE_CELLS - s.lookup);
    const int outputs = DIVIDE_UP(correlation_side(&s), pieces), cells = outputs + s.lookup;
    score_job job = {tiling(o.in, s.step), divisor(sets), divisor(MAX(s.levels - 1, 1))};
    job.level_blocks = job.queries.planes * job.queries.tiles.value * sets * pieces * pieces;
    job.pieces = divisor(pieces);
    job.cells = divisor(cells);
    job.outputs = outputs;
    job.pitch = cells * cells | 1;
    job.stages = is_from_ampere_on(q->card) ? 2 : 1;
    job.parts = sets * s.levels * pieces * pieces;
    if (o.kind == OP_CORRELATE_COORDS_GRAD)
        job.slopes = queue_scratch<float2>(q, tensor_pixels(o.in) * job.parts);

    const launch_shape shape = {job.level_blocks * s.levels, THREADS,
                                job.stages * STAGE_BYTES +
                                    QUERIES * (sizeof(placed_window) + job.pitch * sizeof(float))};
    with_arithmetic(q->card, o.in.type, [&](auto element, auto tensor_cores) {
        queue_launch(q, "correlation scores", score_kernel<decltype(element), tensor_cores.value>,
                     shape, within_planes(o), job);
    });
    if (o.kind == OP_CORRELATE) return;

    const auto blocks =
        (unsigned)DIVIDE_UP(tensor_pixels(o.out) * tensor_lanes(o.out) / 2, THREADS);
    with_element_type(o.out.type, [&](auto element) {
        queue_launch(q, "correlation slopes", total_slopes_kernel<decltype(element)>,
                     {blocks, THREADS}, o.out, o.addend, job.slopes, job.parts / sets);
    });
}
