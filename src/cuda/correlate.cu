/* OP_CORRELATE, and the gradient of its coordinates, which needs the same scores.
 *
 * A block has one tile of queries and one window of each, or a square piece of a large one. It goes
 * through their box 128 cells and 128 bytes of channels at a time, and keeps the scores that fall
 * in a query's window in shared memory. Then a warp blends the outputs of one query at a time, so
 * that its stores are adjacent. The limit is the bandwidth of L2, for scattered windows too. */
#include "cuda/activation.cuh"
#include "cuda/correlate.cuh"
#include "cuda/ops.cuh"

using namespace correlate;

namespace
{

enum {
    PIECE_CELLS = 11, /* along a side */
    CHUNK = 128,      /* cells */
    SLAB_UNITS = 8,
    STAGE_UNITS = (QUERIES + CHUNK) * SLAB_UNITS,
    OUTPUTS_A_LANE = DIVIDE_UP(PIECE_CELLS * PIECE_CELLS, WARP),
};

struct score_job {
    tiling queries;
    int sets;
    int pieces, outputs, cells; /* along a side: of a window, of a piece, and of a piece */
    int pitch;                  /* between the scores of two queries */
    int stages;
    float2 *slopes; /* [pixel][set][level][piece], for the coordinates' gradient */
};

/* A query's scores are in the order of its outputs. */
struct score_table {
    float *scores;
    int pitch, side, across, down;

    __device__ float &at(int query, int i, int j) const
    {
        return scores[query * pitch + i * across + j * down];
    }
};

struct score_block {
    const tensor &first, &second;
    query_tile tile;
    plane cells;
    placed_window *windows;
    score_table table;
};

/* A stage has a row for each query, then one for each cell. Rows are swizzled, so that the same
 * unit of 8 of them is in different banks. */
__device__ __forceinline__ uint4 *unit_in(uint4 *stage, int row, int unit)
{
    return stage + row * SLAB_UNITS + (unit ^ row % 8);
}

using chunk_sums = warp_sums<CHUNK / 4 / 8>;
constexpr int PAIRS = CHUNK / 4 / 8;

__device__ __forceinline__ int first_cell_of_warp()
{
    return chunk_sums::quarter() * (CHUNK / 4);
}

__device__ __forceinline__ int cell_of(int pair, int second)
{
    return first_cell_of_warp() + 8 * pair + threadIdx.x % 4 * 2 + second;
}

template <class T>
__device__ __forceinline__ void multiply_on_tensor_cores(chunk_sums &sums, uint4 *stage, int units)
{
    const int lane = threadIdx.x % WARP, query = sums.first_row() + lane % 16;
    const int cell = QUERIES + first_cell_of_warp() + lane % 8 + lane / 16 * 8;
#pragma unroll
    for (int unit = 0; unit < SLAB_UNITS; unit += 2) {
        if (unit >= units) break;
        uint32_t a[2][4], b[4];
#pragma unroll
        for (int i = 0; i < 2; i++)
            load_matrices<false>(a[i],
                                 shared_address(unit_in(stage, query + 16 * i, unit + lane / 16)));
#pragma unroll
        for (int pair = 0; pair < PAIRS; pair += 2) {
            load_matrices<false>(
                b, shared_address(unit_in(stage, cell + 8 * pair, unit + lane / 8 % 2)));
#pragma unroll
            for (int i = 0; i < 2; i++) {
                mma_16x8x16<T>(sums.fragments[i][pair], a[i], b[0], b[1]);
                mma_16x8x16<T>(sums.fragments[i][pair + 1], a[i], b[2], b[3]);
            }
        }
    }
}

template <class T>
__device__ __forceinline__ void multiply_plainly(chunk_sums &sums, uint4 *stage, int units)
{
#pragma unroll 1
    for (int unit = 0; unit < units; unit++) {
        floats<UNIT<T>> a[chunk_sums::ROWS];
#pragma unroll
        for (int i = 0; i < chunk_sums::ROWS; i++)
            a[i] = widen<T>(*unit_in(stage, sums.row(i), unit));
#pragma unroll
        for (int j = 0; j < 2 * PAIRS; j++) {
            auto b = widen<T>(*unit_in(stage, QUERIES + cell_of(j / 2, j % 2), unit));
#pragma unroll
            for (int k = 0; k < UNIT<T>; k++)
#pragma unroll
                for (int i = 0; i < chunk_sums::ROWS; i++)
                    sums.at(i, j / 2, j % 2) += a[i].at[k] * b.at[k];
        }
    }
}

__device__ __forceinline__ void keep_scores(const score_block &b, chunk_sums &sums, cell_box box,
                                            int first_cell)
{
    int2 corners[chunk_sums::ROWS];
#pragma unroll
    for (int i = 0; i < chunk_sums::ROWS; i++)
        corners[i] = {b.windows[sums.row(i)].x, b.windows[sums.row(i)].y};
#pragma unroll
    for (int j = 0; j < 2 * PAIRS; j++) {
        int2 cell = box.cell(first_cell + cell_of(j / 2, j % 2));
#pragma unroll
        for (int i = 0; i < chunk_sums::ROWS; i++) {
            unsigned x = cell.x - corners[i].x, y = cell.y - corners[i].y;
            if (max(x, y) < (unsigned)b.table.side)
                b.table.at(sums.row(i), x, y) = sums.at(i, j / 2, j % 2);
        }
    }
}

/* Copies the box's chunks into stages, slab after slab. A thread has one unit of every 32nd row. */
template <class T>
struct slab_reader {
    enum { ROWS_AT_ONCE = THREADS / SLAB_UNITS, OF_QUERIES = QUERIES / ROWS_AT_ONCE };
    int pixels[(QUERIES + CHUNK) / ROWS_AT_ONCE];
    int first_cell = 0, channel = 0;

