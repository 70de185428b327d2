/* The first layer: up to 4 input channels, so that a pixel is 8 bytes. Memory is the limit.
 *
 * Warps work alone, on strips of 16 results along a row, 32 filters and 12 taps at a time. The
 * order of an mma's rows, columns and depth is ours to choose, and is chosen so that what a lane
 * needs lies together in memory. Operands therefore go straight from L1 to registers, results leave
 * as whole packs, and shared memory holds only the weights. */
#include "cuda/conv.cuh"
#include "cuda/conv_epilogue.cuh"
#include "cuda/conv_tensor_core.cuh"
#include "cuda/conv_window.cuh"

namespace
{

#ifndef F_BLOCKS
#define F_BLOCKS 6
#define W_BLOCKS 4
#define F_AHEAD 0
#define W_AHEAD 0
#endif

constexpr int WARP = 32, WARPS = 4, THREADS = WARP * WARPS;
constexpr int STRIP = 16, FILTERS = 32;
constexpr int STEP_TAPS = 4, STEPS = 3, ROUND_TAPS = STEP_TAPS * STEPS;
constexpr int MOST_TAPS = 11 * ROUND_TAPS;
constexpr int FORWARD_BLOCKS = F_BLOCKS, GRADIENT_BLOCKS = W_BLOCKS; /* on a multiprocessor */

struct first_job {
    tensor in, weights, grad;
    kernel_phase phase;
    int strips; /* in a statistic group */
    int rounds;
};

/* The strips of a warp. All warps advance through the images together, a strip each. */
struct strip_walk {
    int at, step, end;

    __device__ explicit strip_walk(int strips)
        : at((int)(blockIdx.z * strips + blockIdx.y * WARPS + threadIdx.x / WARP)),
          step((int)gridDim.y * WARPS), end((int)(blockIdx.z + 1) * strips)
    {
    }
};

/* The result `offset` places into a strip. */
__device__ __forceinline__ point strip_point(const first_job &job, int strip, int offset)
{
    point p = job.phase.strips.at(strip);
    p.x = p.x * STRIP + offset;
    return p;
}

/* What one tap reads for N results, `spacing` apart, from `result` on. */
template <class Word, int N>
__device__ __forceinline__ void fetch_tap(Word (&words)[N], const first_job &job, point result,
                                          int spacing, int2 reach, int channel)
{
    const tensor &in = job.in;
    point p = job.phase.source_of(result);
    p.y += reach.y;
    p.x = is_below(p.y, in.h) ? p.x + reach.x : FAR_OUTSIDE;
    const uint16_t *first = tensor_at<uint16_t>(in, 0, channel);
#pragma unroll
    for (int i = 0; i < N; i++) {
        words[i] = {};
        if (is_below(p.x, in.w))
            words[i] = __ldg(
                reinterpret_cast<const Word *>(pixels_after(first, pixel_index(in, p), in.stride)));
        p.x += spacing * job.phase.x.in_step;
    }
}

/* One step's weights, as each lane multiplies them, and where its taps read. Lane (g, t) has the
 * channels of tap t. Column g of product j is filter 8 (g / 2) + 2 j + g % 2, so that the four
 * products leave a lane with the filters 8 t to 8 t + 7. */
struct alignas(16) step_table {
    uint16_t weights[2][WARP][2][NARROW_PACK]; /* [j / 2][lane][j % 2][channel] */
    int2 reach[STEP_TAPS];
};

__device__ void fill_step_tables(step_table *tables, const first_job &job)
{
    const tensor &weights = job.weights;
    int steps = job.rounds * STEPS;
    for (int tap = threadIdx.x; tap < steps * STEP_TAPS; tap += THREADS)
        tables[tap / STEP_TAPS].reach[tap % STEP_TAPS] = job.phase.reach_of(tap);
#pragma unroll 12
    for (int i = threadIdx.x; i < steps * STEP_TAPS * NARROW_PACK * FILTERS; i += THREADS) {
        int column = i % FILTERS, channel = i / FILTERS % NARROW_PACK;
        int tap = i / (FILTERS * NARROW_PACK), filter = (int)blockIdx.x * FILTERS + column;
        int j = column % PACK / 2, lane = (column / PACK * 2 + column % 2) * 4 + tap % STEP_TAPS;
        bool exists = tap < job.phase.taps && channel < weights.w && filter < weights.c;
        tables[tap / STEP_TAPS].weights[j / 2][lane][j % 2][channel] =
            exists ? *tensor_at<uint16_t>(weights, tap * weights.w + channel, filter) : 0;
    }
    __syncthreads();
}

/* A round of taps for the results g and g + 8 of a strip. */
struct window_round {
    uint2 pixels[STEPS][2];

