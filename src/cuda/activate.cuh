/* What the kernels of OP_ACTIVATE and its gradient share. */
#pragma once

#include "cuda/activation.cuh"
#include "cuda/strips.cuh"

/* In 16 bits there are so many elements to a byte that a branch on the activation shows, so the
 * usual ones get kernels of their own. The others are this, and are read from the op. */
constexpr activation ANY_ACTIVATION = ACTIVATION_COUNT;

/* Calls body(T{}, a constant that holds KIND). */
template <class Body>
void with_activation(dtype type, activation kind, Body body)
{
    with_element_type(type, [&](auto element) {
        if constexpr (sizeof element == 2) {
            if (kind == ACTIVATION_LEAKY)
                return body(element, std::integral_constant<activation, ACTIVATION_LEAKY>{});
            if (kind == ACTIVATION_MISH)
                return body(element, std::integral_constant<activation, ACTIVATION_MISH>{});
        }
        body(element, std::integral_constant<activation, ANY_ACTIVATION>{});
    });
}

/* The activation's input is x * scale + shift. */
struct affine {
    pack<float> scale, shift;

    __device__ __forceinline__ affine(const op &o, uint32_t group, int channel) : shift()
    {
        map_in_place(scale.lane, [](float) { return 1.0f; });
        if (tensor_exists(o.stats)) {
            scale = strip_constants(o.stats, group, STAT_SCALE, channel);
            shift = strip_constants(o.stats, group, STAT_SHIFT, channel);
        } else if (tensor_exists(o.bias)) {
            shift = strip_constants(o.bias, 0, 0, channel);
        }
    }
    __device__ __forceinline__ pack<float> operator()(pack<float> x) const
    {
#pragma unroll
        for (int i = 0; i < PACK; i++) x.lane[i] = x.lane[i] * scale.lane[i] + shift.lane[i];
        return x;
    }
};

/* Turns a thread's sum of g * x into that of g * (x - mean). */
__device__ __forceinline__ void centre_moment(pack<float> &moment, const pack<float> &sum,
                                              const tensor &stats, uint32_t group, int channel)
{
    pack<float> mean = strip_constants(stats, group, STAT_MEAN, channel);
#pragma unroll
    for (int i = 0; i < PACK; i++) moment.lane[i] -= mean.lane[i] * sum.lane[i];
}

/* The op with room for the terms between its two passes. */
static inline op with_scratch_terms(gpu_queue *q, op o)
{
    o.terms = o.stats;
    o.terms.w = TERM_ROWS;
    o.terms.data = queue_scratch<float>(q, tensor_span(o.terms) / sizeof(float));
    return o;
}