    __device__ explicit slab_reader(query_tile tile)
    {
#pragma unroll
        for (int k = 0; k < OF_QUERIES; k++) pixels[k] = tile.pixel(row(k));
    }
    static __device__ int row(int k)
    {
        return k * ROWS_AT_ONCE + threadIdx.x / SLAB_UNITS;
    }
    __device__ void read_next(uint4 *stage, const score_block &b, cell_box box)
    {
        if (first_cell >= box.cells()) return;
        const int unit = threadIdx.x % SLAB_UNITS;
        if (channel == 0) {
#pragma unroll
            for (int k = OF_QUERIES; k < COUNT_OF(pixels); k++) {
                int2 cell = box.cell(first_cell + row(k) - QUERIES);
                pixels[k] = b.cells.pixel(cell.x, cell.y);
            }
        }
#pragma unroll
        for (int k = 0; k < COUNT_OF(pixels); k++)
            copy_unit<T>(unit_in(stage, row(k), unit), k < OF_QUERIES ? b.first : b.second,
                         pixels[k], channel + unit * UNIT<T>);
        channel += SLAB_UNITS * UNIT<T>;
        if (channel < b.first.c) return;
        channel = 0;
        first_cell += CHUNK;
    }
};

template <class T, bool TENSOR_CORES>
__device__ __forceinline__ void score_box(const score_block &b, cell_box box, uint4 *stages,
                                          int stage_count)
{
    const int units = tensor_lanes(b.first) / UNIT<T>;
    uint4 *stage = stages, *other = stages + (stage_count - 1) * STAGE_UNITS;
    slab_reader<T> reader(b.tile);
    reader.read_next(stage, b, box);
    for (int first_cell = 0; first_cell < box.cells(); first_cell += CHUNK) {
        const bool has_cells = first_cell + first_cell_of_warp() < box.cells();
        chunk_sums sums;
        for (int unit = 0; unit < units; unit += SLAB_UNITS) {
            await_units();
            if (stage_count > 1) reader.read_next(other, b, box);
            if (has_cells) {
                if constexpr (!TENSOR_CORES)
                    multiply_plainly<T>(sums, stage, min(units - unit, (int)SLAB_UNITS));
                else if constexpr (HAS_MMA)
                    multiply_on_tensor_cores<T>(sums, stage, units - unit);
            }
            if (stage_count == 1) {
                __syncthreads();
                reader.read_next(other, b, box);
            }
            uint4 *used = stage;
            stage = other;
            other = used;
        }
        if (has_cells) keep_scores(b, sums, box, first_cell);
    }
}

/* A warp takes a query. Each 8 lanes read a line of channels from each of several cells. */
template <class T>
__device__ __forceinline__ void score_scattered(const score_block &b)
{
    enum { TEAM = 8, TEAMS = WARP / TEAM, CELLS = 5 };
    const int lane = threadIdx.x % WARP, side = b.table.side;
    for (int query = threadIdx.x / WARP; query < QUERIES; query += WARPS) {
        const correlation_window w = b.windows[query];
        const cell_box box = square_at(w.x, w.y, side).clipped({0, 0, b.cells.w, b.cells.h});
        for (int first = 0; first < box.cells(); first += TEAMS * CELLS) {
            int pixels[CELLS], places[CELLS];
            float sums[CELLS] = {};
#pragma unroll
            for (int k = 0; k < CELLS; k++) {
                int2 cell = box.cell(first + k * TEAMS + lane / TEAM);
                pixels[k] = b.cells.pixel(cell.x, cell.y);
                places[k] = (cell.x - w.x) + min(cell.y - w.y, side) * WARP;
            }
#pragma unroll 2
            for (int c = lane % TEAM * UNIT<T>; c < b.first.c; c += TEAM * UNIT<T>) {
                uint4 raw[CELLS];
#pragma unroll
                for (int k = 0; k < CELLS; k++) raw[k] = fetch_unit<T>(b.second, pixels[k], c);
                auto own = widen<T>(fetch_unit<T>(b.first, b.tile.pixel(query), c));
#pragma unroll
                for (int k = 0; k < CELLS; k++) {
                    auto cell = widen<T>(raw[k]);
#pragma unroll
                    for (int i = 0; i < UNIT<T>; i++) sums[k] += own.at[i] * cell.at[i];
                }
            }
#pragma unroll
            for (int k = 0; k < CELLS; k++) {
                for (int d = TEAM / 2; d > 0; d /= 2)
                    sums[k] += __shfl_xor_sync(ALL_LANES, sums[k], d);
                if (lane % TEAM == 0 && pixels[k] >= 0)
                    b.table.at(query, places[k] % WARP, places[k] / WARP) = sums[k];
            }
        }
    }
}

/* The outputs that a lane handles, for every query. */
struct lane_outputs {
    int places[OUTPUTS_A_LANE];   /* among a query's scores */
    int channels[OUTPUTS_A_LANE]; /* or -1 */

