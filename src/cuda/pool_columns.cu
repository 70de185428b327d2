/* The gradient of SoftPool with size 3 and stride 2, the usual overlapping window. It works each
 * window out once, and is bound by memory.
 *
 * A thread takes four channels of one column of windows, and walks down it. At each window it
 * stores the 2 x 2 cells at the window's corner. The window's third row is carried down in
 * registers, and its third column goes to the next thread through shared memory. A block's first
 * column, and the first row of a walk, only feed their neighbours. Long walks waste least, so one
 * wave of blocks shares out the rows of all tiles evenly. */
#include "cuda/ops.cuh"
#include "cuda/pack.cuh"
#include "math/softpool.h"

#include <float.h>

enum { THREADS = 256, LANES = 4, MAX_RUNS = 16, SHORTEST_WALK = 4, SIDE = 3 };
enum { RESIDENT = 2 }; /* blocks on a multiprocessor */

template <class T>
using quad = pack<T, LANES>;

struct column_grid {
    divisor strips, tiles; /* of channels and of columns */
    divisor rows;          /* of squares in an image */
    uint32_t all_rows, block_rows;
};

/* The second and third row of a window, and its gradient. */
template <class T>
struct window_rest {
    quad<T> cells[2][SIDE], gradient;
};

/* Stands at one window of a column. */
template <class T>
struct column_walker {
    const op &o;
    channel_run<T> in, out, grad;
    int channel, y, top;
    uint32_t corner, window; /* pixels */
    bool has_column[SIDE], has_windows;

    __device__ __forceinline__ column_walker(const op &of, uint32_t image, int row, int x,
                                             int first_channel)
        : o(of), in(o.in, first_channel), out(o.out, first_channel), grad(o.grad, first_channel),
          channel(first_channel), y(row), top(2 * y - o.pool.window.y.padding)
    {
        int left = 2 * x - o.pool.window.x.padding;
        corner = (image * o.in.h + top) * o.in.w + left;
        window = (image * o.grad.h + y) * o.grad.w + x;
        for (int i = 0; i < SIDE; i++)
            has_column[i] = in.lanes > 0 && (uint32_t)(left + i) < (uint32_t)o.in.w;
        has_windows = in.lanes > 0 && (uint32_t)x < (uint32_t)o.grad.w;
    }
    __device__ __forceinline__ void advance()
    {
        y++;
        top += 2;
        corner += 2 * o.in.w;
        window += o.grad.w;
    }

    /* Rows and columns count from the corner, and `ahead` counts windows from this one. */
    __device__ __forceinline__ bool has_cell(int row, int column) const
    {
        return has_column[column] & (uint32_t)(top + row) < (uint32_t)o.in.h;
    }
    __device__ __forceinline__ bool has_window(int ahead) const
    {
        return has_windows & y + ahead < o.grad.h;
    }
    __device__ __forceinline__ uint32_t pixel(int row, int column) const
    {
        return corner + row * o.in.w + column;
    }

    /* A cell outside the image has no weight. */
    __device__ __forceinline__ void fetch_row(quad<T> (&cells)[SIDE], int row) const
    {
#pragma unroll
        for (int i = 0; i < SIDE; i++) {
            cells[i] = pack_of<T, LANES>(-INFINITY);
            if (has_cell(row, i)) cells[i] = pack_fetch<LANES>(in.at(pixel(row, i)));
        }
    }
    __device__ __forceinline__ window_rest<T> fetch_rest(int ahead) const
    {
        window_rest<T> rest = {};
        fetch_row(rest.cells[0], 2 * ahead + 1);
        fetch_row(rest.cells[1], 2 * ahead + 2);
        if (has_window(ahead))
            rest.gradient = pack_fetch<LANES>(grad.at(window + ahead * o.grad.w));
        return rest;
    }
    template <bool ADDS>
    __device__ __forceinline__ void store(int row, int column, quad<float> sum) const
    {
        if (!has_cell(row, column)) return;
        if (ADDS)
            pack_add(sum, pack_load<LANES>(tensor_at<T>(o.addend, pixel(row, column), channel)));
        pack_store(out.at(pixel(row, column)), sum);
    }
};

