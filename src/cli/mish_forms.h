/* Ways to compute the gradient of Mish, for `bench mish`. Only ours is in the engine. The published
 * ones all end with t + x (1 - t^2) s, and differ in how they reach t = tanh(softplus x) and the
 * sigmoid s. */
#pragma once

#include "graph/device.h"

#ifdef __CUDA_ARCH__
#define QUICK_DIVIDE __fdividef
#else
#define QUICK_DIVIDE(a, b) ((a) * (1.0f / (b)))
#endif

MATH_FN float finish_form(float x, float t, float s)
{
    return t + x * (1.0f - t * t) * s;
}

MATH_FN float darknet_form(float x)
{
    float softplus = x > 20.0f ? x : x < -20.0f ? expf(x) : log1pf(expf(x));
    return finish_form(x, tanhf(softplus), -expm1f(-softplus));
}

MATH_FN float tb_form(float x)
{
    float softplus = x < 20.0f ? log1pf(expf(x)) : x;
    return finish_form(x, tanhf(softplus), 1.0f - expf(-softplus));
}

MATH_FN float tb_expm1_form(float x)
{
    float softplus = x < 20.0f ? log1pf(expf(x)) : x;
    return finish_form(x, tanhf(softplus), -expm1f(-softplus));
}

MATH_FN float fast_form(float x)
{
    float e = fast_exp(x), n = e * e + 2.0f * e;
    float t = x <= -0.6f ? QUICK_DIVIDE(n, n + 2.0f) : 1.0f - QUICK_DIVIDE(2.0f, n + 2.0f);
    return x > 10.5f ? 1.0f : finish_form(x, t, QUICK_DIVIDE(e, e + 1.0f));
}

MATH_FN float double_form(float x)
{
    double softplus = log1pf(expf(x)), t = tanh(softplus);
    return (float)(t + x * (1 - t * t) * -expm1(-softplus));
}

/* ROW(name, function). Each computes dx = dy * function(x). The first has no arithmetic to speak
 * of, so it is the limit that two loads and a store set. */
#define MISH_FORMS(ROW)                                                                            \
    ROW("limit", linear_value)                                                                     \
    ROW("relu", relu_slope)                                                                        \
    ROW("darknet", darknet_form)                                                                   \
    ROW("tb", tb_form)                                                                             \
    ROW("tb with expm1", tb_expm1_form)                                                            \
    ROW("fast", fast_form)                                                                         \
    ROW("double", double_form)                                                                     \
    ROW("ours", mish_slope)

enum { MISH_YARDSTICKS = 2, MISH_FORM_COUNT = 8, MISH_VECTOR = 4 };

/* Arrays on a device, of a multiple of MISH_VECTOR floats. */
typedef struct {
    float *dx;
    const float *dy, *x;
    size_t count;
} mish_arrays;

C_BEGIN

/* Runs a form `times` over on an idle GPU, and waits. A build without CUDA has no such function. */
__attribute__((weak)) bool mish_run_on_gpu(mish_arrays arrays, int form, bool vectorised, int times,
                                           error *err);

C_END
