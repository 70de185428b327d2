/* Pooling with large or overlapping windows, one axis at a time, so that a cell costs as much as a
 * window's side and not its area. A block takes a tile of the result for a few channels, four to a
 * thread, and keeps these planes for it (see pool_kinds.cuh):
 *
 *   cells -> rows (folded along x) -> windows (folded along y) -> messages to the rows -> gradient
 *
 * Every step gathers, so there are no atomics. The planes lie in shared memory, whose bandwidth is
 * the limit, or in scratch memory for windows too large for that. */
#include "cuda/ops.cuh"
#include "cuda/pool_kinds.cuh"

enum { THREADS = 512, QUAD = 4 };

/* What a tile covers along one axis. It stores `own`: windows going forward, cells going back. */
struct tile_extent {
    interval own, windows, cells;
};

struct tile_axis {
    window_axis window;
    divisor stride;
    int cells, windows; /* of the whole map */
    int step;           /* from tile to tile */
    divisor tiles;
    int max_cells, max_windows; /* of a tile */

    __device__ interval windows_over(int cell) const
    {
        int reach = cell + window.padding, behind = reach - window.size;
        return {behind < 0 ? 0 : (int)stride.quotient(behind) + 1,
                min((int)stride.quotient(reach) + 1, windows)};
    }
    template <bool BACKWARD>
    __device__ tile_extent extent(int tile) const
    {
        interval own = {tile * step, min((tile + 1) * step, BACKWARD ? cells : windows)},
                 over = own;
        if (BACKWARD) over = {windows_over(own.first).first, windows_over(own.end - 1).end};
        if (interval_count(over) <= 0) return {own, {0, 0}, own};
        interval read = {cells_of_window(window, over.first, cells).first,
                         cells_of_window(window, over.end - 1, cells).end};
        if (BACKWARD) read = {min(read.first, own.first), max(read.end, own.end)};
        return {own, over, read};
    }
};

struct tiling {
    tile_axis y, x;
    int quads;      /* of channels in a tile: the block's x */
    divisor slices; /* runs of that many channels */
    uint32_t tiles; /* in all */
    size_t plane_bytes;
    char *scratch; /* plane_bytes for each block, or NULL to use shared memory */
};

/* One thread's view of a plane: its own channels, at coordinates of the whole map. */
template <class Value>
struct plane {
    lanes<Value, QUAD> *origin;
    int pitch;

    __device__ plane(char *&memory, interval y, interval x) : pitch(interval_count(x))
    {
        auto *start = reinterpret_cast<lanes<Value, QUAD> *>(memory);
        origin = start + threadIdx.x - ((ptrdiff_t)y.first * pitch + x.first) * blockDim.x;
        memory = reinterpret_cast<char *>(start + (size_t)interval_count(y) * pitch * blockDim.x);
    }
    __device__ lanes<Value, QUAD> &operator()(int y, int x) const
    {
        return origin[(ptrdiff_t)(y * pitch + x) * (int)blockDim.x];
    }
};

/* Deals the points of a rectangle out over the block, and waits until all are done. A thread calls
 * fetch(y, x) for BATCH points before visit(y, x, fetched) for each. */
template <int BATCH, class Fetch, class Visit>
static __device__ __forceinline__ void each_point(interval y, interval x, Fetch fetch, Visit visit)
{
    uint32_t width = max(interval_count(x), 1), down = blockDim.y / width,
             along = blockDim.y % width;
    auto next = [&](int2 &at) {
        at.x += along;
        at.y += down + (at.x >= x.end);
        if (at.x >= x.end) at.x -= width;
    };
    int2 at = make_int2(x.first + threadIdx.y % width, y.first + threadIdx.y / width);
    while (at.y < y.end && interval_count(x) > 0) {
        decltype(fetch(0, 0)) fetched[BATCH];
        int2 ahead = at;
#pragma unroll
        for (int i = 0; i < BATCH; i++, next(ahead))
            fetched[i] = fetch(min(ahead.y, y.end - 1), ahead.x);
#pragma unroll
        for (int i = 0; i < BATCH; i++, next(at))
            if (at.y < y.end) visit(at.y, at.x, fetched[i]);
    }
    __syncthreads();
}

template <class Visit>
static __device__ __forceinline__ void each_point(interval y, interval x, Visit visit)
{
    each_point<1>(
        y, x, [](int, int) { return 0; }, [&](int row, int column, int) { visit(row, column); });
}

/* One image's channels that a thread works on. Threads past the last lane only go along. */
template <class T>
struct channel_quad {
    using stored = pack<T, QUAD>;
    static constexpr int BATCH = 32 / sizeof(stored);
    int image, channel;

