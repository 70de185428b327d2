/* Activations on arrays in registers. The common ones are inlined behind one uniform branch; the
 * rest share a call, which keeps kernels small and quick to compile. */
#pragma once

#include "math/activation.h"

static __device__ __noinline__ float rare_activation_value(activation kind, float x)
{
    return activation_value(kind, x);
}

static __device__ __noinline__ float rare_activation_slope(activation kind, float x)
{
    return activation_slope(kind, x);
}

template <int N, class Function>
__device__ __forceinline__ void map_in_place(float (&values)[N], Function function)
{
#pragma unroll
    for (int i = 0; i < N; i++) values[i] = function(values[i]);
}

template <int N>
__device__ __forceinline__ void replace_by_values(activation kind, float (&x)[N])
{
    if (kind == ACTIVATION_LINEAR) return;
    if (kind == ACTIVATION_LEAKY)
        map_in_place(x, [](float v) { return leaky_value(v); });
    else if (kind == ACTIVATION_MISH)
        map_in_place(x, [](float v) { return mish_value(v); });
    else if (kind == ACTIVATION_SWISH)
        map_in_place(x, [](float v) { return swish_value(v); });
    else if (kind == ACTIVATION_RELU)
        map_in_place(x, [](float v) { return relu_value(v); });
    else if (kind == ACTIVATION_LOGISTIC)
        map_in_place(x, [](float v) { return logistic_value(v); });
    else
        map_in_place(x, [=](float v) { return rare_activation_value(kind, v); });
}

template <int N>
__device__ __forceinline__ void replace_by_slopes(activation kind, float (&x)[N])
{
    if (kind == ACTIVATION_LINEAR)
        map_in_place(x, [](float) { return 1.0f; });
    else if (kind == ACTIVATION_LEAKY)
        map_in_place(x, [](float v) { return leaky_slope(v); });
    else if (kind == ACTIVATION_MISH)
        map_in_place(x, [](float v) { return mish_slope(v); });
    else if (kind == ACTIVATION_SWISH)
        map_in_place(x, [](float v) { return swish_slope(v); });
    else if (kind == ACTIVATION_RELU)
        map_in_place(x, [](float v) { return relu_slope(v); });
    else
        map_in_place(x, [=](float v) { return rare_activation_slope(kind, v); });
}
