/* Batch norm or a bias, and an activation, forward and backward. Every pass walks the map in strips
 * (strips.cuh) and is bound by memory; Mish hides behind the loads.
 *
 * The gradient through batch statistics needs two sums over the whole group before its first
 * result, so it takes two passes. The second starts where the first ended. */
#include "cuda/activate.cuh"
#include "cuda/ops.cuh"
#include "cuda/totals.cuh"

/* Blocks on a multiprocessor, which sets how many registers a thread has. */
template <activation KIND>
constexpr int FORWARD_RESIDENT = KIND == ANY_ACTIVATION ? 3 : 4;
template <activation KIND>
constexpr int BACKWARD_RESIDENT = FORWARD_RESIDENT<KIND> - 1;

template <class T, activation KIND>
static __global__ void __launch_bounds__(STRIP_THREADS, FORWARD_RESIDENT<KIND>)
    activate_kernel(const __grid_constant__ op o, strip_walk walk)
{
    await_previous_kernel();
    int channel = walk.channel();
    if (channel >= walk.lanes) return;
    affine normalise(o, walk.group(), channel);

    auto fetch = [&](uint32_t pixel) {
        return two_packs<T>{pack_fetch(tensor_at<T>(o.in, pixel, channel)),
                            pack_fetch_optional<T>(o.addend, pixel, channel)};
    };
    walk.visit<STRIP_DEPTH<T>>(fetch, [&](uint32_t pixel, const two_packs<T> &raw) {
        pack<float> y = normalise(pack_widen(raw.first));
        replace_by_values(KIND == ANY_ACTIVATION ? o.activation : KIND, y.lane);
        if (tensor_exists(o.addend)) pack_add(y, pack_widen(raw.second));
        pack_clear_spare(y, walk.channels - channel);
        pack_store(tensor_at<T>(o.out, pixel, channel), y);
    });
}

/* SUMS leaves partial sums of g and g * (x - mean). STORES writes dx, with [terms]. */
template <class T, activation KIND, bool SUMS, bool STORES>
static __global__ void __launch_bounds__(STRIP_THREADS, BACKWARD_RESIDENT<KIND>)
    activate_grad_kernel(const __grid_constant__ op o, strip_walk walk, float *partials)
{
    await_previous_kernel();
    int channel = walk.channel();
    pack<float> sum = {}, moment = {};
    if (channel < walk.lanes) {
        affine normalise(o, walk.group(), channel);
        pack<float> slope = {}, offset = {};
        if (!SUMS && tensor_exists(o.terms)) {
            slope = strip_constants(o.terms, walk.group(), TERM_SLOPE, channel);
            offset = strip_constants(o.terms, walk.group(), TERM_OFFSET, channel);
        }

        auto fetch = [&](uint32_t pixel) {
            return two_packs<T>{KIND == ANY_ACTIVATION
                                    ? pack_fetch_optional<T>(o.in, pixel, channel)
                                    : pack_fetch(tensor_at<T>(o.in, pixel, channel)),
                                pack_fetch(tensor_at<T>(o.grad, pixel, channel))};
        };
        walk.visit<STRIP_DEPTH<T>>(fetch, [&](uint32_t pixel, const two_packs<T> &raw) {
            pack<float> x = pack_widen(raw.first), dy = pack_widen(raw.second);
            pack<float> g = normalise(x), dx;
            replace_by_slopes(KIND == ANY_ACTIVATION ? o.activation : KIND, g.lane);
#pragma unroll
            for (int i = 0; i < PACK; i++) {
                g.lane[i] *= dy.lane[i];
                sum.lane[i] += g.lane[i];
                moment.lane[i] += g.lane[i] * x.lane[i];
                dx.lane[i] = normalise.scale.lane[i] * g.lane[i] +
                             (slope.lane[i] * x.lane[i] + offset.lane[i]);
            }
            if constexpr (STORES) pack_store_result<T>(o, pixel, channel, dx);
        });

        if (!STORES && tensor_exists(o.stats))
            centre_moment(moment, sum, o.stats, walk.group(), channel);
    }
    if constexpr (SUMS) strip_store_sums(partials, walk, sum, moment);
}

