/* The gradient of SoftPool with size 3 and stride 2, the usual overlapping window. It works each
 * window out once, and is bound by memory in fp32 and by arithmetic in 16 bits.
 *
 * A thread takes four channels of one column of windows, and walks down it. At each window it
 * stores the 2 x 2 cells at the window's corner. The window's third row is carried down in
 * registers, and its third column goes to the next thread through shared memory. A block's first
 * column and first row only feed their neighbours. */
#include "cuda/lane_run.cuh"
#include "cuda/ops.cuh"
#include "cuda/pack.cuh"
#include "math/softpool.h"

enum { THREADS = 256, LANES = 4, MAX_RUNS = 16, WALK = 16, SIDE = 3 };

template <class T>
using quad = lane_run<T, LANES>;

struct column_grid {
    divisor strips, tiles, walks; /* of channels, of columns, of rows */
    int rows;                     /* of squares in an image */
};

/* The second and third row of a window, and its gradient. */
template <class T>
struct window_rest {
    quad<T> cells[2][SIDE], gradient;
};

template <class T>
struct column_walker {
    const op &o;
    uint32_t first_cell, first_window; /* the pixels of row 0 */
    int channel;
    bool has_column[SIDE], has_windows;

    __device__ __forceinline__ column_walker(const op &of, uint32_t image, int x, int first_channel)
        : o(of), channel(first_channel)
    {
        int left = 2 * x - o.pool.window.x.padding;
        bool has_lanes = channel < tensor_lanes(o.in);
        first_cell = image * o.in.h * o.in.w + left;
        first_window = image * o.grad.h * o.grad.w + x;
        for (int i = 0; i < SIDE; i++)
            has_column[i] = has_lanes && (uint32_t)(left + i) < (uint32_t)o.in.w;
        has_windows = has_lanes && (uint32_t)x < (uint32_t)o.grad.w;
    }
    __device__ __forceinline__ bool has_cell(int row, int column) const
    {
        return has_column[column] && (uint32_t)row < (uint32_t)o.in.h;
    }
    __device__ __forceinline__ bool has_window(int y) const
    {
        return has_windows && y < o.grad.h;
    }
    __device__ __forceinline__ quad<T> &at(const tensor &t, uint32_t pixel) const
    {
        return *reinterpret_cast<quad<T> *>(tensor_at<T>(t, pixel, channel));
    }
    __device__ __forceinline__ quad<T> &cell(const tensor &t, int row, int column) const
    {
        return at(t, first_cell + row * o.in.w + column);
    }
    __device__ __forceinline__ int top(int y) const
    {
        return 2 * y - o.pool.window.y.padding;
    }

    /* A cell outside the image has no weight. */
    __device__ __forceinline__ void fetch_row(quad<T> (&cells)[SIDE], int row) const
    {
        const T nothing = -INFINITY;
#pragma unroll
        for (int i = 0; i < SIDE; i++) {
            cells[i] = {nothing, nothing, nothing, nothing};
            if (has_cell(row, i)) cells[i] = cell(o.in, row, i);
        }
    }
    __device__ __forceinline__ window_rest<T> fetch_rest(int y) const
    {
        window_rest<T> rest = {};
        fetch_row(rest.cells[0], top(y) + 1);
        fetch_row(rest.cells[1], top(y) + 2);
        if (has_window(y)) rest.gradient = at(o.grad, first_window + y * o.grad.w);
        return rest;
    }

    /* Registers are too few to fetch a whole window ahead, so it is brought as far as L2. */
    __device__ __forceinline__ void prefetch_rest(int y) const
    {
#pragma unroll
        for (int i = 0; i < 4; i++)
            if (has_cell(top(y) + 1 + i / 2, i % 2))
                asm volatile(
                    "prefetch.global.L2 [%0];" ::"l"(&cell(o.in, top(y) + 1 + i / 2, i % 2)));
        if (has_window(y))
            asm volatile(
                "prefetch.global.L2 [%0];" ::"l"(&at(o.grad, first_window + y * o.grad.w)));
    }
    __device__ __forceinline__ void store(int row, int column, quad<float> sum) const
    {
        if (!has_cell(row, column)) return;
        if (tensor_exists(o.addend)) {
            quad<T> earlier = cell(o.addend, row, column);
#pragma unroll
            for (int i = 0; i < LANES; i++) sum.lane[i] += (float)earlier.lane[i];
        }
        cell(o.out, row, column) = {(T)sum.lane[0], (T)sum.lane[1], (T)sum.lane[2], (T)sum.lane[3]};
    }
};

