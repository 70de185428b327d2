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
    ROW_BYTES = SLAB_UNITS * UNIT_BYTES,
    STAGE_BYTES = (QUERIES + CHUNK) * ROW_BYTES,
    PAIRS = CHUNK / 4 / 8,
};

struct score_job {
    tiling queries;
    divisor sets, levels;
    divisor pieces, cells; /* along a side: of a window, and of a piece */
    int outputs;           /* along a side of a piece */
    int pitch;             /* between the scores of two queries */
    int stages;
    int parts;      /* blocks for each tile */
    float2 *slopes; /* [pixel][part], for the coordinates' gradient */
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

/* Copies a box's chunks into stages, slab after slab. A thread has one unit of every 32nd row. */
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
            copy_unit(to + k * ROWS_AT_ONCE * ROW_BYTES, from.at(max(pixels[k], 0)),
                      pixels[k] >= 0 && from.lanes > 0);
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

template <class T, bool TENSOR_CORES>
__device__ __forceinline__ void score_box(const score_block &b, const cell_list &cells,
                                          uint32_t stage, int stages)
{
    const int units = tensor_lanes(b.first) / UNIT<T>;
    const uint32_t both = 2 * stage + (stages - 1) * STAGE_BYTES;
    const matrix_rows rows;
    slab_reader<T> reader(b, stages);
    reader.read_next(stage, b, cells);
    for (int first_cell = 0; first_cell < cells.count; first_cell += CHUNK) {
        const bool has_cells = first_cell + first_cell_of_warp() < cells.count;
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
    unsigned index = blockIdx.x;
    const int piece_x = job.pieces.split(index), piece_y = job.pieces.split(index);
    const int tile = job.queries.tiles.split(index);
    const int set = job.sets.split(index), level = job.levels.split(index);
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

    const int part = ((set * job.levels.value + level) * pieces + piece_y) * pieces + piece_x;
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
    score_job job = {tiling(o.in, s.step), divisor(sets),  divisor(s.levels),
                     divisor(pieces),      divisor(cells), outputs};
    job.pitch = cells * cells | 1;
    job.stages = is_from_ampere_on(q->card) ? 2 : 1;
    job.parts = sets * s.levels * pieces * pieces;
    if (o.kind == OP_CORRELATE_COORDS_GRAD)
        job.slopes = queue_scratch<float2>(q, tensor_pixels(o.in) * job.parts);

    const launch_shape shape = {job.queries.planes * job.queries.tiles.value * job.parts, THREADS,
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
