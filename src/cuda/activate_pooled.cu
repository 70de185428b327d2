/* Batch norm, an activation and 2 x 2 pooling in one pass, forward and backward. The pooled map is
 * walked in strips (strips.cuh). A thread has all four cells of a window in flight at once, and
 * works through them two channels at a time to spare registers. Bound by memory. */
#include "cuda/activate.cuh"
#include "cuda/ops.cuh"
#include "math/softpool.h"

enum { CELLS = 4, PAIR = 2 };

template <class T>
constexpr int BACKWARD_RESIDENT = sizeof(T) == 2 ? 2 : 1;
template <class T>
constexpr int FORWARD_RESIDENT = BACKWARD_RESIDENT<T> + 1;

/* A value for each cell of one window, in row order, for two channels. */
struct cell_pairs {
    float all[PAIR * CELLS];

    __device__ float *of(int which)
    {
        return all + which * CELLS;
    }
};

template <class T>
static __device__ __forceinline__ float lane_of(const pack<T> &raw, int lane)
{
    return pack_widen(raw).lane[lane];
}

/* The pixels of a window's cells. */
struct square {
    uint32_t corner, width;

    __device__ square(uint32_t window, divisor windows_across) : width(2 * windows_across.value)
    {
        corner = 2 * window + windows_across.quotient(window) * width;
    }
    __device__ uint32_t operator[](int cell) const
    {
        return corner + cell / 2 * width + cell % 2;
    }
};

static __device__ __forceinline__ float max_or_nan(float a, float b)
{
#if __CUDA_ARCH__ >= 800
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
#else
    return a > b || isnan(a) ? a : b;
#endif
}

static __device__ __forceinline__ float largest(const float *y)
{
    return max_or_nan(max_or_nan(y[0], y[1]), max_or_nan(y[2], y[3]));
}

static __device__ __forceinline__ softpool_window soft_window(const float *y)
{
    softpool_window w = {largest(y), 0.0f, 0.0f};
#pragma unroll
    for (int cell = 0; cell < CELLS; cell++) softpool_add(&w, y[cell]);
    return w;
}

/* The kernels of their own are for leaky with max pooling, and for Mish with SoftPool. */
template <activation KIND>
struct recipe {
    activation kind;
    bool soft, exact;

    __device__ explicit recipe(const op &o)
        : kind(KIND == ANY_ACTIVATION ? o.activation : KIND),
          soft(KIND == ANY_ACTIVATION ? o.pool.kind == POOL_SOFT : KIND == ACTIVATION_MISH),
          exact(!o.pool.paper_gradient)
    {
    }
    __device__ __forceinline__ float pool(const float *y) const
    {
        return soft ? softpool_value(soft_window(y)) : largest(y);
    }
    /* Replaces each cell's value by its share of the window's gradient. */
    __device__ __forceinline__ void share(float *y, float gradient) const
    {
        if (soft) {
            softpool_window w = soft_window(y);
#pragma unroll
            for (int cell = 0; cell < CELLS; cell++)
                y[cell] = gradient * softpool_slope(w, y[cell], exact);
        } else {
            float top = largest(y);
            bool taken = false;
#pragma unroll
            for (int cell = 0; cell < CELLS; cell++) {
                bool takes = !taken && y[cell] == top;
                taken |= takes;
                y[cell] = takes ? gradient : 0.0f;
            }
        }
    }
};

/* The activation's inputs for channels `first` and the next. */
template <class T>
static __device__ __forceinline__ cell_pairs normalise_pair(const affine &normalise,
                                                            const pack<T> (&x)[CELLS], int first)
{
    cell_pairs u;
#pragma unroll
    for (int i = 0; i < PAIR * CELLS; i++)
        u.all[i] = normalise(pack_widen(x[i % CELLS])).lane[first + i / CELLS];
    return u;
}

template <class T, activation KIND>
static __global__ void __launch_bounds__(STRIP_THREADS, FORWARD_RESIDENT<T>)
    activate_pool_kernel(const __grid_constant__ op o, strip_walk walk, divisor windows_across)
{
    await_previous_kernel();
    int channel = walk.channel(), kept_channel = channel - o.kept_from;
    if (channel >= walk.lanes) return;
    affine normalise(o, walk.group(), channel);
    recipe<KIND> how(o);

    walk.each([&](uint32_t window) {
        square cells(window, windows_across);
        pack<T> x[CELLS];
#pragma unroll
        for (int cell = 0; cell < CELLS; cell++)
            x[cell] = pack_fetch(tensor_at<T>(o.in, cells[cell], channel));

        pack<float> y[CELLS], pooled;
#pragma unroll
        for (int first = 0; first < PACK; first += PAIR) {
            cell_pairs values = normalise_pair(normalise, x, first);
            replace_by_values(how.kind, values.all);
#pragma unroll
            for (int i = 0; i < PAIR * CELLS; i++)
                y[i % CELLS].lane[first + i / CELLS] = values.all[i];
#pragma unroll
            for (int i = 0; i < PAIR; i++) pooled.lane[first + i] = how.pool(values.of(i));
        }
        pack_clear_spare(pooled, walk.channels - channel);
        pack_store(tensor_at<T>(o.pooled, window, channel), pooled);
        if (kept_channel < 0 || kept_channel >= o.out.c) return;
#pragma unroll
        for (int cell = 0; cell < CELLS; cell++)
            pack_store_result<T>(o, cells[cell], kept_channel, y[cell]);
    });
}

