/* The first layer and its weight gradient, tiled as conv_first.cuh says. Memory is the limit. */
#include "cuda/conv_first.cuh"

using namespace first_layer;

namespace
{

constexpr int LINES = 2, FORWARD_THREADS = SIDE / LINES * WARP;  /* a warp has LINES of a tile */
constexpr int WARPS = 4, THREADS = WARPS * WARP, WARP_STEPS = 4; /* of the weight gradient */
constexpr int MOST_PATCH_BYTES = 16 * 1024;
constexpr int FORWARD_BLOCKS = 3, GRADIENT_BLOCKS = 4; /* on a multiprocessor */

/* Multiprocessors store at different rates, and short blocks let the faster ones take more. */
constexpr int FORWARD_WAVES = 8;

/* A unit of depth's weights. Pair t of group j holds the filters 8 t + 2 j and the next, so that
 * the four products leave each lane with a whole pack. The padding spreads rows over the banks. */
struct alignas(16) weight_line {
    uint32_t pairs[FILTER_PACKS][4], padding[4];
};

__device__ __forceinline__ void copy_weights(weight_line *lines, const first_job &job)
{
    int t = (int)(threadIdx.x % FILTER_PACKS), filter = (int)blockIdx.x * FILTERS + t * PACK;
#pragma unroll 2
    for (int depth = threadIdx.x / FILTER_PACKS; depth < job.patch.steps * STEP_DEPTH;
         depth += FORWARD_THREADS / FILTER_PACKS) {
        int row = job.weight_row(depth);
        auto weights = pack_fetch_or_zero(tensor_at<uint16_t>(job.weights, row, filter),
                                          row >= 0 && filter < job.weights.c);
#pragma unroll
        for (int j = 0; j < 4; j++)
            lines[depth].pairs[j][t] = reinterpret_cast<const uint32_t *>(&weights)[j];
    }
}

/* A warp's sums for LINES lines of a tile, from line `y` on. Lane (g, t) gets pack t of the results
 * g and g + 8 of each. */
template <class T>
__device__ __forceinline__ void convolve_lines(pack<float> (&values)[2 * LINES],
                                               const first_job &job, uint32_t patch,
                                               const weight_line *lines, int y)
{
    int lane = (int)(threadIdx.x % WARP);
    uint32_t weights = shared_address(lines[lane % 16].pairs[lane / 16]);
    float sums[LINES][4][4] = {};
    auto add_step = [&](int step) {
        uint32_t a[LINES][4], b[2][4], pair = patch + job.pair_offset(step, lane / 16);
#pragma unroll
        for (int i = 0; i < LINES; i++)
            load_matrices<false>(a[i], pair + job.window_offset(y + i, lane % 16));
        load_matrices<true>(b[0], weights + step * STEP_DEPTH * sizeof(weight_line));
        load_matrices<true>(b[1], weights + step * STEP_DEPTH * sizeof(weight_line) + 32);
#pragma unroll
        for (int n = 0; n < LINES * 4; n++) mma_column<T>(sums[n / 4], a[n / 4], b, n % 4);
    };
    if (job.patch.steps == 3) { /* a 3 x 3 window, worth unrolling */
#pragma unroll
        for (int step = 0; step < 3; step++) add_step(step);
    } else {
#pragma unroll 1
        for (int step = 0; step < job.patch.steps; step++) add_step(step);
    }
#pragma unroll
    for (int n = 0; n < 2 * LINES * PACK; n++) {
        int i = n / PACK, k = n % PACK;
        values[i].lane[k] = sums[i / 2][k / 2][i % 2 * 2 + k % 2];
    }
}

/* The grid is (slices of filters, parts, statistic groups). */
template <class T, bool MOMENTS>
__global__ void __launch_bounds__(FORWARD_THREADS, FORWARD_BLOCKS)
    first_forward_kernel(const __grid_constant__ first_job job,
                         const __grid_constant__ conv_epilogue epilogue, bool settled_weights)
{
    if (!HAS_MMA) return;
    extern __shared__ __align__(128) char first_shared[];
    auto *lines = reinterpret_cast<weight_line *>(first_shared + 2 * job.patch.bytes);
    const tensor &out = epilogue.out;
    int g = (int)(threadIdx.x % WARP / 4), column = (int)(threadIdx.x % 4) * PACK;
    int first = (int)blockIdx.x * FILTERS, channel = first + column;
    moment_sums moments;

    auto work = [&](uint32_t patch, point corner) {
        int y = (int)threadIdx.x / WARP * LINES;
        pack<float> values[2 * LINES];
        convolve_lines<T>(values, job, patch, lines, y);
        int pixels[2 * LINES];
#pragma unroll
        for (int i = 0; i < 2 * LINES; i++) {
            point p = {corner.n, corner.y + y + i / 2, corner.x + g + i % 2 * 8};
            bool exists = p.y < out.h && p.x < out.w && channel < out.c;
            pixels[i] = exists ? pixel_index(out, p) : -1;
        }
        if constexpr (MOMENTS) {
            moments.add(values, pixels);
            store_packs<T>(out, values, pixels, channel);
        } else {
            epilogue_finish<T>(epilogue, values, pixels, channel);
        }
    };
    if (settled_weights) copy_weights(lines, job);
    await_previous_kernel();
    for_each_tile(
        job, shared_address(first_shared), job.patch.bytes,
        [&](uint32_t patch, point corner) { copy_patch<FORWARD_THREADS>(patch, job, corner); },
        [&] {
            if (!settled_weights) copy_weights(lines, job);
        },
        work);
    if constexpr (MOMENTS)
        moments.publish(epilogue, reinterpret_cast<float *>(first_shared),
                        blockIdx.z * gridDim.y + blockIdx.y,
                        {first, FILTERS, out.c, column, (int)threadIdx.x / 4, FORWARD_THREADS / 4});
}

/* A warp's share of the weight gradient: WARP_STEPS steps' rows of the weights, summed over some
 * of each tile's lines. It takes a team of 1, 2 or 4 warps to cover the window. */
struct gradient_share {
    int member, team, teams;
    uint32_t windows[WARP_STEPS];
    float sums[WARP_STEPS][FILTER_PACKS][4] = {};