    __device__ T *at(const tensor &t, int y, int x) const
    {
        return tensor_at<T>(t, ((uint32_t)image * t.h + y) * t.w + x, channel);
    }
    /* Calls visit(y, x, the values of `t` there) for each point; an absent tensor gives zeros. */
    template <class Visit>
    __device__ __forceinline__ void each_value(const tensor &t, interval ys, interval xs,
                                               Visit visit) const
    {
        auto fetch = [&](int y, int x) {
            return channel < t.c ? pack_fetch<QUAD>(at(t, y, x)) : stored{};
        };
        each_point<BATCH>(ys, xs, fetch,
                          [&](int y, int x, stored raw) { visit(y, x, pack_widen(raw)); });
    }
    /* out = result(y, x) + [addend], for each point. */
    template <class Result>
    __device__ __forceinline__ void store_each(const op &o, interval ys, interval xs,
                                               Result result) const
    {
        each_value(o.addend, ys, xs, [&](int y, int x, pack<float, QUAD> sum) {
            lanes<float, QUAD> found = result(y, x);
#pragma unroll
            for (int i = 0; i < QUAD; i++) sum.lane[i] += found.lane[i];
            pack_clear_spare(sum, o.out.c - channel);
            if (channel < tensor_lanes(o.out)) pack_store(at(o.out, y, x), sum);
        });
    }
};

template <class Kind, class Part>
static __device__ __forceinline__ auto fold_along(interval parts, Part part)
{
    return pool_fold<Kind, QUAD>([&](auto visit) {
#pragma unroll 2
        for (int i = parts.first; i < parts.end; i++)
            visit(lanes<typename Kind::state, QUAD>(part(i)));
    });
}

/* The message of a part, from those of its parents. */
template <class Kind, class Parent, class Message>
static __device__ __forceinline__ auto pull_along(lanes<typename Kind::state, QUAD> part,
                                                  interval parents, Parent parent, Message message)
{
    lanes<typename Kind::message, QUAD> total = {};
#pragma unroll 2
    for (int i = parents.first; i < parents.end; i++) {
        auto state = parent(i);
        auto from = message(i);
#pragma unroll
        for (int lane = 0; lane < QUAD; lane++)
            Kind::pull(total.lane[lane], part.lane[lane], state.lane[lane], from.lane[lane]);
    }
    return total;
}

template <class T, class Kind, bool BACKWARD>
static __device__ __forceinline__ void pool_tile(const op &o, const tiling &t, uint32_t tile,
                                                 char *memory)
{
    using state = typename Kind::state;
    using message = typename Kind::message;
    int channel = (int)(t.slices.split(tile) * t.quads + threadIdx.x) * QUAD;
    tile_extent tx = t.x.extent<BACKWARD>((int)t.x.tiles.split(tile));
    tile_extent ty = t.y.extent<BACKWARD>((int)t.y.tiles.split(tile));
    channel_quad<T> mine = {(int)tile, channel};

    plane<state> cells(memory, ty.cells, tx.cells), rows(memory, ty.cells, tx.windows);
    if (Kind::NEEDS_CELLS || !BACKWARD) {
        mine.each_value(o.in, ty.cells, tx.cells, [&](int y, int x, pack<float, QUAD> v) {
            uint32_t position = (y - ty.cells.first) * cells.pitch + x - tx.cells.first;
            cells(y, x) = lanes_from<QUAD>([&](int i) { return Kind::cell(v.lane[i], position); });
        });
        each_point(ty.cells, tx.windows, [&](int y, int x) {
            rows(y, x) = fold_along<Kind>(cells_of_window(t.x.window, x, t.x.cells),
                                          [&](int i) { return cells(y, i); });
        });
    }
    auto window_at = [&](int y, int x) {
        return fold_along<Kind>(cells_of_window(t.y.window, y, t.y.cells),
                                [&](int i) { return rows(i, x); });
    };

    if constexpr (!BACKWARD) {
        mine.store_each(o, ty.own, tx.own, [&](int y, int x) {
            auto whole = window_at(y, x);
            float factor = pool_factor(o, y, x);
            return lanes_from<QUAD>([&](int i) { return factor * Kind::value(whole.lane[i]); });
        });
    } else {
        plane<state> windows(memory, ty.windows, tx.windows);
        plane<message> to_windows(memory, ty.windows, tx.windows),
            to_rows(memory, ty.own, tx.windows);
        mine.each_value(o.grad, ty.windows, tx.windows, [&](int y, int x, pack<float, QUAD> dy) {
            auto whole = window_at(y, x);
            float factor = pool_factor(o, y, x);
            if (Kind::NEEDS_CELLS) windows(y, x) = whole;
            to_windows(y, x) = lanes_from<QUAD>([&](int i) {
                return Kind::seed(whole.lane[i], factor * dy.lane[i], !o.pool.paper_gradient);
            });
        });
        each_point(ty.own, tx.windows, [&](int y, int x) {
            to_rows(y, x) = pull_along<Kind>(
                rows(y, x), t.y.windows_over(y), [&](int i) { return windows(i, x); },
                [&](int i) { return to_windows(i, x); });
        });
        mine.store_each(o, ty.own, tx.own, [&](int y, int x) {
            auto total = pull_along<Kind>(
                cells(y, x), t.x.windows_over(x), [&](int i) { return rows(y, i); },
                [&](int i) { return to_rows(y, i); });
            return lanes_from<QUAD>([&](int i) { return Kind::gradient(total.lane[i]); });
        });
    }
}

