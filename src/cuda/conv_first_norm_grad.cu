/* The first layer's whole backward pass, in one reading of dy and the image x, from which it works
 * out the convolution's result z again. It is tiled as conv_first.cuh says, and bound by memory.
 *
 * With g = dy * the activation's slope, dz = scale * g + slope * z + offset, where slope and offset
 * depend on sums over the whole group. The weight gradient is linear in dz, so a block multiplies
 * the windows of x by g, by z and by 1 while it takes those sums, and a last kernel combines the
 * three products. Their means cancel, so the sums must be of the very g that was multiplied, after
 * rounding.
 *
 * A warp takes half of the block's filters, and every fourth line of each tile. */
#include "cuda/activate.cuh"
#include "cuda/conv_first.cuh"

using namespace first_layer;

namespace
{

constexpr int TEAMS = 4, WARP_PACKS = FILTER_PACKS / 2, THREADS = 2 * TEAMS * WARP;
constexpr int STEPS = 3, DEPTH = STEPS * STEP_DEPTH; /* enough for a 3 x 3 window */
constexpr int BLOCKS = 2;                            /* on a multiprocessor */

/* A stage holds a tile of dy and the patch. */
constexpr int PATCH_OFFSET = RESULT_TILE_BYTES;

enum { BY_G, BY_Z, BY_ONE, PRODUCTS };

using team_table = float[DEPTH][FILTERS + PACK]; /* padded, to spread over the banks */

struct norm_grad_job {
    tensor weights, stats;
    ::activation activation;
    float *products;  /* [group][part][PRODUCTS], each laid out as the weights */
    float *norm_sums; /* as gpu_finish_norm_sums takes them, with a part for each team */
};

__device__ __forceinline__ int warp_team()
{
    return (int)threadIdx.x / (2 * WARP);
}

/* In the block's slice. */
__device__ __forceinline__ int warp_first_pack()
{
    return (int)threadIdx.x / WARP % 2 * WARP_PACKS;
}

__device__ __forceinline__ size_t block_part()
{
    return blockIdx.z * gridDim.y + blockIdx.y;
}

/* Batch norm's side of a warp's work. As mma's second operand, a line leaves a lane with one filter
 * of each pack: pairs 2 j and 2 j + 1 hold four pixels of pack j's. */
struct lane_filters {
    float scale[WARP_PACKS], shift[WARP_PACKS];
    float sum[WARP_PACKS] = {}, moment[WARP_PACKS] = {}; /* of g and of g * z */

    static __device__ int filter(int j)
    {
        return (int)(blockIdx.x * FILTERS + threadIdx.x % WARP / 4) +
               (warp_first_pack() + j) * PACK;
    }
    static __device__ float statistic(const tensor &stats, int row, int j)
    {
        if (filter(j) >= stats.c) return 0.0f;
        return *tensor_at<float>(stats, blockIdx.z * STAT_ROWS + row, filter(j));
    }

    __device__ void load(const tensor &stats)
    {
#pragma unroll
        for (int j = 0; j < WARP_PACKS; j++) {
            scale[j] = statistic(stats, STAT_SCALE, j);
            shift[j] = statistic(stats, STAT_SHIFT, j);
        }
    }

    /* Turns dy into g, and adds that to the sums. */
    template <class T>
    __device__ __forceinline__ void pass_back(uint32_t (&g)[4], const uint32_t (&z)[4],
                                              activation kind)
    {
        float slopes[8];
#pragma unroll
        for (int i = 0; i < 4; i++) {
            float2 in = pair_widen<T>(z[i]);
            slopes[2 * i] = in.x * scale[i / 2] + shift[i / 2];
            slopes[2 * i + 1] = in.y * scale[i / 2] + shift[i / 2];
        }
        replace_by_slopes(kind, slopes);
#pragma unroll
        for (int i = 0; i < 4; i++) {
            float2 dy = pair_widen<T>(g[i]), in = pair_widen<T>(z[i]);
            g[i] = pair_round<T>(dy.x * slopes[2 * i], dy.y * slopes[2 * i + 1]);
            float2 rounded = pair_widen<T>(g[i]);
            sum[i / 2] += rounded.x + rounded.y;
            moment[i / 2] = fmaf(rounded.x, in.x, fmaf(rounded.y, in.y, moment[i / 2]));
        }
    }