    __device__ lane_outputs(const correlation_settings &s, const score_job &job,
                            window_choice choice)
    {
#pragma unroll
        for (int k = 0; k < OUTPUTS_A_LANE; k++) {
            unsigned slow = k * WARP + threadIdx.x % WARP;
            int fast = take(slow, job.outputs);
            int i = choice.offset.x + (s.lookup ? slow : fast);
            int j = choice.offset.y + (s.lookup ? fast : slow);
            bool exists = (int)slow < job.outputs && max(i, j) < correlation_side(&s);
            places[k] = exists ? slow * job.cells + fast : 0;
            channels[k] = exists ? correlation_first_channel(&s, choice.set, choice.level) +
                                       correlation_channel(&s, i, j)
                                 : -1;
        }
    }
};

__device__ __forceinline__ correlation_corners scores_around(score_table t, int query, int place)
{
    const float *at = &t.at(query, 0, 0) + place;
    return {at[0], at[t.side], at[1], at[t.side + 1]};
}

template <class T>
__device__ __forceinline__ void store_outputs(const op &o, const score_block &b, lane_outputs own,
                                              bool clears_spare_lanes)
{
    const correlation_settings &s = o.correlation;
    for (int query = threadIdx.x / WARP; query < QUERIES; query += WARPS) {
        const int pixel = b.tile.pixel(query), spare = o.out.c + threadIdx.x % WARP;
        if (pixel < 0) continue;
        const correlation_window w = b.windows[query];
        float values[OUTPUTS_A_LANE];
#pragma unroll
        for (int k = 0; k < OUTPUTS_A_LANE; k++)
            values[k] =
                s.scale * (s.lookup
                               ? correlation_blend(w, scores_around(b.table, query, own.places[k]))
                               : (&b.table.at(query, 0, 0))[own.places[k]]);
        replace_by_values(o.activation, values);
        T *out = tensor_at<T>(o.out, pixel, 0);
#pragma unroll
        for (int k = 0; k < OUTPUTS_A_LANE; k++)
            if (own.channels[k] >= 0) out[own.channels[k]] = T(values[k]);
        if (clears_spare_lanes && spare < tensor_lanes(o.out)) out[spare] = T(0.0f);
    }
}

/* `slopes` is the block's entry for pixel 0, and `pitch` leads to the next pixel's. */
template <class T>
__device__ __forceinline__ void store_slopes(float2 *slopes, size_t pitch, const op &o,
                                             const score_block &b, lane_outputs own, float scale)
{
#pragma unroll 2
    for (int query = threadIdx.x / WARP; query < QUERIES; query += WARPS) {
        const int pixel = b.tile.pixel(query);
        const correlation_window w = b.windows[query];
        float2 sum = {0.0f, 0.0f};
#pragma unroll
        for (int k = 0; k < OUTPUTS_A_LANE; k++) {
            if (pixel < 0 || own.channels[k] < 0) continue;
            float grad = *tensor_at<T>(o.grad, pixel, own.channels[k]);
            correlation_corners around = scores_around(b.table, query, own.places[k]);
            sum.x += grad * correlation_slope_across(w, around);
            sum.y += grad * correlation_slope_down(w, around);
        }
        for (int d = WARP / 2; d > 0; d /= 2) {
            sum.x += __shfl_xor_sync(ALL_LANES, sum.x, d);
            sum.y += __shfl_xor_sync(ALL_LANES, sum.y, d);
        }
        if (pixel >= 0 && threadIdx.x % WARP == 0)
            slopes[pixel * pitch] = {scale * sum.x, scale * sum.y};
    }
}

template <class T, bool TENSOR_CORES>
__global__ void __launch_bounds__(THREADS, TENSOR_CORES ? 3 : 2)
    score_kernel(const __grid_constant__ op o, const __grid_constant__ score_job job)
{
    extern __shared__ __align__(128) uint4 stages[];
    const correlation_settings &s = o.correlation;
    const int pieces = job.pieces * job.pieces;
    unsigned index = blockIdx.x;
    const int piece = take(index, pieces), tile = take(index, job.queries.tiles);
    const int set = take(index, job.sets), level = take(index, s.levels);
    const window_choice choice = {
        set,
        level,
        job.cells,
        {piece % job.pieces * job.outputs, piece / job.pieces * job.outputs}};
    auto *windows = reinterpret_cast<placed_window *>(stages + job.stages * STAGE_UNITS);
    const score_block b = {o.in,
                           o.pyramid[level],
                           {job.queries.plane_of(o.in, index), job.queries.corner_of(tile)},
                           job.queries.plane_of(o.pyramid[level], index),
                           windows,
                           {reinterpret_cast<float *>(windows + QUERIES), job.pitch, job.cells,
                            s.lookup ? job.cells : 1, s.lookup ? 1 : job.cells}};
    for (int i = threadIdx.x; i < QUERIES / 4 * job.pitch; i += THREADS)
        reinterpret_cast<float4 *>(b.table.scores)[i] = {};

    await_previous_kernel();
    cell_box box =
        place_windows<T>(threadIdx.x < WARP ? windows : nullptr, o, b.tile, b.cells, choice);
    if (is_scattered<TENSOR_CORES>(box, job.cells)) {
        __syncthreads();
        score_scattered<T>(b);
    } else {
        score_box<T, TENSOR_CORES>(b, box, stages, job.stages);
    }
    __syncthreads();

    const int part = (set * s.levels + level) * pieces + piece;
    const lane_outputs own(s, job, choice);
    if (o.kind == OP_CORRELATE)
        store_outputs<T>(o, b, own, part == job.sets * s.levels * pieces - 1);
    else
        store_slopes<T>(job.slopes + part, (size_t)job.sets * s.levels * pieces, o, b, own,
                        correlation_slope_scale(&s, level));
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
    score_job job = {tiling(o.in, s.step), op_coordinate_sets(&o)};
    job.pieces = DIVIDE_UP(correlation_side(&s), PIECE_CELLS - s.lookup);
    job.outputs = DIVIDE_UP(correlation_side(&s), job.pieces);
    job.cells = job.outputs + s.lookup;
    job.pitch = job.cells * job.cells | 1;
    job.stages = is_from_ampere_on(q->card) ? 2 : 1;
    const int parts = s.levels * job.pieces * job.pieces;
    if (o.kind == OP_CORRELATE_COORDS_GRAD)
        job.slopes = queue_scratch<float2>(q, tensor_pixels(o.in) * job.sets * parts);

    const launch_shape shape = {(unsigned)job.queries.planes * job.queries.tiles * job.sets * parts,
                                THREADS,
                                job.stages * STAGE_UNITS * sizeof(uint4) +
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
                     {blocks, THREADS}, o.out, o.addend, job.slopes, parts);
    });
}
