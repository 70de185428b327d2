/* The gradient of SoftPool with size 3 and stride 2, the usual overlapping window. It is bound by
 * memory, and works each window out once.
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
    int image, x, channel;

    __device__ __forceinline__ bool has_cell(int row, int column) const
    {
        return (uint32_t)row < (uint32_t)o.in.h && (uint32_t)column < (uint32_t)o.in.w &&
               channel < tensor_lanes(o.in);
    }
    __device__ __forceinline__ bool has_window(int y) const
    {
        return (uint32_t)y < (uint32_t)o.grad.h && (uint32_t)x < (uint32_t)o.grad.w &&
               channel < tensor_lanes(o.in);
    }
    __device__ __forceinline__ quad<T> &at(const tensor &t, int row, int column) const
    {
        return *reinterpret_cast<quad<T> *>(
            tensor_at<T>(t, ((uint32_t)image * t.h + row) * t.w + column, channel));
    }
    __device__ __forceinline__ int top(int y) const
    {
        return 2 * y - o.pool.window.y.padding;
    }
    __device__ __forceinline__ int left() const
    {
        return 2 * x - o.pool.window.x.padding;
    }

    /* A cell outside the image has no weight. */
    __device__ __forceinline__ void fetch_row(quad<T> (&cells)[SIDE], int row) const
    {
        const T nothing = -INFINITY;
#pragma unroll
        for (int i = 0; i < SIDE; i++)
            cells[i] = has_cell(row, left() + i) ? at(o.in, row, left() + i)
                                                 : quad<T>{nothing, nothing, nothing, nothing};
    }
    __device__ __forceinline__ window_rest<T> fetch_rest(int y) const
    {
        window_rest<T> rest;
        fetch_row(rest.cells[0], top(y) + 1);
        fetch_row(rest.cells[1], top(y) + 2);
        rest.gradient = has_window(y) ? at(o.grad, y, x) : quad<T>{};
        return rest;
    }
    __device__ __forceinline__ void store(int row, int column, const quad<float> &sum) const
    {
        if (!has_cell(row, column)) return;
        quad<T> result = tensor_exists(o.addend) ? at(o.addend, row, column) : quad<T>{};
#pragma unroll
        for (int i = 0; i < LANES; i++) result.lane[i] = (float)result.lane[i] + sum.lane[i];
        at(o.out, row, column) = result;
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
            sums[i / SIDE][i % SIDE].lane[lane] += softpool_pull_at(pull, cells[i] - whole.max);
    }
}

template <class T>
static __global__ void __launch_bounds__(THREADS, 2)
    column_kernel(const __grid_constant__ op o, column_grid grid)
{
    __shared__ quad<float> handed[2][2][THREADS]; /* by the parity of y, then by row */
    await_previous_kernel();
    uint32_t block = blockIdx.x;
    int channel = (int)(grid.strips.split(block) * blockDim.x + threadIdx.x) * LANES;
    int x = (int)(grid.tiles.split(block) * (blockDim.y - 1) + threadIdx.y) - 1;
    int first = (int)grid.walks.split(block) * WALK, end = min(first + WALK, grid.rows);
    column_walker<T> walker = {o, (int)block, x, channel};
    int thread = (int)(threadIdx.y * blockDim.x + threadIdx.x);

    quad<T> first_row[SIDE];
    quad<float> sums[SIDE][SIDE] = {};
    int start = max(first - 1, 0);
    walker.fetch_row(first_row, walker.top(start));
    window_rest<T> next = walker.fetch_rest(start);
    for (int y = start; y < end; y++) {
        window_rest<T> rest = next;
        if (y + 1 < end) next = walker.fetch_rest(y + 1);
        if (walker.has_window(y)) add_window(sums, first_row, rest, o.pool);
        for (int row = 0; row < 2; row++) handed[y & 1][row][thread] = sums[row][2];
        __syncthreads();
#pragma unroll
        for (int row = 0; row < 2; row++) {
            if (y < first || threadIdx.y == 0) continue;
            quad<float> shared = handed[y & 1][row][thread - blockDim.x];
#pragma unroll
            for (int i = 0; i < LANES; i++) shared.lane[i] += sums[row][0].lane[i];
            walker.store(walker.top(y) + row, walker.left(), shared);
            walker.store(walker.top(y) + row, walker.left() + 1, sums[row][1]);
        }
#pragma unroll
        for (int i = 0; i < SIDE; i++) {
            first_row[i] = rest.cells[1][i];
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
