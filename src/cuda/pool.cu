/* Pooling whose windows a thread or a block can take whole. Each reads its input once and is bound
 * by memory. Other windows go to pool_tiles.cu. */
#include "cuda/ops.cuh"
#include "cuda/pool_kinds.cuh"
#include "cuda/strips.cuh"

enum { RESIDENT = 4 }; /* blocks on a multiprocessor, roughly */

/* A thread's place on a map that is walked in strips, one pixel for each thread. */
struct place {
    int image, y, x;
};

struct map_shape {
    divisor height, width;

    __device__ place locate(uint32_t pixel) const
    {
        int x = (int)width.split(pixel), y = (int)height.split(pixel);
        return {(int)pixel, y, x};
    }
};

static __device__ __forceinline__ uint32_t pixel_at(const tensor &t, int image, int y, int x)
{
    return ((uint32_t)image * t.h + y) * t.w + x;
}

/* The ROWS x COLUMNS cells from the corner of one window, with those of the window in registers. */
template <class T, class Kind, int ROWS, int COLUMNS>
struct held_window {
    static constexpr int CELLS = ROWS * COLUMNS;
    pack<T> cells[CELLS];
    place corner;

    __device__ __forceinline__ held_window(const op &o, const tensor &map, place at, int channel)
    {
        const window &w = o.pool.window;
        corner = {at.image, at.y * w.y.stride - w.y.padding, at.x * w.x.stride - w.x.padding};
#pragma unroll
        for (int i = 0; i < CELLS; i++) {
            cells[i] = pack_of<T>(Kind::ABSENT);
            if ((Kind::NEEDS_CELLS || o.kind == OP_POOL) && covers(map, i, w.y.size, w.x.size))
                cells[i] = pack_fetch(tensor_at<T>(o.in, pixel(map, i), channel));
        }
    }
    __device__ __forceinline__ bool covers(const tensor &map, int i, int height, int width) const
    {
        int row = i / COLUMNS, column = i % COLUMNS;
        return (row < height & (uint32_t)(corner.y + row) < (uint32_t)map.h) &
               (column < width & (uint32_t)(corner.x + column) < (uint32_t)map.w);
    }
    __device__ __forceinline__ uint32_t pixel(const tensor &map, int i) const
    {
        return pixel_at(map, corner.image, corner.y, corner.x) + i / COLUMNS * map.w + i % COLUMNS;
    }
    __device__ __forceinline__ auto cell(int i) const
    {
        pack<float> x = pack_widen(cells[i]);
        return lanes_from<PACK>([&](int lane) { return Kind::cell(x.lane[lane], i); });
    }
    __device__ __forceinline__ auto fold() const
    {
        return pool_fold<Kind, PACK>([&](auto visit) {
#pragma unroll
            for (int i = 0; i < CELLS; i++) visit(cell(i));
        });
    }
};

template <class Use>
static __device__ __forceinline__ void visit_places(const strip_walk &walk, const map_shape &shape,
                                                    Use use)
{
    if (walk.channel() >= walk.lanes) return;
    walk.each([&](uint32_t pixel) { use(pixel, shape.locate(pixel)); });
}

template <class T, class Kind, int ROWS, int COLUMNS>
static __global__ void __launch_bounds__(STRIP_THREADS, ROWS == 3 && sizeof(T) == 2 ? 3 : 0)
    pool_kernel(const __grid_constant__ op o, strip_walk walk, map_shape windows)
{
    await_previous_kernel();
    visit_places(walk, windows, [&](uint32_t pixel, place at) {
        auto whole = held_window<T, Kind, ROWS, COLUMNS>(o, o.in, at, walk.channel()).fold();
        float factor = pool_factor(o, at.y, at.x);
        pack<float> result;
#pragma unroll
        for (int i = 0; i < PACK; i++) result.lane[i] = factor * Kind::value(whole.lane[i]);
        pack_store_result<T>(o, pixel, walk.channel(), result);
    });
}