    __device__ explicit gradient_share(const first_job &job)
    {
        int steps = job.patch.steps;
        teams = steps <= WARP_STEPS ? WARPS : steps <= 2 * WARP_STEPS ? WARPS / 2 : 1;
        member = (int)threadIdx.x / WARP / teams;
        team = (int)threadIdx.x / WARP % teams;
#pragma unroll
        for (int s = 0; s < WARP_STEPS; s++)
            windows[s] = job.transposed_offset(member * WARP_STEPS + s);
    }

    template <class T>
    __device__ void add_tile(const first_job &job, uint32_t grads, uint32_t patch)
    {
        uint32_t lane = threadIdx.x % WARP;
#pragma unroll 2
        for (int y = team; y < SIDE; y += teams) {
            uint32_t b[2][4], line = grads + y * (RESULT_TILE_BYTES / SIDE);
            load_matrices<true>(b[0], line + swizzled<FILTER_PACKS>(lane % 16, lane / 16));
            load_matrices<true>(b[1], line + swizzled<FILTER_PACKS>(lane % 16, lane / 16 + 2));
#pragma unroll
            for (int s = 0; s < WARP_STEPS; s++) {
                if (member * WARP_STEPS + s >= job.patch.steps) break;
                uint32_t a[4];
                load_matrices<true>(a, patch + job.window_offset(y, 0) + windows[s]);
#pragma unroll
                for (int j = 0; j < FILTER_PACKS; j++) mma_column<T>(sums[s], a, b, j);
            }
        }
    }