    __device__ void fetch(const first_job &job, const step_table *tables, point result)
    {
#pragma unroll
        for (int s = 0; s < STEPS; s++)
            fetch_tap(pixels[s], job, result, 8, tables[s].reach[threadIdx.x % 4], 0);
    }

    template <class T>
    __device__ void multiply(float (&sums)[4][4], const step_table *tables) const
    {
#pragma unroll
        for (int n = 0; n < STEPS * 2; n++) {
            const uint2(&p)[2] = pixels[n / 2];
            uint32_t a[4] = {p[0].x, p[1].x, p[0].y, p[1].y};
            uint4 b =
                *reinterpret_cast<const uint4 *>(tables[n / 2].weights[n % 2][threadIdx.x % WARP]);
            mma_16x8x16<T>(sums[n % 2 * 2], a, b.x, b.y);
            mma_16x8x16<T>(sums[n % 2 * 2 + 1], a, b.z, b.w);
        }
    }
};

__device__ __forceinline__ void prefetch_source(const first_job &job, int strip)
{
    int lane = threadIdx.x % WARP;
    point p = job.phase.source_of(strip_point(job, strip, lane % 8 * 2));
    p.y += lane / 8;
    if (p.n < job.in.n && is_below(p.y, job.in.h) && lane < 24)
        prefetch_to_l2(
            tensor_at<uint16_t>(job.in, pixel_index(job.in, {p.n, p.y, max(p.x, 0)}), 0));
}

/* The grid is (slices of filters, parts, statistic groups). */
template <class T, bool MOMENTS>
__global__ void __launch_bounds__(THREADS, FORWARD_BLOCKS)
    first_forward_kernel(const __grid_constant__ first_job job,
                         const __grid_constant__ conv_epilogue epilogue)
{
    if constexpr (HAS_MMA) {
        extern __shared__ step_table tables[];
        await_previous_kernel();
        fill_step_tables(tables, job);

        int g = (int)(threadIdx.x % WARP / 4), column = (int)(threadIdx.x % 4) * PACK;
        int first = (int)blockIdx.x * FILTERS, channel = first + column;
        moment_sums moments;
        strip_walk walk(job.strips);
        point result = strip_point(job, walk.at, g);
        window_round round;
        if (walk.at < walk.end) round.fetch(job, tables, result);
        while (walk.at < walk.end) {
            float sums[4][4] = {};
            round.multiply<T>(sums, tables);
#pragma unroll 1
            for (int r = 1; r < job.rounds; r++) {
                round.fetch(job, tables + r * STEPS, result);
                round.multiply<T>(sums, tables + r * STEPS);
            }
            int pixels[2];
            pack<float> values[2];
#pragma unroll
            for (int i = 0; i < 2; i++) {
                bool exists = result.x + 8 * i < epilogue.out.w && channel < epilogue.out.c;
                pixels[i] = exists ? pixel_index(epilogue.out, result) + 8 * i : -1;
#pragma unroll
                for (int k = 0; k < PACK; k++) values[i].lane[k] = sums[k / 2][2 * i + k % 2];
            }

            /* The next strip is on its way while this one is finished. */
            walk.at += walk.step;
            result = strip_point(job, walk.at, g);
            if (walk.at < walk.end) round.fetch(job, tables, result);
            if (F_AHEAD) prefetch_source(job, walk.at + F_AHEAD * walk.step);
            if constexpr (MOMENTS) {
                moments.add(values, pixels);
                store_packs<T>(epilogue.out, values, pixels, channel);
            } else {
                epilogue_finish<T>(epilogue, values, pixels, channel);
            }
        }
        if constexpr (MOMENTS)
            moments.publish(
                epilogue, reinterpret_cast<float *>(tables), blockIdx.z * gridDim.y + blockIdx.y,
                {first, FILTERS, epilogue.out.c, column, (int)threadIdx.x / 4, THREADS / 4});
    }
}

/* A strip's operands for the weight gradient, whose depth is pixels. Lane (g, t) reads pixels t,
 * t + 4, t + 8 and t + 12: of `grad`, the filters 4 g to 4 g + 3; of the image, in each step, one
 * pair of the channels of tap g / 2. Shuffling bytes then puts two pixels in each register. */
struct gradient_strip {
    uint2 grads[4];
    uint32_t pixels[STEPS][4];

