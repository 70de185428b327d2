/* Depthwise convolutions, up to 5 x 5 with a stride of 1 or 2. Memory is the limit for 3 x 3, and
 * multiply-adds draw level with it at 5 x 5.
 *
 * A thread takes one pack of channels and a strip of 4 results along a row, so that each pixel it
 * reads and widens serves several taps. Neighbouring threads take neighbouring packs and then
 * neighbouring strips, and L1 serves the rows that strips share. */
#include "cuda/conv.cuh"
#include "cuda/conv_epilogue.cuh"
#include "cuda/conv_window.cuh"

namespace
{

constexpr int THREADS = 128, STRIP = 4, MOST_TAPS = 5;
constexpr int FEWEST_PACKS = 4; /* of a pixel, in one block, if it has that many */
constexpr int PIXEL_BLOCKS = 3, GRADIENT_BLOCKS = 4; /* on a multiprocessor */

struct depthwise_job {
    tensor source, weights, grad;
    phase_set phases;
    int images;     /* in a statistic group */
    divisor packs;  /* in a block */
    divisor slices; /* of a pixel's packs */
    int slots;      /* strips that a block works on at once */
    int passes;     /* that a block makes */
};

/* N pixels along a row, from `p` on; those outside the image are zero. */
template <class T, int N>
__device__ __forceinline__ void fetch_run(pack<T> (&run)[N], const tensor &t, point p, int channel,
                                          bool wanted)
{
    const T *first = pixels_after(tensor_at<T>(t, 0, channel), pixel_index(t, p), t.stride);
    int x = wanted && is_below(p.y, t.h) ? p.x : FAR_OUTSIDE;
#pragma unroll
    for (int i = 0; i < N; i++)
        run[i] = pack_fetch_or_zero(pixels_after(first, i, t.stride), is_below(x + i, t.w));
}

/* Calls body(result, tap, pixel) for each product of a strip with one row of the window. */
template <int TAPS, int STEP, class T, class Body>
__device__ __forceinline__ void slide(const pack<T> (&run)[(STRIP - 1) * STEP + TAPS], Body body)
{
#pragma unroll
    for (int i = 0; i < (STRIP - 1) * STEP + TAPS; i++) {
        pack<float> pixel = pack_widen(run[i]);
#pragma unroll
        for (int result = 0; result < STRIP; result++)
            if (is_below(i - result * STEP, TAPS)) body(result, i - result * STEP, pixel);
    }
}

/* The window has at most TAPS x TAPS taps, and moves STEP pixels along x. */
template <class T, int TAPS, int STEP>
__device__ __forceinline__ void convolve_strip(pack<float> (&sums)[STRIP], const depthwise_job &job,
                                               const kernel_phase &phase, point result, int channel)
{
    point p = phase.source_of(result);
    const T *weights = tensor_at<T>(job.weights, 0, channel);
#pragma unroll(TAPS <= 3 && STEP == 1 && sizeof(T) == 2 ? TAPS : 1)
    for (int down = 0; down < TAPS; down++) {
        bool row_exists = down < phase.y.taps;
        pack<T> run[(STRIP - 1) * STEP + TAPS];
        fetch_run(run, job.source, {p.n, p.y + down, p.x}, channel, row_exists);
        pack<float> taps[TAPS];
#pragma unroll
        for (int across = 0; across < TAPS; across++)
            taps[across] = pack_widen(pack_fetch_or_zero(
                pixels_after(weights, phase.weight_row(job.weights, down, across),
                             job.weights.stride),
                row_exists && across < phase.x.taps));
        slide<TAPS, STEP>(run, [&](int i, int across, const pack<float> &pixel) {
            pack_add_product(sums[i], pixel, taps[across]);
        });
    }
}

/* The grid is (parts x phases x slices, 1, statistic groups). */
template <class T, int TAPS, int STEP>
__global__ void __launch_bounds__(THREADS, PIXEL_BLOCKS)
    depthwise_kernel(const __grid_constant__ depthwise_job job,
                     const __grid_constant__ conv_epilogue epilogue)
{
    __shared__ pack<float> shared[2 * THREADS];
    uint32_t part = blockIdx.x, slot = threadIdx.x;
    int width = (int)job.packs.value * PACK, first = peel(part, job.slices) * width;
    const kernel_phase &phase = job.phases.items[peel(part, job.phases.count)];
    int column = peel(slot, job.packs) * PACK, channel = first + column;
    int strips = phase.strips.count(job.images), begin = (int)part * job.passes * job.slots;
    bool works = (int)slot < job.slots && channel < epilogue.out.c;
    int end = works ? min(begin + job.passes * job.slots, strips) : 0;
    await_previous_kernel();

    moment_sums moments;
    for (int strip = begin + (int)slot; strip < end; strip += job.slots) {
        point result = phase.strips.at(blockIdx.z * strips + strip);
        result.x *= STRIP;
        pack<float> sums[STRIP] = {};
        convolve_strip<T, TAPS, STEP>(sums, job, phase, result, channel);

        int pixels[STRIP], pixel = pixel_index(epilogue.out, phase.destination_of(result));
#pragma unroll
        for (int i = 0; i < STRIP; i++)
            pixels[i] = result.x + i < phase.x.count ? pixel + i * phase.x.out_step : -1;
        if (epilogue.moments) moments.add(sums, pixels);
        epilogue_finish<T>(epilogue, sums, pixels, channel);
    }
    if (epilogue.moments)
        moments.publish(epilogue, shared->lane, blockIdx.z * job.slices.quotient(gridDim.x) + part,
                        {first, width, epilogue.out.c, column, (int)slot, job.slots});
}

/* A thread sums one row of the window. The grid is (parts x slices), and each part leaves a whole
 * gradient. */
template <class T, int TAPS, int STEP>
__global__ void __launch_bounds__(THREADS, GRADIENT_BLOCKS)
    depthwise_weight_grad_kernel(const __grid_constant__ depthwise_job job, float *partials)
{
    __shared__ pack<float> shared[TAPS * THREADS];
    const kernel_phase &phase = job.phases.items[0];
    uint32_t part = blockIdx.x, slot = threadIdx.x;
    int width = (int)job.packs.value * PACK, first = peel(part, job.slices) * width;
    int column = peel(slot, job.packs) * PACK, channel = first + column;
    int down = (int)slot % phase.y.taps;
    slot /= phase.y.taps;
    int begin = (int)part * job.passes * job.slots;
    bool works = (int)slot < job.slots && channel < job.grad.c;
    int end = works ? min(begin + job.passes * job.slots, phase.strips.count(job.images)) : 0;
    await_previous_kernel();

    column_sums<TAPS> sums;
    for (int strip = begin + (int)slot; strip < end; strip += job.slots) {
        point result = phase.strips.at(strip);
        result.x *= STRIP;
        point p = phase.source_of(result);
        pack<T> run[(STRIP - 1) * STEP + TAPS], grads[STRIP];
        fetch_run(run, job.source, {p.n, p.y + down, p.x}, channel, true);
        fetch_run(grads, job.grad, result, channel, true);
        slide<TAPS, STEP>(run, [&](int i, int across, const pack<float> &pixel) {
            pack_add_product(sums.rows[across], pixel, pack_widen(grads[i]));
        });
    }

    int stride = job.weights.stride;
    float *own = partials + (size_t)part * phase.taps * stride;
    sums.reduce(shared->lane, (int)slot, job.slots, down * width + column, phase.y.taps * width,
                [&](int across, int place, float total) {
                    int tap = place / width * phase.x.taps + across, to = first + place % width;
                    if (across < phase.x.taps && to < stride) own[tap * stride + to] = total;
                });
}

/* Calls body(TAPS, STEP) with the smallest constants that serve. */
template <class Body>
void with_window_shape(int taps, int step, Body body)
{
    std::integral_constant<int, 1> one;
    std::integral_constant<int, 2> two;
    std::integral_constant<int, 3> three;
    std::integral_constant<int, MOST_TAPS> most;
    if (step == 2) return taps <= 3 ? body(three, two) : body(most, two);
    return taps <= 2 ? body(two, one) : taps == 3 ? body(three, one) : body(most, one);
}

/* How many of a pixel's packs a block takes: the most that leave the fewest threads idle. Cuts fall
 * between sectors of 32 bytes. */
int packs_in_block(int packs, int threads_a_strip)
{
    int best = 0;
    double busiest = 0;
    for (int width = MIN(packs, THREADS / threads_a_strip); width >= MIN(packs, FEWEST_PACKS);
         width--) {
        int slots = THREADS / (threads_a_strip * width), slices = DIVIDE_UP(packs, width);
        double busy = (double)slots / slices;
        if (busy <= busiest || (slices > 1 && width % 2 != 0)) continue;
        best = width;
        busiest = busy;
    }
    return best;
}

/* Shares the strips among at most `blocks` blocks, and returns the parts of a statistic group. */
int share_out(depthwise_job &job, const op &o, int threads_a_strip, int blocks)
{
    int packs = DIVIDE_UP(job.source.c, PACK), width = packs_in_block(packs, threads_a_strip);
    int slices = DIVIDE_UP(packs, width);
    job.packs = divisor(width);
    job.slices = divisor(slices);
    job.slots = THREADS / (threads_a_strip * width);
    int strips = kernel_phase(conv_phase_at(o, 0), STRIP).strips.count(job.images);
    int most_parts = MAX(blocks / (slices * conv_phase_count(o) * conv_statistic_groups(o)), 1);
    job.passes = DIVIDE_UP(DIVIDE_UP(strips, job.slots), most_parts);
    return DIVIDE_UP(strips, job.slots * job.passes);
}

template <class T>
void queue_pixels(gpu_queue *q, const op &o, depthwise_job job)
{
    /* Short blocks share the work more evenly, but each would have its own statistics to add up. */
    int waves = tensor_exists(o.stats) ? 1 : 8;
    int parts = share_out(job, o, 1, q->card.multiprocessors * PIXEL_BLOCKS * waves);
    with_conv_epilogue(q, o, parts, [&](const conv_epilogue &epilogue) {
        for_each_phase_set(o, STRIP, [&](const phase_set &phases) {
            job.phases = phases;
            int taps = 0;
            for (const kernel_phase &phase : phases.items)
                taps = MAX(taps, MAX(phase.y.taps, phase.x.taps));
            dim3 grid(parts * phases.count.value * job.slices.value, 1, conv_statistic_groups(o));
            with_window_shape(taps, phases.items[0].x.in_step, [&](auto size, auto step) {
                queue_launch(q, "conv depthwise", depthwise_kernel<T, size(), step()>,
                             {grid, THREADS}, job, epilogue);
            });
        });
    });
}

template <class T>
void queue_weight_grad(gpu_queue *q, const op &o, depthwise_job job)
{
    const kernel_phase &phase = job.phases.items[0] = kernel_phase(conv_phase_at(o, 0), STRIP);
    int parts = share_out(job, o, phase.y.taps, q->card.multiprocessors * GRADIENT_BLOCKS);
    size_t floats = tensor_pixels(o.out) * o.out.stride;
    float *partials = queue_scratch<float>(q, parts * floats);
    with_window_shape(phase.x.taps, phase.x.in_step, [&](auto size, auto step) {
        queue_launch(q, "conv depthwise weight grad",
                     depthwise_weight_grad_kernel<T, MAX(size(), 3), step()>,
                     {parts * job.slices.value, THREADS}, job, partials);
    });
    gpu_add_partials(q, static_cast<float *>(o.out.data), partials, parts, floats);
}

bool axis_fits(window_axis axis)
{
    return axis.size <= MOST_TAPS && axis.stride <= 2 && axis.dilation == 1;
}

} // namespace

bool conv_depthwise_fits(const op &o)
{
    conv_shapes shapes = conv_shapes_of(o);
    return o.conv.groups == shapes.in.c && o.conv.groups == shapes.out.c &&
           axis_fits(o.conv.window.y) && axis_fits(o.conv.window.x);
}

void conv_depthwise(gpu_queue *q, const op &o)
{
    depthwise_job job = {conv_source(o), conv_shapes_of(o).weights, o.grad};
    job.images = job.source.n / conv_statistic_groups(o);
    with_element_type(job.source.type, [&](auto element) {
        if (o.kind == OP_CONV_WEIGHT_GRAD)
            queue_weight_grad<decltype(element)>(q, o, job);
        else
            queue_pixels<decltype(element)>(q, o, job);
    });
}