template <class T>
static __device__ __forceinline__ void
add_window(quad<float> (&sums)[SIDE][SIDE], const quad<T> (&first_row)[SIDE],
           const window_rest<T> &rest, const pool_settings &pool, bool exists)
{
#pragma unroll
    for (int lane = 0; lane < LANES; lane++) {
        float cells[SIDE * SIDE];
        softpool_window whole = {-FLT_MAX, -0.0f, -0.0f};
#pragma unroll
        for (int i = 0; i < SIDE * SIDE; i++) {
            cells[i] =
                pack_widen(i < SIDE ? first_row[i] : rest.cells[i / SIDE - 1][i % SIDE]).lane[lane];
            whole.max = fmaxf(whole.max, cells[i]);
        }
#pragma unroll
        for (int i = 0; i < SIDE * SIDE; i++) softpool_add(&whole, cells[i]);
        softpool_pull pull = softpool_pull_of(
            whole, pool.scale * pack_widen(rest.gradient).lane[lane], !pool.paper_gradient);
        if (!exists) pull = {};
#pragma unroll
        for (int i = 0; i < SIDE * SIDE; i++)
            sums[i / SIDE][i % SIDE].lane[lane] +=
                softpool_pull_at(pull, softpool_distance(cells[i], whole.max));
    }
}

/* Rows `first` to `end` of a tile. */
template <class T, bool ADDS>
static __device__ __forceinline__ void walk_tile(const op &o, const column_grid &grid,
                                                 uint32_t tile, int first, int end)
{
    __shared__ quad<float> handed[2][2][THREADS]; /* by the parity of y, then by row */
    int channel = (int)(grid.strips.split(tile) * blockDim.x + threadIdx.x) * LANES;
    int x = (int)(grid.tiles.split(tile) * (blockDim.y - 1) + threadIdx.y) - 1;
    column_walker<T> walker(o, tile, max(first - 1, 0), x, channel);
    int thread = (int)(threadIdx.y * blockDim.x + threadIdx.x);

    quad<T> first_row[SIDE];
    quad<float> sums[SIDE][SIDE] = {};
    walker.fetch_row(first_row, 0);
    window_rest<T> rest = walker.fetch_rest(0);
#pragma unroll 2
    for (; walker.y < end; walker.advance()) {

        window_rest<T> next = walker.fetch_rest(1);
        add_window(sums, first_row, rest, o.pool, walker.has_window(0));
#pragma unroll
        for (int i = 0; i < SIDE; i++) first_row[i] = rest.cells[1][i];
        rest = next;
        for (int row = 0; row < 2; row++) handed[walker.y & 1][row][thread] = sums[row][2];
        __syncthreads();
#pragma unroll
        for (int row = 0; row < 2; row++) {
            if (walker.y < first || threadIdx.y == 0) continue;
            pack_add(sums[row][0], handed[walker.y & 1][row][thread - blockDim.x]);
            walker.template store<ADDS>(row, 0, sums[row][0]);
            walker.template store<ADDS>(row, 1, sums[row][1]);
        }
#pragma unroll
        for (int i = 0; i < SIDE; i++) {
            sums[0][i] = sums[2][i];
            sums[1][i] = sums[2][i] = pack_of<float, LANES>(-0.0f);
        }
    }
}

template <class T, bool ADDS>
static __global__ void __launch_bounds__(THREADS, RESIDENT)
    column_kernel(const __grid_constant__ op o, const __grid_constant__ column_grid grid)
{
    await_previous_kernel();
    uint32_t row = blockIdx.x * grid.block_rows, last = min(row + grid.block_rows, grid.all_rows);
    while (row < last) {
        uint32_t tile = row, first = grid.rows.split(tile);
        uint32_t count = min(last - row, grid.rows.value - first);
        walk_tile<T, ADDS>(o, grid, tile, (int)first, (int)(first + count));
        row += count;
        __syncthreads();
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
        width = DIVIDE_UP(runs, strips), tiles = DIVIDE_UP(columns, THREADS / width - 1);
    size_t all_rows = (size_t)o.in.n * tiles * strips * rows;
    if (all_rows > INT32_MAX) return false;
    column_grid grid = {divisor(strips), divisor(tiles), divisor(rows), (uint32_t)all_rows};
    with_element_type(o.in.type, [&](auto element) {
        using T = decltype(element);
        uint32_t wave = q->card.multiprocessors * RESIDENT;
        grid.block_rows = MAX(DIVIDE_UP(grid.all_rows, wave), (uint32_t)SHORTEST_WALK);
        launch_shape shape = {DIVIDE_UP(grid.all_rows, grid.block_rows),
                              dim3(width, DIVIDE_UP(columns, tiles) + 1)};
        auto kernel = tensor_exists(o.addend) ? column_kernel<T, true> : column_kernel<T, false>;
        queue_launch(q, "pool grad columns", kernel, shape, o, grid);
    });
    return true;
}