template <class T>
static __device__ __forceinline__ void
add_window(quad<float> (&sums)[SIDE][SIDE], const quad<T> (&first_row)[SIDE],
           const window_rest<T> &rest, const pool_settings &pool)
{
#pragma unroll
    for (int lane = 0; lane < LANES; lane++) {
        float cells[SIDE * SIDE];
        softpool_window whole = {-INFINITY, 0.0f, 0.0f};
#pragma unroll
        for (int i = 0; i < SIDE * SIDE; i++) {
            cells[i] = (i < SIDE ? first_row[i] : rest.cells[i / SIDE - 1][i % SIDE]).lane[lane];
            whole.max = fmaxf(whole.max, cells[i]);
        }
#pragma unroll
        for (int i = 0; i < SIDE * SIDE; i++) softpool_add(&whole, cells[i]);
        softpool_pull pull = softpool_pull_of(whole, pool.scale * (float)rest.gradient.lane[lane],
                                              !pool.paper_gradient);
#pragma unroll
        for (int i = 0; i < SIDE * SIDE; i++)
            sums[i / SIDE][i % SIDE].lane[lane] +=
                softpool_pull_at(pull, softpool_distance(cells[i], whole.max));
    }
}

template <class T>
static __global__ void __launch_bounds__(THREADS, sizeof(T) == 2 ? 3 : 2)
    column_kernel(const __grid_constant__ op o, column_grid grid)
{
    __shared__ quad<float> handed[2][2][THREADS]; /* by the parity of y, then by row */
    await_previous_kernel();
    uint32_t block = blockIdx.x;
    int channel = (int)(grid.strips.split(block) * blockDim.x + threadIdx.x) * LANES;
    int x = (int)(grid.tiles.split(block) * (blockDim.y - 1) + threadIdx.y) - 1;
    int first = (int)grid.walks.split(block) * WALK, end = min(first + WALK, grid.rows);
    column_walker<T> walker(o, block, x, channel);
    int thread = (int)(threadIdx.y * blockDim.x + threadIdx.x);

    quad<T> first_row[SIDE];
    quad<float> sums[SIDE][SIDE] = {};
    int start = max(first - 1, 0);
    walker.fetch_row(first_row, walker.top(start));
    window_rest<T> rest = walker.fetch_rest(start);
    for (int y = start; y < end; y++) {
        if (y + 1 < end) walker.prefetch_rest(y + 1);
        if (walker.has_window(y)) add_window(sums, first_row, rest, o.pool);
#pragma unroll
        for (int i = 0; i < SIDE; i++) first_row[i] = rest.cells[1][i];
        if (y + 1 < end) rest = walker.fetch_rest(y + 1);
        for (int row = 0; row < 2; row++) handed[y & 1][row][thread] = sums[row][2];
        __syncthreads();
#pragma unroll
        for (int row = 0; row < 2; row++) {
            if (y < first || threadIdx.y == 0) continue;
            quad<float> shared = handed[y & 1][row][thread - blockDim.x];
#pragma unroll
            for (int i = 0; i < LANES; i++) shared.lane[i] += sums[row][0].lane[i];
            walker.store(walker.top(y) + row, 0, shared);
            walker.store(walker.top(y) + row, 1, sums[row][1]);
        }
#pragma unroll
        for (int i = 0; i < SIDE; i++) {
            sums[0][i] = sums[2][i];
            sums[1][i] = sums[2][i] = {};
        }
    }
}

bool gpu_pool_columns(gpu_queue *q, const op &o)
{
    const window &w = o.pool.window;
    if (o.pool.kind != POOL_SOFT || w.y.size != SIDE || w.x.size != SIDE || w.y.stride != 2 ||
        w.x.stride != 2)
        return false;
    int rows = DIVIDE_UP(o.in.h + w.y.padding, 2), columns = DIVIDE_UP(o.in.w + w.x.padding, 2);
    int runs = tensor_lanes(o.in) / LANES, strips = DIVIDE_UP(runs, MAX_RUNS),
        width = DIVIDE_UP(runs, strips);
    int tiles = DIVIDE_UP(columns, THREADS / width - 1), walks = DIVIDE_UP(rows, WALK);
    column_grid grid = {divisor(strips), divisor(tiles), divisor(walks), rows};
    launch_shape shape = {(unsigned)strips * tiles * walks * o.in.n,
                          dim3(width, DIVIDE_UP(columns, tiles) + 1)};
    with_element_type(o.in.type, [&](auto element) {
        queue_launch(q, "pool grad columns", column_kernel<decltype(element)>, shape, o, grid);
    });
    return true;
}
