/* The elementary functions that kernels use. On the GPU they are single instructions; on the CPU
 * they have no branches or calls, so that loops over them vectorise. */
#pragma once

#include "base/common.h"

#include <math.h>
#include <string.h>

MATH_FN float float_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

MATH_FN uint32_t float_to_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Passes NaN on. */
MATH_FN float clamp(float x, float low, float high)
{
    float raised = x < low ? low : x;
    return raised > high ? high : raised;
}

/* The smaller of the two. `limit` is positive, and NaN may give either. On the CPU it compares the
 * bits, which leaves the compiler no branch to specialise the code after it for. */
MATH_FN float at_most(float x, float limit)
{
#ifdef __CUDA_ARCH__
    return x < limit ? x : limit;
#else
    int32_t bits = (int32_t)float_to_bits(x), most = (int32_t)float_to_bits(limit);
    return float_from_bits((uint32_t)MIN(bits, most));
#endif
}

/* Each is one instruction, on either back end. They differ in what they make of NaN. */
MATH_FN float lesser(float a, float b)
{
#ifdef __CUDA_ARCH__
    return fminf(a, b);
#else
    return MIN(a, b);
#endif
}

MATH_FN float greater(float a, float b)
{
#ifdef __CUDA_ARCH__
    return fmaxf(a, b);
#else
    return MAX(a, b);
#endif
}

/* Clamps from 0 to 1, which costs a GPU nothing. Not for NaN. */
MATH_FN float saturated(float x)
{
#ifdef __CUDA_ARCH__
    return __saturatef(x);
#else
    return clamp(x, 0.0f, 1.0f);
#endif
}

/* e^x, or 0 where that is below the smallest normal float. */
MATH_FN float fast_exp(float x)
{
#ifdef __CUDA_ARCH__
    float y;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x * 1.44269504f));
    return y;
#else
    /* x = n ln 2 + r. Adding 1.5 * 2^23 rounds n into the low bits of the sum. */
    float limited = x > 88.0f ? 88.0f : x;
    float shifted = limited * 1.44269504f + 12582912.0f, n = shifted - 12582912.0f;
    float r = (limited - n * 0.693359375f) + n * 2.12194440e-4f;
    float tail = 1.0f / 24 + r * (1.0f / 120 + r * (1.0f / 720 + r * (1.0f / 5040)));
    float series = 1.0f + r * (1.0f + r * (0.5f + r * (1.0f / 6 + r * tail)));
    float y = series * float_from_bits((float_to_bits(shifted) + 127) << 23);
    return x < -87.0f ? 0.0f : y;
#endif
}

MATH_FN float fast_reciprocal(float x)
{
#ifdef __CUDA_ARCH__
    float y;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
    return y;
#else
    return 1.0f / x;
#endif
}

MATH_FN float sigmoid(float x)
{
    return fast_reciprocal(1.0f + fast_exp(-x));
}