    __device__ void publish(const norm_grad_job &job) const
    {
        int lanes = ROUND_UP(job.stats.c, PACK);
        float *part = job.norm_sums + (block_part() * TEAMS + warp_team()) * 2 * lanes;
#pragma unroll
        for (int j = 0; j < WARP_PACKS; j++) {
            float total = sum[j];
            float centred = moment[j] - statistic(job.stats, STAT_MEAN, j) * sum[j];
#pragma unroll
            for (int distance = 1; distance < 4; distance *= 2) {
                total += __shfl_xor_sync(~0U, total, distance);
                centred += __shfl_xor_sync(~0U, centred, distance);
            }
            if (threadIdx.x % 4 != 0 || filter(j) >= lanes) continue;
            part[filter(j)] = total;
            part[lanes + filter(j)] = centred;
        }
    }
};

/* A warp's weights, as mma's first operand with the filters as rows. The product with a line's
 * windows then has the layout of a second operand, which is how z is needed. */
struct warp_weights {
    uint32_t steps[STEPS][4];

    __device__ void load(const first_job &job, const tensor &weights)
    {
        auto weight = [&](int depth, int j) -> uint32_t {
            int row = job.weight_row(depth), filter = lane_filters::filter(j);
            return row >= 0 && filter < weights.c ? *tensor_at<uint16_t>(weights, row, filter) : 0;
        };
#pragma unroll
        for (int n = 0; n < STEPS * 4; n++) {
            int depth = n / 2 * 8 + (int)(threadIdx.x % 4) * 2;
            steps[n / 4][n % 4] = weight(depth, n % 2) | weight(depth + 1, n % 2) << 16;
        }
    }

    /* `windows` has this lane's row of each step's matrices, from the start of a line. */
    template <class T>
    __device__ __forceinline__ void convolve(uint32_t (&z)[4], uint32_t line,
                                             const uint32_t (&windows)[STEPS]) const
    {
        float sums[2][4] = {};
#pragma unroll
        for (int s = 0; s < STEPS; s++) {
            uint32_t x[4];
            load_matrices<false>(x, line + windows[s]);
            mma_16x8x16<T>(sums[0], steps[s], x[0], x[1]);
            mma_16x8x16<T>(sums[1], steps[s], x[2], x[3]);
        }
#pragma unroll
        for (int i = 0; i < 4; i++)
            z[i] = pair_round<T>(sums[i % 2][i / 2 * 2], sums[i % 2][i / 2 * 2 + 1]);
    }
};

/* A warp's three products. That by 1 is the same for every filter. */
struct window_products {
    float by_g[STEPS][WARP_PACKS][4] = {}, by_z[STEPS][WARP_PACKS][4] = {}, by_one[STEPS][4] = {};

    template <class T>
    __device__ __forceinline__ void add_step(int s, uint32_t windows, const uint32_t (&g)[4],
                                             const uint32_t (&z)[4], uint2 ones)
    {
        uint32_t x[4];
        load_matrices<true>(x, windows);
        mma_16x8x16<T>(by_one[s], x, ones.x, ones.y);
#pragma unroll
        for (int j = 0; j < WARP_PACKS; j++) {
            mma_16x8x16<T>(by_z[s][j], x, z[2 * j], z[2 * j + 1]);
            mma_16x8x16<T>(by_g[s][j], x, g[2 * j], g[2 * j + 1]);
        }
    }