template <class T, class Kind, bool BACKWARD>
static __global__ void __launch_bounds__(THREADS, 2)
    pool_tiles_kernel(const __grid_constant__ op o, const __grid_constant__ tiling t)
{
    extern __shared__ uint4 shared[];
    await_previous_kernel();
    char *memory =
        t.scratch ? t.scratch + blockIdx.x * t.plane_bytes : reinterpret_cast<char *>(shared);
    for (uint32_t tile = blockIdx.x; tile < t.tiles; tile += gridDim.x)
        pool_tile<T, Kind, BACKWARD>(o, t, tile, memory);
}

static tile_axis split_axis(window_axis window, int cells, int windows, int pieces, bool backward)
{
    int length = backward ? cells : windows, step = DIVIDE_UP(length, pieces);
    int max_windows = backward ? MIN((step + window.size - 2) / window.stride + 1, windows) : step;
    int read = (max_windows - 1) * window.stride + window.size;
    int max_cells = MIN(backward ? step + 2 * (window.size - 1) : read, cells);
    return {window, divisor(window.stride),           cells,     windows,
            step,   divisor(DIVIDE_UP(length, step)), max_cells, max_windows};
}

static size_t tile_cells(const tiling &t)
{
    return (size_t)t.y.max_cells * t.x.max_cells;
}

template <class Kind>
static tiling make_tiling(const op &o, int quads, int pieces_y, int pieces_x)
{
    bool backward = o.kind == OP_POOL_GRAD;
    const tensor &cells = backward ? o.out : o.in, &windows = backward ? o.grad : o.out;
    tiling t = {split_axis(o.pool.window.y, cells.h, windows.h, pieces_y, backward),
                split_axis(o.pool.window.x, cells.w, windows.w, pieces_x, backward), quads,
                divisor(DIVIDE_UP(ROUND_UP(o.out.c, PACK), quads * QUAD))};
    t.tiles = o.out.n * t.y.tiles.value * t.x.tiles.value * t.slices.value;

    size_t states = tile_cells(t) + (size_t)t.y.max_cells * t.x.max_windows, messages = 0;
    if (backward) {
        states += (size_t)t.y.max_windows * t.x.max_windows;
        messages = (size_t)(t.y.max_windows + t.y.step) * t.x.max_windows;
    }
    t.plane_bytes =
        (states * sizeof(typename Kind::state) + messages * sizeof(typename Kind::message)) *
        quads * QUAD;
    return t;
}

/* Two blocks to a multiprocessor let one load while the other works. */
static bool fits_shared(const gpu_card &card, const tiling &t)
{
    return t.plane_bytes + 1024 <= card.shared_bytes / 2;
}

/* In visits to a quad. Small tiles repeat their neighbours' cells, narrow ones waste the rest of a
 * cache line, and large ones leave multiprocessors idle or spill out of shared memory. */
static double tiling_cost(const gpu_card &card, const tiling &t)
{
    double tile = (double)tile_cells(t) * (t.quads + 1) + 2 * THREADS;
    return DIVIDE_UP(t.tiles, card.multiprocessors) * tile * (fits_shared(card, t) ? 1 : 8);
}

template <class Kind>
static tiling choose_tiling(const gpu_card &card, const op &o)
{
    tiling best = make_tiling<Kind>(o, 1, 1, 1);
    for (int quads = 1; quads <= 16; quads *= 2)
        for (int pieces_y = 1; pieces_y < 2 * o.out.h; pieces_y *= 2)
            for (int pieces_x = 1; pieces_x < 2 * o.out.w; pieces_x *= 2) {
                tiling t = make_tiling<Kind>(o, quads, pieces_y, pieces_x);
                bool countable =
                    (double)o.out.n * t.y.tiles.value * t.x.tiles.value * t.slices.value <
                    INT32_MAX;
                if (countable && tiling_cost(card, t) < tiling_cost(card, best)) best = t;
            }
    return best;
}

/* Returns false if a tile has more cells than this kind can tell apart. */
template <class T, class Kind>
static bool pool_in_tiles(gpu_queue *q, const op &o)
{
    tiling t = choose_tiling<Kind>(q->card, o);
    if (tile_cells(t) - 1 > Kind::LAST_POSITION) return false;
    launch_shape shape = {t.tiles, dim3(t.quads, THREADS / t.quads), t.plane_bytes};
    if (!fits_shared(q->card, t)) {
        shape.grid.x = MIN(t.tiles, (uint32_t)q->card.multiprocessors);
        shape.shared_bytes = 0;
        t.scratch = queue_scratch<char>(q, shape.grid.x * t.plane_bytes);
    }
    if (o.kind == OP_POOL)
        queue_launch(q, "pool tiles", pool_tiles_kernel<T, Kind, false>, shape, o, t);
    else
        queue_launch(q, "pool grad tiles", pool_tiles_kernel<T, Kind, true>, shape, o, t);
    return true;
}

void gpu_pool_tiles(gpu_queue *q, const op &o)
{
    with_pooling(o, [&](auto element, auto kind) {
        using T = decltype(element);
        if (!pool_in_tiles<T, decltype(kind)>(q, o)) pool_in_tiles<T, wide_max_pooling>(q, o);
    });
}
