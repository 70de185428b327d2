/* Batch statistics: a pass of sums over the map (strips.cuh), bound by memory, unless a convolution
 * has taken them already, and then their totals (totals.cuh). */
#include "cuda/ops.cuh"
#include "cuda/strips.cuh"
#include "cuda/totals.cuh"

enum { RESIDENT = 3 };

/* The sums are taken about the group's first pixel, which goes to pivots[group][lanes]. Squares
 * about zero would lose the variance of a map whose mean is large. */
template <class T>
static __global__ void __launch_bounds__(STRIP_THREADS, RESIDENT)
    moment_sums_kernel(float *partials, float *pivots, tensor x, strip_walk walk)
{
    await_previous_kernel();
    int channel = walk.channel();
    pack<float> sum = {}, squares = {};
    if (channel < walk.lanes) {
        auto fetch = [&](uint32_t pixel) { return pack_fetch(tensor_at<T>(x, pixel, channel)); };
        pack<float> pivot = pack_widen(fetch(walk.group() * walk.pixels));
        walk.visit<2 * STRIP_DEPTH<T>>(fetch, [&](uint32_t, const pack<T> &raw) {
            pack<float> v = pack_widen(raw);
#pragma unroll
            for (int i = 0; i < PACK; i++) {
                float d = v.lane[i] - pivot.lane[i];
                sum.lane[i] += d;
                squares.lane[i] += d * d;
            }
        });
        if (blockIdx.y == 0 && threadIdx.y == 0)
            pack_store(pivots + (size_t)walk.group() * walk.lanes + channel, pivot);
    }
    strip_store_sums(partials, walk, sum, squares);
}

static __global__ void __launch_bounds__(TOTAL_THREADS)
    finish_moments_kernel(tensor stats, tensor norm, const float *partials, const float *pivots,
                          int parts, double count)
{
    total_prefetch(norm);
    await_previous_kernel();
    int channel = total_channel();
    bool is_real = channel < stats.c;
    float rows[NORM_ROWS] = {};
    auto fetch = [&](int group) {
        if (group < TOTAL_WARPS) /* later rounds keep the rolling values that they have */
#pragma unroll
            for (int row = 0; row < NORM_ROWS; row++)
                rows[row] = *tensor_at<float>(norm, row, channel);
        return pivots ? pivots[(size_t)group * gridDim.x * PACK + channel] : 0.0f;
    };
    auto measure = [&](int group, float pivot, double sum, double squares) {
        norm_moments moments = norm_measure(sum, squares, count);
        moments.mean = (float)(pivot + sum * (1 / count));
        float found[STAT_ROWS] = {};
        if (is_real) norm_set_stats(found, rows, 1, moments.mean, moments.variance);
#pragma unroll
        for (int row = 0; row < STAT_ROWS; row++)
            *tensor_at<float>(stats, group * STAT_ROWS + row, channel) = found[row];
        return make_float2(moments.mean, moments.variance);
    };
    total_each_group(partials, stats.n, parts, fetch, measure, [&](float2 moments) {
        norm_roll(rows, 1, {moments.x, moments.y}, count);
    });

#pragma unroll
    for (int row = NORM_MEAN; row < NORM_ROWS; row++)
        if (threadIdx.x < PACK && is_real) *tensor_at<float>(norm, row, channel) = rows[row];
}

static void finish_moments(gpu_queue *q, const op &o, const tensor &x, const float *partials,
                           const float *pivots, int parts)
{
    queue_launch(q, "finish moments", finish_moments_kernel, {DIVIDE_UP(x.c, PACK), TOTAL_THREADS},
                 o.stats, o.norm, partials, pivots, parts, (double)tensor_pixels(x) / o.stats.n);
}

void gpu_finish_moments(gpu_queue *q, const op &o, const tensor &x, const float *partials,
                        int parts)
{
    partials = gpu_fold_partials(q, partials, &parts, o.stats.n, ROUND_UP(x.c, PACK));
    finish_moments(q, o, x, partials, nullptr, parts);
}

void gpu_moments(gpu_queue *q, const op &o, const tensor &x)
{
    strip_launch plan = strip_plan_sums(q->card, x, o.stats.n, RESIDENT);
    int parts = (int)plan.shape.grid.y;
    size_t channels = (size_t)o.stats.n * plan.walk.lanes;
    float *partials = queue_scratch<float>(q, channels * parts * 2);
    float *pivots = queue_scratch<float>(q, channels);
    with_element_type(x.type, [&](auto element) {
        queue_launch(q, "moment sums", moment_sums_kernel<decltype(element)>, plan.shape, partials,
                     pivots, x, plan.walk);
    });
    finish_moments(q, o, x, partials, pivots, parts);
}