/* Windows that do not overlap. A thread owns the stride x stride cells from its window's corner,
 * and `squares` has enough of those to cover the image, even where the windows stop short. */
template <class T, class Kind, int ROWS>
static __global__ void __launch_bounds__(STRIP_THREADS)
    pool_grad_kernel(const __grid_constant__ op o, strip_walk walk, map_shape squares)
{
    await_previous_kernel();
    int channel = walk.channel();
    visit_places(walk, squares, [&](uint32_t, place at) {
        bool is_window = at.y < o.grad.h && at.x < o.grad.w;
        pack<T> raw = {};
        if (is_window)
            raw = pack_fetch(tensor_at<T>(o.grad, pixel_at(o.grad, at.image, at.y, at.x), channel));
        held_window<T, Kind, ROWS, 2> held(o, o.out, at, channel);
        pack<T> addends[ROWS * 2];
        const window &w = o.pool.window;
#pragma unroll
        for (int i = 0; i < held.CELLS; i++)
            if (held.covers(o.out, i, w.y.stride, w.x.stride))
                addends[i] = pack_fetch_optional<T>(o.addend, held.pixel(o.out, i), channel);

        auto whole = held.fold();
        pack<float> dy = pack_widen(raw);
        float factor = pool_factor(o, at.y, at.x);
        auto messages = lanes_from<PACK>([&](int lane) {
            return Kind::seed(whole.lane[lane], factor * dy.lane[lane], !o.pool.paper_gradient);
        });
#pragma unroll
        for (int i = 0; i < held.CELLS; i++) {
            if (!held.covers(o.out, i, w.y.stride, w.x.stride)) continue;
            pack<float> dx = pack_widen(addends[i]);
            bool is_member = is_window && held.covers(o.out, i, w.y.size, w.x.size);
            auto cell = held.cell(i);
#pragma unroll
            for (int lane = 0; lane < PACK; lane++) {
                typename Kind::message m = {};
                Kind::pull(m, cell.lane[lane], whole.lane[lane], messages.lane[lane]);
                if (is_member) dx.lane[lane] += Kind::gradient(m);
            }
            pack_clear_spare(dx, walk.channels - channel);
            pack_store(tensor_at<T>(o.out, held.pixel(o.out, i), channel), dx);
        }
    });
}

/* The gradient of large sums that do not overlap: each cell copies that of its one window. */
template <class T>
static __global__ void __launch_bounds__(STRIP_THREADS)
    spread_kernel(const __grid_constant__ op o, strip_walk walk, map_shape cells, map_shape strides)
{
    await_previous_kernel();
    int channel = walk.channel();
    if (channel >= walk.lanes) return;
    struct source {
        two_packs<T> packs;
        float factor;
    };
    auto fetch = [&](uint32_t pixel) {
        const window &w = o.pool.window;
        place at = cells.locate(pixel);
        uint32_t y = at.y + w.y.padding, x = at.x + w.x.padding;
        int row = (int)strides.height.split(y), column = (int)strides.width.split(x);
        source from = {{{}, pack_fetch_optional<T>(o.addend, pixel, channel)}, 0.0f};
        if (row < w.y.size && column < w.x.size && y < o.grad.h && x < o.grad.w) {
            from.packs.first =
                pack_fetch(tensor_at<T>(o.grad, pixel_at(o.grad, at.image, y, x), channel));
            from.factor = pool_factor(o, y, x);
        }
        return from;
    };
    walk.visit<STRIP_DEPTH<T>>(fetch, [&](uint32_t pixel, const source &from) {
        pack<float> dy = pack_widen(from.packs.first), dx = pack_widen(from.packs.second);
#pragma unroll
        for (int i = 0; i < PACK; i++) dx.lane[i] += from.factor * dy.lane[i];
        pack_clear_spare(dx, walk.channels - channel);
        pack_store(tensor_at<T>(o.out, pixel, channel), dx);
    });
}

static bool is_sum(const op &o)
{
    return o.pool.kind == POOL_SUM || o.pool.kind == POOL_AVERAGE;
}