    /* Adds up the teams, and writes this block's filters of a whole gradient. */
    __device__ void publish(float *gradient, float *shared, const first_job &job) const
    {
        column_sums<2 * WARP_STEPS> totals;
#pragma unroll
        for (int n = 0; n < 2 * WARP_STEPS * PACK; n++) {
            int row = n / PACK, k = n % PACK;
            totals.rows[row].lane[k] = sums[row / 2][k / 2][row % 2 * 2 + k % 2];
        }
        auto write = [&](int row, int column, float total) {
            int owner = column / PACK, k = column % PACK; /* owner is member * WARP + lane */
            int to =
                job.weight_row(owner / WARP * WARP_STEPS * STEP_DEPTH + row * 8 + owner % WARP / 4);
            int filter = (int)blockIdx.x * FILTERS + k / 2 * PACK + owner % 4 * 2 + k % 2;
            if (to >= 0 && filter < job.weights.stride)
                gradient[to * job.weights.stride + filter] = total;
        };
        totals.reduce(shared, team, teams, (member * WARP + (int)threadIdx.x % WARP) * PACK,
                      THREADS / teams * PACK, write);
    }
};

/* The grid is (slices of filters, parts). Each part leaves a whole gradient. */
template <class T>
__global__ void __launch_bounds__(THREADS, GRADIENT_BLOCKS)
    first_weight_grad_kernel(const __grid_constant__ first_job job, float *partials)
{
    static_assert(2 * RESULT_TILE_BYTES >= column_sums<2 * WARP_STEPS>::shared_bytes(THREADS));
    if (!HAS_MMA) return;
    extern __shared__ __align__(128) char first_shared[];
    gradient_share share(job);
    auto copy = [&](uint32_t stage, point corner) {
        copy_result_tile<THREADS>(stage, job.grad, corner);
        copy_patch<THREADS>(stage + RESULT_TILE_BYTES, job, corner);
    };
    await_previous_kernel();
    for_each_tile(
        job, shared_address(first_shared), RESULT_TILE_BYTES + job.patch.bytes, copy, [] {},
        [&](uint32_t stage, point) { share.add_tile<T>(job, stage, stage + RESULT_TILE_BYTES); });
    share.publish(partials + blockIdx.y * weight_floats(job.weights),
                  reinterpret_cast<float *>(first_shared), job);
}

template <class T>
void queue_forward(gpu_queue *q, const op &o, const first_job &job)
{
    size_t bytes = 2 * job.patch.bytes + job.patch.steps * STEP_DEPTH * sizeof(weight_line);
    launch_shape shape = shape_of(q->card, o, job, FORWARD_THREADS, FORWARD_BLOCKS, FORWARD_WAVES,
                                  MAX(bytes, moment_sums::shared_bytes(FORWARD_THREADS)));
    auto kernel =
        tensor_exists(o.stats) ? first_forward_kernel<T, true> : first_forward_kernel<T, false>;
    with_conv_epilogue(q, o, (int)shape.grid.y, [&](const conv_epilogue &epilogue) {
        queue_launch(q, "conv first", kernel, shape, job, epilogue,
                     q->settled_weights == o.weights.data);
    });
}

template <class T>
void queue_weight_grad(gpu_queue *q, const op &o, const first_job &job)
{
    launch_shape shape = shape_of(q->card, o, job, THREADS, GRADIENT_BLOCKS, 1,
                                  2 * (RESULT_TILE_BYTES + job.patch.bytes));
    size_t floats = weight_floats(o.out);
    float *partials = queue_scratch<float>(q, shape.grid.y * floats);
    queue_launch(q, "conv first weight grad", first_weight_grad_kernel<T>, shape, job, partials);
    gpu_add_partials(q, static_cast<float *>(o.out.data), partials, (int)shape.grid.y, floats);
}

bool axis_fits(window_axis axis)
{
    return axis.dilation == 1 && axis.size <= SIDE && axis.stride <= SIDE;
}

} // namespace

bool conv_first_fits(const op &o)
{
    const window &w = o.conv.window;
    if (o.kind == OP_CONV_DATA_GRAD || o.in.c > NARROW_PACK || o.conv.groups != 1) return false;
    if (!axis_fits(w.y) || !axis_fits(w.x)) return false;
    patch_layout patch(w);
    return patch.bytes <= MOST_PATCH_BYTES && patch.steps <= WARPS * WARP_STEPS;
}

void conv_first(gpu_queue *q, const op &o)
{
    first_job job = first_job_of(o);
    with_16_bit_type(o.in.type, [&](auto element) {
        if (o.kind == OP_CONV)
            queue_forward<decltype(element)>(q, o, job);
        else
            queue_weight_grad<decltype(element)>(q, o, job);
    });
}