static __global__ void __launch_bounds__(TOTAL_THREADS)
    finish_grad_kernel(tensor terms, tensor param_grad, tensor stats, const float *partials,
                       int parts, float count)
{
    total_prefetch(param_grad);
    await_previous_kernel();
    int channel = total_channel();
    bool normalised = tensor_exists(stats), learns = threadIdx.x < PACK && channel < param_grad.c;
    float *bias_total = tensor_at<float>(param_grad, normalised ? NORM_BIAS : 0, channel);
    float *scale_total = tensor_at<float>(param_grad, NORM_SCALE, channel);
    float bias_gradient = learns ? *bias_total : 0.0f;
    float scale_gradient = learns && normalised ? *scale_total : 0.0f;

    struct group_stats {
        float rows[STAT_ROWS];
    };
    auto fetch = [&](int group) {
        group_stats found = {};
#pragma unroll
        for (int row = 0; row < STAT_ROWS; row++)
            if (normalised)
                found.rows[row] = *tensor_at<float>(stats, group * STAT_ROWS + row, channel);
        return found;
    };
    auto correct = [&](int group, const group_stats &found, double sum, double centred_sum) {
        norm_backward back =
            norm_differentiate(found.rows, 1, (float)sum, (float)centred_sum, count);
        if (normalised) {
            int first_row = group * TERM_ROWS;
            *tensor_at<float>(terms, first_row + TERM_SLOPE, channel) = back.slope;
            *tensor_at<float>(terms, first_row + TERM_OFFSET, channel) = back.offset;
        }
        return make_float2((float)sum, back.scale_gradient);
    };
    total_each_group(partials, max(stats.n, 1), parts, fetch, correct, [&](float2 gradients) {
        bias_gradient += gradients.x;
        scale_gradient += gradients.y;
    });

    if (learns) *bias_total = bias_gradient;
    if (learns && normalised) *scale_total = scale_gradient;
}

void gpu_activate(gpu_queue *q, const op &o)
{
    with_activation(o.out.type, o.activation, [&](auto element, auto kind) {
        constexpr activation KIND = decltype(kind)::value;
        auto [walk, shape] =
            strip_plan_map(q->card, o.out, MAX(o.stats.n, 1), SWEEP_DOWN, FORWARD_RESIDENT<KIND>);
        queue_launch(q, "activate", activate_kernel<decltype(element), KIND>, shape, o, walk);
    });
}

void gpu_finish_norm_sums(gpu_queue *q, const op &o, const float *partials, int parts)
{
    tensor like = tensor_exists(o.in) ? o.in : o.grad;
    int groups = MAX(o.stats.n, 1), lanes = ROUND_UP(like.c, PACK);
    partials = gpu_fold_partials(q, partials, &parts, groups, lanes);
    queue_launch(q, "finish norm sums", finish_grad_kernel, {lanes / PACK, TOTAL_THREADS}, o.terms,
                 o.param_grad, o.stats, partials, parts,
                 (float)tensor_pixels(like) / (float)groups);
}

template <class T, activation KIND, bool STORES>
static void sum_gradient(gpu_queue *q, const op &o)
{
    int groups = MAX(o.stats.n, 1);
    auto [walk, shape] = strip_plan_sums(q->card, o.grad, groups, BACKWARD_RESIDENT<KIND>);
    int parts = (int)shape.grid.y;
    float *partials = queue_scratch<float>(q, (size_t)groups * parts * 2 * walk.lanes);
    queue_launch(q, "norm sums", activate_grad_kernel<T, KIND, true, STORES>, shape, o, walk,
                 partials);
    gpu_finish_norm_sums(q, o, partials, parts);
}

void gpu_norm_sums(gpu_queue *q, const op &o)
{
    with_activation(o.grad.type, o.activation, [&](auto element, auto kind) {
        sum_gradient<decltype(element), decltype(kind)::value, false>(q, o);
    });
}

static void store_gradient(gpu_queue *q, const op &o, sweep_direction direction)
{
    with_activation(o.grad.type, o.activation, [&](auto element, auto kind) {
        constexpr activation KIND = decltype(kind)::value;
        auto [walk, shape] =
            strip_plan_map(q->card, o.out, MAX(o.stats.n, 1), direction, BACKWARD_RESIDENT<KIND>);
        queue_launch(q, "activate grad", activate_grad_kernel<decltype(element), KIND, false, true>,
                     shape, o, walk, nullptr);
    });
}

void gpu_activate_grad(gpu_queue *q, const op &o)
{
    bool normalised = tensor_exists(o.stats), stores = tensor_exists(o.out);
    if (normalised ? tensor_exists(o.terms) : !tensor_exists(o.param_grad)) {
        store_gradient(q, o, SWEEP_DOWN);
    } else if (stores && !normalised) {
        with_element_type(o.grad.type, [&](auto element) {
            sum_gradient<decltype(element), ANY_ACTIVATION, true>(q, o);
        });
    } else {
        op whole = with_scratch_terms(q, o);
        gpu_norm_sums(q, whole);
        if (stores) store_gradient(q, whole, SWEEP_UP);
    }
}