    /* Adds up the teams, and writes this block's filters of each product. */
    __device__ __forceinline__ void publish(float *products, char *shared,
                                            const first_job &job) const
    {

        auto *tables = reinterpret_cast<team_table *>(shared);
        int row = (int)(threadIdx.x % WARP / 4);
        int column = warp_first_pack() * PACK + (int)(threadIdx.x % 4) * 2;
#pragma unroll
        for (int product = 0; product < PRODUCTS; product++) {
            __syncthreads();
#pragma unroll
            for (int n = 0; n < STEPS * WARP_PACKS * 4; n++) {
                int s = n / (WARP_PACKS * 4), j = n / 4 % WARP_PACKS, k = n % 4;
                tables[warp_team()][s * STEP_DEPTH + k / 2 * 8 + row][column + j * PACK + k % 2] =
                    product == BY_G   ? by_g[s][j][k]
                    : product == BY_Z ? by_z[s][j][k]
                                      : by_one[s][k];
            }
            __syncthreads();
            add_teams(products + product * weight_floats(job.weights), tables, job);
        }
    }

    template <class Table>
    static __device__ void add_teams(float *product, const Table *tables, const first_job &job)
    {
        int column = (int)(threadIdx.x % FILTERS), filter = (int)blockIdx.x * FILTERS + column;
        for (int depth = threadIdx.x / FILTERS; depth < DEPTH; depth += THREADS / FILTERS) {
            float total = 0;
#pragma unroll
            for (int team = 0; team < TEAMS; team++) total += tables[team][depth][column];
            int to = job.weight_row(depth);
            if (to >= 0 && filter < job.weights.c)
                product[to * job.weights.stride + filter] = total;
        }
    }
};

/* A line as mma's second operand, with all bits set in the pixels before `count`. */
__device__ __forceinline__ uint2 line_mask(int count)
{
    int rest = count - (int)(threadIdx.x % 4) * 2;
    auto pair = [](int left) { return left > 1 ? ~0U : left > 0 ? 0xFFFFU : 0U; };
    return {pair(rest), pair(rest - 8)};
}

/* The grid is (slices of filters, parts, statistic groups). */
template <class T, activation KIND>
__global__ void __launch_bounds__(THREADS, BLOCKS)
    first_norm_grad_kernel(const __grid_constant__ first_job job,
                           const __grid_constant__ norm_grad_job norm)
{
    if (!HAS_MMA) return;
    extern __shared__ __align__(128) char first_shared[];
    uint32_t lane = threadIdx.x % WARP, windows[STEPS];
    uint32_t results = swizzled<FILTER_PACKS>(lane % 16, warp_first_pack() + lane / 16);
#pragma unroll
    for (int s = 0; s < STEPS; s++) windows[s] = PATCH_OFFSET + job.transposed_offset(s);
    lane_filters filters;
    warp_weights weights;
    window_products products;

    auto copy = [&](uint32_t stage, point corner) {
        copy_result_tile<THREADS>(stage, job.grad, corner);

        copy_patch<THREADS>(stage + PATCH_OFFSET, job, corner);
    };
    auto work = [&](uint32_t stage, point corner) {
        uint2 inside = line_mask(job.grad.w - corner.x);
#pragma unroll(KIND == ANY_ACTIVATION ? 1 : SIDE / TEAMS)
        for (int i = 0; i < SIDE / TEAMS; i++) {
            int y = i * TEAMS + warp_team();
            uint32_t g[4], z[4], line = stage + y * (RESULT_TILE_BYTES / SIDE) + results;
            if (corner.y + y >= job.grad.h) inside = {};
            weights.convolve<T>(z, stage + job.window_offset(y, 0), windows);
#pragma unroll
            for (int k = 0; k < 4; k++) z[k] &= k % 2 ? inside.y : inside.x;
            load_matrices<true>(g, line);
            filters.pass_back<T>(g, z, KIND == ANY_ACTIVATION ? norm.activation : KIND);
            uint2 ones = {pair_round<T>(1, 1) & inside.x, pair_round<T>(1, 1) & inside.y};
#pragma unroll
            for (int s = 0; s < STEPS; s++)
                products.add_step<T>(s, stage + job.window_offset(y, 0) + windows[s], g, z, ones);
        }
    };
    await_previous_kernel();
    for_each_tile(
        job, shared_address(first_shared), PATCH_OFFSET + job.patch.bytes, copy,
        [&] {
            filters.load(norm.stats);
            weights.load(job, norm.weights);
        },
        work);
    filters.publish(norm);
    products.publish(norm.products + block_part() * PRODUCTS * weight_floats(job.weights),
                     first_shared, job);
}

constexpr int COMBINE_ROWS = 32;

/* The grid is (slices of filters, rows of the weights). A block deals the parts out over its rows.
 */
__global__ void __launch_bounds__(FILTERS *COMBINE_ROWS)
    combine_kernel(tensor out, tensor stats, tensor terms, const float *products, int parts)
{
    __shared__ float staged[COMBINE_ROWS][FILTERS];
    await_previous_kernel();
    int filter = (int)(blockIdx.x * FILTERS + threadIdx.x);
    size_t floats = weight_floats(out), place = blockIdx.y * out.stride + filter;
    int count = filter < out.c ? stats.n * parts : 0;
    float total = 0;
#pragma unroll 4
    for (int part = threadIdx.y; part < count; part += COMBINE_ROWS) {
        int group = part / parts;
        const float *product = products + part * (PRODUCTS * floats) + place;
        float scale = *tensor_at<float>(stats, group * STAT_ROWS + STAT_SCALE, filter);
        float slope = *tensor_at<float>(terms, group * TERM_ROWS + TERM_SLOPE, filter);
        float offset = *tensor_at<float>(terms, group * TERM_ROWS + TERM_OFFSET, filter);
        total += scale * product[BY_G * floats] +
                 (slope * product[BY_Z * floats] + offset * product[BY_ONE * floats]);
    }
    staged[threadIdx.y][threadIdx.x] = total;
    __syncthreads();
    if (threadIdx.y != 0 || filter >= out.c) return;
#pragma unroll
    for (int row = 1; row < COMBINE_ROWS; row++) total += staged[row][threadIdx.x];
    static_cast<float *>(out.data)[place] += total;
}

} // namespace