static map_shape shape_of(const tensor &t)
{
    return {divisor(t.h), divisor(t.w)};
}

template <int ROWS, int COLUMNS>
static void pool_small_windows(gpu_queue *q, const op &o)
{
    strip_launch plan = strip_plan_map(q->card, o.out, 1, SWEEP_DOWN, RESIDENT, 1);
    with_pooling(o, [&](auto element, auto kind) {
        queue_launch(q, "pool", pool_kernel<decltype(element), decltype(kind), ROWS, COLUMNS>,
                     plan.shape, o, plan.walk, shape_of(o.out));
    });
}

static void pool_forward(gpu_queue *q, const op &o)
{
    const window &w = o.pool.window;
    bool whole_image = o.out.h == 1 && o.out.w == 1 &&
                       interval_count(cells_of_window(w.y, 0, o.in.h)) == o.in.h &&
                       interval_count(cells_of_window(w.x, 0, o.in.w)) == o.in.w;
    int side = MAX(w.y.size, w.x.size);
    if (side <= 2 && w.y.size == 1)
        pool_small_windows<1, 2>(q, o);
    else if (side <= 2)
        pool_small_windows<2, 2>(q, o);
    else if (side <= 3)
        pool_small_windows<3, 3>(q, o);
    else if (whole_image && is_sum(o) && o.in.n <= MAX_GRID_SIDE)
        gpu_sum_images(q, o,
                       o.pool.scale / (o.pool.kind == POOL_AVERAGE ? (float)o.in.h * o.in.w : 1));
    else if (!gpu_pool_planes(q, o))
        gpu_pool_tiles(q, o);
}

template <int ROWS>
static void pool_grad_squares(gpu_queue *q, const op &o)
{
    const window &w = o.pool.window;
    tensor squares = o.out;
    squares.h = DIVIDE_UP(o.out.h + w.y.padding, w.y.stride);
    squares.w = DIVIDE_UP(o.out.w + w.x.padding, w.x.stride);
    strip_launch plan = strip_plan_map(q->card, squares, 1, SWEEP_DOWN, RESIDENT, 1);
    with_pooling(o, [&](auto element, auto kind) {
        queue_launch(q, "pool grad", pool_grad_kernel<decltype(element), decltype(kind), ROWS>,
                     plan.shape, o, plan.walk, shape_of(squares));
    });
}

static void spread(gpu_queue *q, const op &o)
{
    map_shape strides = {divisor(o.pool.window.y.stride), divisor(o.pool.window.x.stride)};
    with_element_type(o.out.type, [&](auto element) {
        using T = decltype(element);
        auto [walk, shape] = strip_plan_map(q->card, o.out, 1, SWEEP_DOWN, RESIDENT);
        queue_launch(q, "pool spread", spread_kernel<T>, shape, o, walk, shape_of(o.out), strides);
    });
}

/* A lone window overlaps nothing, whatever its stride. */
static void widen_lone_stride(window_axis *axis, int windows)
{
    if (windows == 1) axis->stride = axis->size;
}

static void pool_backward(gpu_queue *q, op o)
{
    window &w = o.pool.window;
    widen_lone_stride(&w.y, o.grad.h);
    widen_lone_stride(&w.x, o.grad.w);
    bool apart = w.y.size <= w.y.stride && w.x.size <= w.x.stride;
    if (apart && w.y.stride == 1 && w.x.stride <= 2)
        pool_grad_squares<1>(q, o);
    else if (apart && w.y.stride <= 2 && w.x.stride <= 2)
        pool_grad_squares<2>(q, o);
    else if (apart && is_sum(o))
        spread(q, o);
    else if (!gpu_pool_columns(q, o))
        gpu_pool_tiles(q, o);
}

void gpu_pool(gpu_queue *q, const op &o)
{
    if (o.kind == OP_POOL)
        pool_forward(q, o);
    else
        pool_backward(q, o);
}