    __device__ void fetch(const first_job &job, int strip, const int2 (&reach)[STEPS], int filter)
    {
        const tensor &grad = job.grad;
        point result = strip_point(job, strip, (int)(threadIdx.x % 4));
        const uint16_t *first = tensor_at<uint16_t>(grad, pixel_index(grad, result), filter);
#pragma unroll
        for (int i = 0; i < 4; i++) {
            grads[i] = {};
            if (result.x + 4 * i < grad.w && filter < grad.c)
                grads[i] =
                    __ldg(reinterpret_cast<const uint2 *>(pixels_after(first, 4 * i, grad.stride)));
        }
#pragma unroll
        for (int s = 0; s < STEPS; s++)
            fetch_tap(pixels[s], job, result, 4, reach[s], (int)(threadIdx.x / 4 % 2) * 2);
    }

    /* The same half of two words. */
    static __device__ uint32_t halves(uint32_t first, uint32_t second, int half)
    {
        return __byte_perm(first, second, half ? 0x7632 : 0x5410);
    }

    /* Row g + 8 i of sums[s][j] is channel 2 (g % 2) + i of a tap, and column n is filter 4 n + j.
     */
    template <class T>
    __device__ void multiply(float (&sums)[STEPS][4][4]) const
    {
#pragma unroll
        for (int n = 0; n < STEPS * 4; n++) {
            int s = n / 4, j = n % 4;
            const uint32_t(&p)[4] = pixels[s];
            uint32_t a[4] = {halves(p[0], p[1], 0), halves(p[0], p[1], 1), halves(p[2], p[3], 0),
                             halves(p[2], p[3], 1)};
            auto word = [&](int i) { return j < 2 ? grads[i].x : grads[i].y; };
            mma_16x8x16<T>(sums[s][j], a, halves(word(0), word(1), j % 2),
                           halves(word(2), word(3), j % 2));
        }
    }
};

constexpr int GRADIENT_ROWS = 2 * STEPS; /* of sums in a lane */

/* The grid is (slices of filters x rounds, parts). Each part leaves a whole gradient. */
template <class T>
__global__ void __launch_bounds__(THREADS, GRADIENT_BLOCKS)
    first_weight_grad_kernel(const __grid_constant__ first_job job, float *partials)
{
    if constexpr (HAS_MMA) {
        __shared__ pack<float> shared[THREADS * GRADIENT_ROWS];
        int lane = (int)(threadIdx.x % WARP), g = lane / 4;
        int first_tap = (int)blockIdx.x % job.rounds * ROUND_TAPS;
        int first_filter = (int)blockIdx.x / job.rounds * FILTERS;
        int2 reach[STEPS];
#pragma unroll
        for (int s = 0; s < STEPS; s++)
            reach[s] = job.phase.reach_of(first_tap + s * STEP_TAPS + g / 2);
        await_previous_kernel();

        float sums[STEPS][4][4] = {};
        strip_walk walk(job.strips);
        gradient_strip next;
        if (walk.at < walk.end) next.fetch(job, walk.at, reach, first_filter + 4 * g);
        while (walk.at < walk.end) {
            gradient_strip strip = next;
            walk.at += walk.step;
            if (walk.at < walk.end) next.fetch(job, walk.at, reach, first_filter + 4 * g);
            if (W_AHEAD) {
                prefetch_source(job, walk.at + W_AHEAD * walk.step);
                point p = strip_point(job, walk.at + W_AHEAD * walk.step, lane % 16);
                if (p.n < job.grad.n && p.x < job.grad.w && lane < 16)
                    prefetch_to_l2(tensor_at<T>(job.grad, pixel_index(job.grad, p), first_filter));
            }
            strip.multiply<T>(sums);
        }

        column_sums<GRADIENT_ROWS> totals;
#pragma unroll
        for (int n = 0; n < GRADIENT_ROWS * PACK; n++) {
            int row = n / PACK, k = n % PACK;
            totals.rows[row].lane[k] = sums[row / 2][k % 4][row % 2 * 2 + k / 4];
        }
        const tensor &weights = job.weights;
        float *own = partials + blockIdx.y * tensor_pixels(weights) * weights.stride;
        totals.reduce(shared->lane, (int)threadIdx.x / WARP, WARPS, lane * PACK, WARP * PACK,
                      [&](int row, int column, float total) {
                          int owner = column / FILTERS, filter = first_filter + column % FILTERS;
                          int tap = first_tap + row / 2 * STEP_TAPS + owner / 2;
                          int channel = owner % 2 * 2 + row % 2;
                          if (tap < job.phase.taps && channel < weights.w &&
                              filter < weights.stride)
                              own[(tap * weights.w + channel) * weights.stride + filter] = total;
                      });
    }
}

/* As many as run at once, since each block stays until the work is done. */
int part_count(const gpu_card &card, const first_job &job, int resident_blocks, int blocks_a_part)
{
    int parts = MAX(card.multiprocessors * resident_blocks / blocks_a_part, 1);
    return MIN(parts, DIVIDE_UP(job.strips, WARPS));
}

template <class T>
void queue_forward(gpu_queue *q, const op &o, const first_job &job)
{
    int slices = DIVIDE_UP(o.out.c, FILTERS), groups = conv_statistic_groups(o);
    int parts = part_count(q->card, job, FORWARD_BLOCKS, slices * groups);
    size_t bytes = MAX(job.rounds * STEPS * sizeof(step_table), moment_sums::shared_bytes(THREADS));
    auto kernel =
        tensor_exists(o.stats) ? first_forward_kernel<T, true> : first_forward_kernel<T, false>;
    with_conv_epilogue(q, o, parts, [&](const conv_epilogue &epilogue) {
        queue_launch(q, "conv first", kernel, {dim3(slices, parts, groups), THREADS, bytes}, job,
                     epilogue);
    });
}

template <class T>
void queue_weight_grad(gpu_queue *q, const op &o, const first_job &job)
{
    int slices = DIVIDE_UP(o.out.c, FILTERS) * job.rounds;
    int parts = part_count(q->card, job, GRADIENT_BLOCKS, slices);
    size_t floats = tensor_pixels(o.out) * o.out.stride;
    float *partials = queue_scratch<float>(q, parts * floats);
    queue_launch(q, "conv first weight grad", first_weight_grad_kernel<T>,
                 {dim3(slices, parts), THREADS}, job, partials);
    gpu_add_partials(q, static_cast<float *>(o.out.data), partials, parts, floats);
}

} // namespace

bool conv_first_fits(const op &o)
{
    const window &w = o.conv.window;
    return o.kind != OP_CONV_DATA_GRAD && o.in.c <= NARROW_PACK && o.conv.groups == 1 &&
           w.y.size * w.x.size <= MOST_TAPS;
}

void conv_first(gpu_queue *q, const op &o)
{
    first_job job = {o.in, conv_shapes_of(o).weights, o.grad,
                     kernel_phase(conv_phase_at(o, 0), STRIP)};
    job.strips = job.phase.strips_in(o.in.n / conv_statistic_groups(o));
    job.rounds = DIVIDE_UP(job.phase.taps, ROUND_TAPS);
    with_16_bit_type(o.in.type, [&](auto element) {
        if (o.kind == OP_CONV)
            queue_forward<decltype(element)>(q, o, job);
        else
            queue_weight_grad<decltype(element)>(q, o, job);
    });
}