/* Calls use(cell, lane, x, g) for one window, where g is the gradient at the activation's input. */
template <class T, activation KIND, class Use>
static __device__ __forceinline__ void each_gradient(const op &o, const affine &normalise,
                                                     uint32_t window, square cells, int channel,
                                                     Use use)
{
    recipe<KIND> how(o);
    int kept_channel = channel - o.kept_from;
    bool kept = kept_channel >= 0 && kept_channel < o.grad.c;
    pack<T> x[CELLS], direct[CELLS], pooled = pack_fetch(tensor_at<T>(o.pooled, window, channel));
#pragma unroll
    for (int cell = 0; cell < CELLS; cell++) {
        x[cell] = pack_fetch(tensor_at<T>(o.in, cells[cell], channel));
        direct[cell] =
            kept ? pack_fetch(tensor_at<T>(o.grad, cells[cell], kept_channel)) : pack<T>{};
    }
#pragma unroll
    for (int first = 0; first < PACK; first += PAIR) {
        cell_pairs slopes = normalise_pair(normalise, x, first), shares = slopes;
        replace_by_values(how.kind, shares.all);
        replace_by_slopes(how.kind, slopes.all);
#pragma unroll
        for (int i = 0; i < PAIR; i++) how.share(shares.of(i), lane_of(pooled, first + i));
#pragma unroll
        for (int i = 0; i < PAIR * CELLS; i++) {
            int cell = i % CELLS, lane = first + i / CELLS;
            use(cell, lane, lane_of(x[cell], lane),
                slopes.all[i] * (shares.all[i] + lane_of(direct[cell], lane)));
        }
    }
}

template <class T, activation KIND>
static __global__ void __launch_bounds__(STRIP_THREADS, BACKWARD_RESIDENT<T>)
    pooled_sums_kernel(const __grid_constant__ op o, strip_walk walk, divisor windows_across,
                       float *partials)
{
    await_previous_kernel();
    int channel = walk.channel();
    pack<float> sum = {}, moment = {};
    if (channel < walk.lanes) {
        affine normalise(o, walk.group(), channel);
        walk.each([&](uint32_t window) {
            each_gradient<T, KIND>(o, normalise, window, square(window, windows_across), channel,
                                   [&](int, int lane, float x, float g) {
                                       sum.lane[lane] += g;
                                       moment.lane[lane] += g * x;
                                   });
        });
        centre_moment(moment, sum, o.stats, walk.group(), channel);
    }
    strip_store_sums(partials, walk, sum, moment);
}

template <class T, activation KIND>
static __global__ void __launch_bounds__(STRIP_THREADS, BACKWARD_RESIDENT<T>)
    pooled_grad_kernel(const __grid_constant__ op o, strip_walk walk, divisor windows_across)
{
    await_previous_kernel();
    int channel = walk.channel();
    if (channel >= walk.lanes) return;
    affine normalise(o, walk.group(), channel);
    pack<float> slope = strip_constants(o.terms, walk.group(), TERM_SLOPE, channel);
    pack<float> offset = strip_constants(o.terms, walk.group(), TERM_OFFSET, channel);
    walk.each([&](uint32_t window) {
        square cells(window, windows_across);
        pack<float> dx[CELLS];
        each_gradient<T, KIND>(o, normalise, window, cells, channel,
                               [&](int cell, int lane, float x, float g) {
                                   dx[cell].lane[lane] = normalise.scale.lane[lane] * g +
                                                         (slope.lane[lane] * x + offset.lane[lane]);
                               });
#pragma unroll
        for (int cell = 0; cell < CELLS; cell++)
            pack_store_result<T>(o, cells[cell], channel, dx[cell]);
    });
}

template <class T, activation KIND>
static void forward(gpu_queue *q, const op &o)
{
    auto [walk, shape] =
        strip_plan_map(q->card, o.pooled, o.stats.n, SWEEP_DOWN, FORWARD_RESIDENT<T>, 2);
    queue_launch(q, "activate and pool", activate_pool_kernel<T, KIND>, shape, o, walk,
                 divisor(o.pooled.w));
}

template <class T, activation KIND>
static void backward(gpu_queue *q, const op &o)
{
    strip_launch sums = strip_plan_sums(q->card, o.pooled, o.stats.n, BACKWARD_RESIDENT<T>);
    int parts = (int)sums.shape.grid.y;
    float *partials = queue_scratch<float>(q, (size_t)o.stats.n * parts * 2 * sums.walk.lanes);
    queue_launch(q, "pooled norm sums", pooled_sums_kernel<T, KIND>, sums.shape, o, sums.walk,
                 divisor(o.pooled.w), partials);
    gpu_finish_norm_sums(q, o, partials, parts);
    if (!tensor_exists(o.out)) return;
    auto [walk, shape] =
        strip_plan_map(q->card, o.pooled, o.stats.n, SWEEP_UP, BACKWARD_RESIDENT<T>, 4);
    queue_launch(q, "pooled activate grad", pooled_grad_kernel<T, KIND>, shape, o, walk,
                 divisor(o.pooled.w));
}

template <class T, activation KIND>
static void queue_passes(gpu_queue *q, const op &o)
{
    if (o.kind == OP_ACTIVATE)
        forward<T, KIND>(q, o);
    else
        backward<T, KIND>(q, with_scratch_terms(q, o));
}

void gpu_activate_pooled(gpu_queue *q, const op &o)
{
    with_element_type(o.in.type, [&](auto element) {
        using T = decltype(element);
        if constexpr (std::is_same_v<T, __nv_bfloat16>) { /* the type that training uses */
            if (o.activation == ACTIVATION_LEAKY && o.pool.kind == POOL_MAX)
                return queue_passes<T, ACTIVATION_LEAKY>(q, o);
            if (o.activation == ACTIVATION_MISH && o.pool.kind == POOL_SOFT)
                return queue_passes<T, ACTIVATION_MISH>(q, o);
        }
        queue_passes<T, ANY_ACTIVATION>(q, o);
    });
}
