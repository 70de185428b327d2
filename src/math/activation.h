/* Activations and their derivatives, both as functions of the input. To add one, write the pair
 * and give it a row in ACTIVATIONS. */
#pragma once

#include "math/scalar.h"

/* A bounded function would turn an fp16 overflow into a plausible number. This makes it NaN, which
 * reaches the network's output and is noticed there. */
MATH_FN float unless_overflowed(float x, float y)
{
    return y + 0.0f * x;
}

/* clang-format off */
MATH_FN float linear_value(float x) { return x; }
MATH_FN float linear_slope(float x) { (void)x; return 1.0f; }

MATH_FN float leaky_value(float x) { return x > 0.0f ? x : 0.1f * x; }
MATH_FN float leaky_slope(float x) { return x > 0.0f ? 1.0f : 0.1f; }

MATH_FN float relu_value(float x) { return x > 0.0f ? x : 0.0f * x; }
MATH_FN float relu_slope(float x) { return x > 0.0f ? 1.0f : 0.0f; }

MATH_FN float relu6_value(float x) { return unless_overflowed(x, clamp(x, 0.0f, 6.0f)); }
MATH_FN float relu6_slope(float x) { return x > 0.0f && x < 6.0f ? 1.0f : 0.0f; }

MATH_FN float relie_value(float x) { return x > 0.0f ? x : 0.01f * x; }
MATH_FN float relie_slope(float x) { return x > 0.0f ? 1.0f : 0.01f; }

MATH_FN float ramp_value(float x) { return x > 0.0f ? 1.1f * x : 0.1f * x; }
MATH_FN float ramp_slope(float x) { return x > 0.0f ? 1.1f : 0.1f; }

MATH_FN float logistic_value(float x) { return unless_overflowed(x, sigmoid(x)); }
MATH_FN float logistic_slope(float x) { float s = sigmoid(x); return s * (1.0f - s); }

MATH_FN float loggy_value(float x) { return 2.0f * logistic_value(x) - 1.0f; }
MATH_FN float loggy_slope(float x) { return 2.0f * logistic_slope(x); }

MATH_FN float tanh_value(float x) { return unless_overflowed(x, 2.0f * sigmoid(2.0f * x) - 1.0f); }
MATH_FN float tanh_slope(float x) { return 4.0f * logistic_slope(2.0f * x); }

MATH_FN float swish_value(float x) { return x * sigmoid(x); }
MATH_FN float swish_slope(float x) { float s = sigmoid(x); return s + x * (s * (1.0f - s)); }

MATH_FN float hard_mish_value(float x) { return x * clamp(1.0f + 0.5f * x, 0.0f, 1.0f); }
MATH_FN float hard_mish_slope(float x) { return x > 0.0f ? 1.0f : x > -2.0f ? x + 1.0f : 0.0f; }

MATH_FN float elu_value(float x) { return x >= 0.0f ? x : unless_overflowed(x, fast_exp(x) - 1); }
MATH_FN float elu_slope(float x) { return x >= 0.0f ? 1.0f : fast_exp(x); }

MATH_FN float selu_value(float x) { return (x >= 0.0f ? 1.0507f : 1.758031f) * elu_value(x); }
MATH_FN float selu_slope(float x) { return (x >= 0.0f ? 1.0507f : 1.758031f) * elu_slope(x); }

MATH_FN float hardtan_value(float x) { return unless_overflowed(x, clamp(x, -1.0f, 1.0f)); }
MATH_FN float hardtan_slope(float x) { return x > -1.0f && x < 1.0f ? 1.0f : 0.0f; }

MATH_FN float lhtan_value(float x) { return 0.001f * x + 0.999f * clamp(x, 0.0f, 1.0f); }
MATH_FN float lhtan_slope(float x) { return x > 0.0f && x < 1.0f ? 1.0f : 0.001f; }

MATH_FN float plse_value(float x) { return 0.5f + 0.01f * x + 0.115f * clamp(x, -4.0f, 4.0f); }
MATH_FN float plse_slope(float x) { return x >= -4.0f && x <= 4.0f ? 0.125f : 0.01f; }
/* clang-format on */

/* Flat from an even number to the next odd one, then rising by 1. */
MATH_FN float stair_value(float x)
{
    float steps = floorf(0.5f * x);
    return steps + clamp(x - 2.0f * steps - 1.0f, 0.0f, 1.0f);
}

