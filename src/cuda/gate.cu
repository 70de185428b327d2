/* Between a map and one value for each of its images and channels, as in a squeeze-and-excitation
 * block: sums over whole images, and products with such values. Memory is the limit. Each image is
 * a group of strips.cuh. */
#include "cuda/ops.cuh"
#include "cuda/strips.cuh"

enum { RESIDENT = 4 }; /* blocks on a multiprocessor, roughly */

template <class T>
static __global__ void __launch_bounds__(STRIP_THREADS, RESIDENT)
    gate_kernel(const __grid_constant__ op o, strip_walk walk)
{
    await_previous_kernel();
    int channel = walk.channel();
    if (channel >= walk.lanes) return;
    pack<T> gate = pack_fetch(tensor_at<T>(o.other, walk.group(), channel));
    auto fetch = [&](uint32_t pixel) {
        return two_packs<T>{pack_fetch(tensor_at<T>(o.in, pixel, channel)),
                            pack_fetch_optional<T>(o.addend, pixel, channel)};
    };
    walk.visit<STRIP_DEPTH<T>>(fetch, [&](uint32_t pixel, const two_packs<T> &raw) {
        pack<float> result = pack_widen(raw.second);
        pack_add_product(result, pack_widen(raw.first), pack_widen(gate));
        pack_clear_spare(result, walk.channels - channel);
        pack_store(tensor_at<T>(o.out, pixel, channel), result);
    });
}

/* A block sums a strip of one part of an image, into a pixel of `out`. */
template <class In, class Out, bool WEIGHTED>
static __global__ void __launch_bounds__(STRIP_THREADS)
    image_sum_kernel(const __grid_constant__ op o, strip_walk walk, float factor)
{
    __shared__ pack<float> staged[STRIP_THREADS];
    await_previous_kernel();
    int channel = walk.channel();
    pack<float> sum = {};
    auto fetch = [&](uint32_t pixel) {
        return two_packs<In>{pack_fetch(tensor_at<In>(o.in, pixel, channel)),
                             WEIGHTED ? pack_fetch(tensor_at<In>(o.grad, pixel, channel))
                                      : pack_of<In>(1.0f)};
    };
    auto add = [&](uint32_t, const two_packs<In> &raw) {
        pack_add_product(sum, pack_widen(raw.first), pack_widen(raw.second));
    };
    if (channel < walk.lanes) walk.visit<(WEIGHTED ? 2 : 4) * STRIP_DEPTH<In>>(fetch, add);

    pack<float> *mine = &staged[threadIdx.y * blockDim.x + threadIdx.x];
    for (uint32_t rows = blockDim.y, half; rows > 1; rows = half) {
        half = DIVIDE_UP(rows, 2);
        if (threadIdx.y >= half && threadIdx.y < rows) *mine = sum;
        __syncthreads();
        if (threadIdx.y + half < rows) pack_add(sum, mine[half * blockDim.x]);
    }
    if (threadIdx.y > 0 || channel >= walk.lanes) return;
#pragma unroll
    for (float &lane : sum.lane) lane *= factor;
    pack_store_result<Out>(o, walk.group() * gridDim.y + blockIdx.y, channel, sum);
}

/* To fill the GPU, images are cut into parts if those are long enough to repay a second kernel.
 * Otherwise strips narrow, which memory likes less. */
static strip_launch plan_image_sums(const gpu_card &card, const tensor &in, bool may_cut)
{
    enum { WIDEST = 32, NARROWEST = 4, FEWEST_TURNS = 8 };
    for (int width = WIDEST;; width /= 2) {
        strip_launch plan = strip_plan(in, in.n, SWEEP_DOWN, width);
        uint32_t rows = plan.shape.block.y, wanted = strip_wave(card, plan, RESIDENT);
        uint32_t most = may_cut ? MAX(plan.walk.pixels / (rows * FEWEST_TURNS), 1U) : 1;
        if (2 * most <= wanted && width > NARROWEST) continue;
        plan.shape.grid.y = MIN(most, wanted);
        plan.walk.part_step = rows;
        plan.walk.step = plan.shape.grid.y * rows;
        plan.walk.reach = plan.walk.pixels;
        return plan;
    }
}

template <class In, class Out>
static void queue_sums(gpu_queue *q, const op &o, strip_launch plan, float factor)
{
    auto kernel =
        tensor_exists(o.grad) ? image_sum_kernel<In, Out, true> : image_sum_kernel<In, Out, false>;
    queue_launch(q, "sum images", kernel, plan.shape, o, plan.walk, factor);
}

void gpu_sum_images(gpu_queue *q, const op &o, float factor)
{
    strip_launch plan = plan_image_sums(q->card, o.in, true);
    with_element_type(o.in.type, [&](auto element) {
        using T = decltype(element);
        if (plan.shape.grid.y == 1) return queue_sums<T, T>(q, o, plan, factor);
        tensor parts = {nullptr, o.in.n,          1,        (int)plan.shape.grid.y,
                        o.in.c,  plan.walk.lanes, DTYPE_F32};
        parts.data = queue_scratch<float>(q, tensor_pixels(parts) * parts.stride);
        op first = o, second = o;
        first.out = second.in = parts;
        first.addend = second.grad = {};
        queue_sums<T, float>(q, first, plan, 1.0f);
        queue_sums<float, T>(q, second, plan_image_sums(q->card, parts, false), factor);
    });
}

bool gpu_gate(gpu_queue *q, const op &o)
{
    const tensor &gate = o.kind == OP_MULTIPLY ? o.other : o.out;
    if (gate.n != o.in.n || gate.h * gate.w != 1 || gate.c != o.in.c || gate.type != o.in.type ||
        o.out.type != o.in.type || gate.n > MAX_GRID_SIDE)
        return false;
    if (o.kind == OP_MULTIPLY_GRAD) {
        gpu_sum_images(q, o, 1.0f);
        return true;
    }
    strip_launch plan = strip_plan_map(q->card, o.out, gate.n, SWEEP_UP, RESIDENT);
    with_element_type(o.in.type, [&](auto element) {
        queue_launch(q, "gate", gate_kernel<decltype(element)>, plan.shape, o, plan.walk);
    });
    return true;
}
