/* The optimiser's step. A block takes one update_run, and a thread four parameters at a time. It is
 * bound by memory: 26 bytes a parameter, and 8 more each with Adam and with an average. */
#include "cuda/ops.cuh"
#include "cuda/pack.cuh"

enum { THREADS = 256, QUAD = 4 };

static __device__ __forceinline__ float4 &quad_at(const tensor &t, size_t index)
{
    return *reinterpret_cast<float4 *>(static_cast<float *>(t.data) + index);
}

static __device__ __forceinline__ float4 average_quad(const step_state &state, float4 before,
                                                      float4 value, float4 &stored)
{
    float4 lag = stored;
    value.x = optimizer_average(&state, before.x, value.x, &lag.x);
    value.y = optimizer_average(&state, before.y, value.y, &lag.y);
    value.z = optimizer_average(&state, before.z, value.z, &lag.z);
    value.w = optimizer_average(&state, before.w, value.w, &lag.w);
    stored = lag;
    return value;
}

/* T is the type of the 16-bit copy. */
template <class T>
static __global__ void __launch_bounds__(THREADS) update_kernel(const __grid_constant__ op o)
{
    await_previous_kernel();
    update_run run = static_cast<const update_run *>(o.table.data)[blockIdx.x];
    step_state state = *static_cast<const step_state *>(o.state.data);
    size_t squares = (size_t)o.other.h * o.other.w * o.other.stride,
           lags = (o.other.n - 1) * squares;
    bool finite = true;

    for (size_t i = run.first + threadIdx.x * QUAD; i < run.first + run.count;
         i += THREADS * QUAD) {
        float4 before = quad_at(o.out, i), value = before, gradient = quad_at(o.grad, i);
        finite &= isfinite(gradient.x) && isfinite(gradient.y) && isfinite(gradient.z) &&
                  isfinite(gradient.w);
        float4 velocity = quad_at(o.other, i);
        float4 square = run.adam ? quad_at(o.other, squares + i) : float4{};
        value.x =
            optimizer_step(&o.update, &state, &run, value.x, gradient.x, &velocity.x, &square.x);
        value.y =
            optimizer_step(&o.update, &state, &run, value.y, gradient.y, &velocity.y, &square.y);
        value.z =
            optimizer_step(&o.update, &state, &run, value.z, gradient.z, &velocity.z, &square.z);
        value.w =
            optimizer_step(&o.update, &state, &run, value.w, gradient.w, &velocity.w, &square.w);

        if (o.update.averages)
            value = average_quad(state, before, value, quad_at(o.other, lags + i));
        quad_at(o.out, i) = value;
        quad_at(o.grad, i) = float4{};
        quad_at(o.other, i) = velocity;
        if (run.adam) quad_at(o.other, squares + i) = square;
        if (tensor_exists(o.weights))
            *reinterpret_cast<uint2 *>(static_cast<T *>(o.weights.data) + i) =
                make_uint2(pair_round<T>(value.x, value.y), pair_round<T>(value.z, value.w));
    }
    int all_finite = __syncthreads_and(finite);
    if (threadIdx.x == 0 && tensor_exists(o.report))
        static_cast<int *>(o.report.data)[blockIdx.x] = all_finite ? -1 : run.layer;
}

void gpu_update(gpu_queue *q, const op &o)
{
    auto runs = (unsigned)tensor_pixels(o.table);
    if (runs == 0) return;
    with_16_bit_type(o.weights.type, [&](auto element) {
        queue_launch(q, "update", update_kernel<decltype(element)>, {runs, THREADS}, o);
    });
}
