/* Batch statistics: a pass of sums over the map (strips.cuh), bound by memory, unless a convolution
 * has taken them already, and then their totals (totals.cuh). */
#include "cuda/ops.cuh"
#include "cuda/strips.cuh"
#include "cuda/totals.cuh"

template <class T>
static __global__ void __launch_bounds__(STRIP_THREADS, SUM_BLOCKS_PER_MULTIPROCESSOR)
    moment_sums_kernel(float *partials, tensor x, strip_walk walk)
{
    await_previous_kernel();
    int channel = walk.channel();
    pack<float> sum = {}, squares = {};
    auto fetch = [&](uint32_t pixel) { return pack_fetch(tensor_at<T>(x, pixel, channel)); };
    auto add = [&](uint32_t, const pack<T> &raw) {
        pack<float> v = pack_widen(raw);
#pragma unroll
        for (int i = 0; i < PACK; i++) {
            sum.lane[i] += v.lane[i];
            squares.lane[i] += v.lane[i] * v.lane[i];
        }
    };
    if (channel < walk.lanes) walk.visit<2 * STRIP_DEPTH<T>>(fetch, add);
    strip_store_sums(partials, walk, sum, squares);
}

static __global__ void __launch_bounds__(TOTAL_THREADS)
    finish_moments_kernel(tensor stats, tensor norm, const float *partials, int parts, double count)
{
    await_previous_kernel();
    int channel = blockIdx.x * PACK + threadIdx.x;
    bool owns_channel = threadIdx.x < PACK && channel < stats.c;
    float rows[NORM_ROWS] = {};
#pragma unroll
    for (int row = 0; row < NORM_ROWS; row++)
        if (owns_channel) rows[row] = *tensor_at<float>(norm, row, channel);

    total_each_group(
        partials, stats.n, parts, gridDim.x * PACK, [&](int group, double sum, double squares) {
            float found[STAT_ROWS] = {};
            if (owns_channel) norm_observe(found, rows, 1, sum, squares, count);
#pragma unroll
            for (int row = 0; row < STAT_ROWS; row++)
                *tensor_at<float>(stats, group * STAT_ROWS + row, channel) = found[row];
        });

#pragma unroll
    for (int row = NORM_MEAN; row < NORM_ROWS; row++)
        if (owns_channel) *tensor_at<float>(norm, row, channel) = rows[row];
}

void gpu_finish_moments(gpu_queue *q, const op &o, const tensor &x, const float *partials,
                        int parts)
{
    /* Past this many parts, one block takes longer over them than a launch for the whole GPU. */
    enum { PARTS_FOR_ONE_BLOCK = 2048, FOLDED_PARTS = 128 };
    int groups = o.stats.n, lanes = ROUND_UP(x.c, PACK);
    if ((size_t)groups * parts > PARTS_FOR_ONE_BLOCK && parts > 2 * PARTS_PER_WARP) {
        int slices = MAX(FOLDED_PARTS / groups, PARTS_PER_WARP);
        float *folded = queue_scratch<float>(q, (size_t)groups * slices * 2 * lanes);
        gpu_fold_partials(q, folded, partials, groups, slices, parts, 2 * (size_t)lanes);
        partials = folded;
        parts = slices;
    }
    queue_launch(q, "finish moments", finish_moments_kernel, {lanes / PACK, TOTAL_THREADS}, o.stats,
                 o.norm, partials, parts, (double)tensor_pixels(x) / groups);
}

void gpu_moments(gpu_queue *q, const op &o, const tensor &x)
{
    with_element_type(x.type, [&](auto element) {
        using T = decltype(element);
        auto [walk, shape] = strip_plan_sums(q->card, x, o.stats.n, 2 * STRIP_DEPTH<T>);
        int parts = (int)shape.grid.y;
        float *partials = queue_scratch<float>(q, (size_t)o.stats.n * parts * 2 * walk.lanes);
        queue_launch(q, "moment sums", moment_sums_kernel<T>, shape, partials, x, walk);
        gpu_finish_moments(q, o, x, partials, parts);
    });
}