bool conv_first_norm_grad_fits(const op &o)
{
    return patch_layout(o.conv.window).steps <= STEPS;
}

void conv_first_norm_grad(gpu_queue *q, const op &o)
{
    first_job job = first_job_of(o);
    launch_shape shape =
        shape_of(q->card, o, job, THREADS, BLOCKS, 1,
                 MAX((size_t)2 * (PATCH_OFFSET + job.patch.bytes), TEAMS * sizeof(team_table)));
    int parts = (int)shape.grid.y;
    size_t all_parts = (size_t)o.stats.n * parts;
    norm_grad_job norm = {o.weights, o.stats, o.activation};
    norm.products = queue_scratch<float>(q, all_parts * PRODUCTS * weight_floats(o.out));
    norm.norm_sums = queue_scratch<float>(q, all_parts * TEAMS * 2 * ROUND_UP(o.grad.c, PACK));
    with_activation(o.grad.type, o.activation, [&](auto element, auto kind) {
        if constexpr (sizeof element == 2)
            queue_launch(q, "conv first norm grad",
                         first_norm_grad_kernel<decltype(element), decltype(kind)::value>, shape,
                         job, norm);
    });

    op sums = with_scratch_terms(q, o);
    sums.in = o.grad;
    gpu_finish_norm_sums(q, sums, norm.norm_sums, parts * TEAMS);
    queue_launch(q, "combine products", combine_kernel,
                 {dim3(shape.grid.x, (unsigned)tensor_pixels(o.out)), dim3(FILTERS, COMBINE_ROWS)},
                 o.out, o.stats, sums.terms, norm.products, parts);
}