MATH_FN float stair_slope(float x)
{
    return x - 2.0f * floorf(0.5f * x) > 1.0f ? 1.0f : 0.0f;
}

/* The tanh approximation, with (1 + tanh u) / 2 written as sigmoid(2u). */
MATH_FN float gelu_value(float x)
{
    return x * sigmoid(x * (1.59577f + 0.071354f * x * x));
}

MATH_FN float gelu_slope(float x)
{
    float near = clamp(x, -20.0f, 20.0f); /* flat beyond, and the cube would overflow */
    float s = sigmoid(near * (1.59577f + 0.071354f * near * near));
    return s + near * s * (1.0f - s) * (1.59577f + 0.214062f * near * near);
}

/* tanh(softplus(x)) = n / (n + 2) with n = e^x (e^x + 2), so one exponential is enough. Above 20
 * the ratio is 1 in float, and n would overflow past 44. */
MATH_FN float mish_value(float x)
{
    float e = fast_exp(at_most(x, 20.0f)), n = e * (e + 2.0f);
    return x * (n * fast_reciprocal(n + 2.0f));
}

/* n r + 4 x e (e + 1) r^2, grouped so that no finite x overflows. */
MATH_FN float mish_slope(float x)
{
    float limited = x > 20.0f ? 20.0f : x;
    float e = fast_exp(at_most(x, 20.0f)), w = e * e + e, n = w + e, r = fast_reciprocal(n + 2.0f);
    return r * (n + limited * (4.0f * (w * r)));
}

/* ROW(enumerator, name in a cfg, prefix of its two functions) */
#define ACTIVATIONS(ROW)                                                                           \
    ROW(ACTIVATION_LINEAR, "linear", linear)                                                       \
    ROW(ACTIVATION_LEAKY, "leaky", leaky)                                                          \
    ROW(ACTIVATION_MISH, "mish", mish)                                                             \
    ROW(ACTIVATION_SWISH, "swish", swish)                                                          \
    ROW(ACTIVATION_LOGISTIC, "logistic", logistic)                                                 \
    ROW(ACTIVATION_RELU, "relu", relu)                                                             \
    ROW(ACTIVATION_RELU6, "relu6", relu6)                                                          \
    ROW(ACTIVATION_RELIE, "relie", relie)                                                          \
    ROW(ACTIVATION_REVLEAKY, "revleaky", leaky)                                                    \
    ROW(ACTIVATION_RAMP, "ramp", ramp)                                                             \
    ROW(ACTIVATION_LOGGY, "loggy", loggy)                                                          \
    ROW(ACTIVATION_TANH, "tanh", tanh)                                                             \
    ROW(ACTIVATION_HARD_MISH, "hard_mish", hard_mish)                                              \
    ROW(ACTIVATION_ELU, "elu", elu)                                                                \
    ROW(ACTIVATION_SELU, "selu", selu)                                                             \
    ROW(ACTIVATION_GELU, "gelu", gelu)                                                             \
    ROW(ACTIVATION_HARDTAN, "hardtan", hardtan)                                                    \
    ROW(ACTIVATION_LHTAN, "lhtan", lhtan)                                                          \
    ROW(ACTIVATION_PLSE, "plse", plse)                                                             \
    ROW(ACTIVATION_STAIR, "stair", stair)

#define ACTIVATION_ENUMERATOR(id, name, prefix) id,
typedef enum { ACTIVATIONS(ACTIVATION_ENUMERATOR) ACTIVATION_COUNT } activation;

/* These branch for every value. Hot loops branch once, outside, on ACTIVATIONS or on a constant. */
MATH_FN float activation_value(activation kind, float x)
{
#define ACTIVATION_VALUE_CASE(id, name, prefix)                                                    \
    case id: return prefix##_value(x);
    switch (kind) {
        ACTIVATIONS(ACTIVATION_VALUE_CASE)
    default: return x;
    }
}

MATH_FN float activation_slope(activation kind, float x)
{
#define ACTIVATION_SLOPE_CASE(id, name, prefix)                                                    \
    case id: return prefix##_slope(x);
    switch (kind) {
        ACTIVATIONS(ACTIVATION_SLOPE_CASE)
    default: return 1.0f;
    }
}
