/* SoftPool over 2 x 2 x 2 cubes. A cube's two slices are neighbouring channels, so a thread loads
 * 16 bytes from each of four pixels and has whole cubes in registers. It is bound by memory. */
#include "cuda/lane_run.cuh"
#include "cuda/ops.cuh"
#include "cuda/pack.cuh"
#include "math/softpool.h"

enum { THREADS = 256, CORNERS = 4 };

struct cube_grid {
    divisor runs, width; /* in one pixel; of the pooled map */
    uint32_t threads;
};

template <class T, bool BACKWARD>
static __global__ void __launch_bounds__(THREADS)
    cube_kernel(const __grid_constant__ op o, cube_grid grid)
{
    constexpr int CUBES = 8 / sizeof(T);
    using cells = lane_run<T, 2 * CUBES>;
    using results = lane_run<T, CUBES>;
    await_previous_kernel();
    uint32_t pooled = blockIdx.x * THREADS + threadIdx.x;
    if (pooled >= grid.threads) return;
    int channel = (int)grid.runs.split(pooled) * CUBES;
    uint32_t row = pooled, column = grid.width.split(row);
    auto corner = [&](const tensor &t, int i) {
        return reinterpret_cast<cells *>(
            tensor_at<T>(t, (2 * row + i / 2) * t.w + 2 * column + i % 2, 2 * channel));
    };

    cells x[CORNERS], dx[CORNERS] = {};
    results y = {};
#pragma unroll
    for (int i = 0; i < CORNERS; i++) x[i] = *corner(o.in, i);
    if (BACKWARD) y = *reinterpret_cast<results *>(tensor_at<T>(o.grad, pooled, channel));
#pragma unroll
    for (int i = 0; i < CORNERS; i++)
        if (BACKWARD && tensor_exists(o.addend)) dx[i] = *corner(o.addend, i);

#pragma unroll
    for (int cube = 0; cube < CUBES; cube++) {
        auto cell = [&](int i) { return (float)x[i / 2].lane[2 * cube + i % 2]; };
        softpool_window whole = {cell(0), 0.0f, 0.0f};
#pragma unroll
        for (int i = 1; i < 2 * CORNERS; i++) whole.max = fmaxf(whole.max, cell(i));
#pragma unroll
        for (int i = 0; i < 2 * CORNERS; i++) softpool_add(&whole, cell(i));
        if (!BACKWARD) y.lane[cube] = softpool_value(whole);
#pragma unroll
        for (int i = 0; BACKWARD && i < 2 * CORNERS; i++) {
            T &sum = dx[i / 2].lane[2 * cube + i % 2];
            sum = (float)sum +
                  (float)y.lane[cube] * softpool_slope(whole, cell(i), !o.volume.paper_gradient);
        }
    }
    if (!BACKWARD) *reinterpret_cast<results *>(tensor_at<T>(o.out, pooled, channel)) = y;
#pragma unroll
    for (int i = 0; BACKWARD && i < CORNERS; i++) *corner(o.out, i) = dx[i];
}

static bool halves(window_axis axis, int inputs, int outputs)
{
    return axis.size == 2 && axis.stride == 2 && axis.padding == 0 && inputs == 2 * outputs;
}

bool gpu_pool_cubes(gpu_queue *q, const op &o)
{
    const volume_settings &s = o.volume;
    bool backward = o.kind == OP_VOLUME_POOL_GRAD;
    const tensor &pooled = backward ? o.grad : o.out;
    size_t runs = pooled.c * dtype_size(pooled.type) / 8, threads = tensor_pixels(pooled) * runs;
    if (!halves(s.z, s.depth, s.out_depth) || !halves(s.window.y, o.in.h, pooled.h) ||
        !halves(s.window.x, o.in.w, pooled.w) || pooled.c % PACK != 0 || threads > INT32_MAX ||
        (!backward && tensor_exists(o.addend)))
        return false;
    cube_grid grid = {divisor((uint32_t)runs), divisor(pooled.w), (uint32_t)threads};
    with_element_type(pooled.type, [&](auto element) {
        using T = decltype(element);
        queue_launch(q, "pool cubes", backward ? cube_kernel<T, true> : cube_kernel<T, false>,
                     {DIVIDE_UP(grid.threads, THREADS), THREADS}, o, grid);
    });
    return true;
}
