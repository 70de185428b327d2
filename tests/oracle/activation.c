/* The activations as they are published, with none of the kernels' rearrangements. */
#include "parts.h"

static long double logistic(long double x)
{
    return 1 / (1 + expl(-x));
}

static long double gelu_tanh(long double x)
{
    return tanhl(0.797885L * x + 0.035677L * x * x * x);
}

static long double mish_tanh(long double x)
{
    return tanhl(x > 1000 ? x : log1pl(expl(x)));
}

static bool floor_is_odd(long double x)
{
    return fmodl(floorl(x), 2) != 0;
}

static long double sloping_outside(long double x, long double low, long double high,
                                   long double inside, long double outside)
{
    long double nearest = fminl(fmaxl(x, low), high);
    return inside * nearest + outside * (x - nearest);
}

long double oracle_activation(activation kind, long double x)
{
    if (isnan(x)) return x;
    switch (kind) {
    case ACTIVATION_LEAKY:
    case ACTIVATION_REVLEAKY: return fmaxl(x, 0.1L * x);
    case ACTIVATION_MISH: return x * mish_tanh(x);
    case ACTIVATION_SWISH: return x * logistic(x);
    case ACTIVATION_LOGISTIC: return logistic(x);
    case ACTIVATION_RELU: return fmaxl(x, 0);
    case ACTIVATION_RELU6: return sloping_outside(x, 0, 6, 1, 0);
    case ACTIVATION_RELIE: return fmaxl(x, 0.01L * x);
    case ACTIVATION_RAMP: return fmaxl(x, 0) + 0.1L * x;
    case ACTIVATION_LOGGY: return 2 * logistic(x) - 1;
    case ACTIVATION_TANH: return tanhl(x);
    case ACTIVATION_HARD_MISH: return x > 0 ? x : x > -2 ? x + x * x / 2 : 0;
    case ACTIVATION_ELU: return x >= 0 ? x : expm1l(x);
    case ACTIVATION_SELU: return 1.0507L * (x >= 0 ? x : 1.6732L * expm1l(x));
    case ACTIVATION_GELU: return x * (1 + gelu_tanh(x)) / 2;
    case ACTIVATION_HARDTAN: return sloping_outside(x, -1, 1, 1, 0);
    case ACTIVATION_LHTAN: return sloping_outside(x, 0, 1, 1, 0.001L);
    case ACTIVATION_PLSE: return 0.5L + sloping_outside(x, -4, 4, 0.125L, 0.01L);
    case ACTIVATION_STAIR: return floorl(x / 2) + (floor_is_odd(x) ? x - floorl(x) : 0);
    case ACTIVATION_LINEAR:
    case ACTIVATION_COUNT: break;
    }
    return x;
}

static long double mish_derivative(long double x)
{
    long double t = mish_tanh(x);
    return t + x * (1 - t * t) * logistic(x);
}

static long double gelu_derivative(long double x)
{
    long double t = gelu_tanh(x);
    return (1 + t + x * (1 - t * t) * (0.797885L + 3 * 0.035677L * x * x)) / 2;
}

static long double slope_between(bool within, long double inside, long double outside)
{
    return within ? inside : outside;
}

long double oracle_activation_slope(activation kind, long double x)
{
    switch (kind) {
    case ACTIVATION_LEAKY:
    case ACTIVATION_REVLEAKY: return slope_between(x > 0, 1, 0.1L);
    case ACTIVATION_MISH: return mish_derivative(x);
    case ACTIVATION_SWISH: return logistic(x) * (1 + x * logistic(-x));
    case ACTIVATION_LOGISTIC: return logistic(x) * logistic(-x);
    case ACTIVATION_RELU: return x > 0;
    case ACTIVATION_RELU6: return x > 0 && x < 6;
    case ACTIVATION_RELIE: return slope_between(x > 0, 1, 0.01L);
    case ACTIVATION_RAMP: return slope_between(x > 0, 1.1L, 0.1L);
    case ACTIVATION_LOGGY: return 2 * logistic(x) * logistic(-x);
    case ACTIVATION_TANH: return 1 - tanhl(x) * tanhl(x);
    case ACTIVATION_HARD_MISH: return x > 0 ? 1 : x > -2 ? x + 1 : 0;
    case ACTIVATION_ELU: return x >= 0 ? 1 : expl(x);
    case ACTIVATION_SELU: return 1.0507L * (x >= 0 ? 1 : 1.6732L * expl(x));
    case ACTIVATION_GELU: return gelu_derivative(x);
    case ACTIVATION_HARDTAN: return x > -1 && x < 1;
    case ACTIVATION_LHTAN: return slope_between(x > 0 && x < 1, 1, 0.001L);
    case ACTIVATION_PLSE: return slope_between(x >= -4 && x <= 4, 0.125L, 0.01L);
    case ACTIVATION_STAIR: return floor_is_odd(x) && x != floorl(x);
    case ACTIVATION_LINEAR:
    case ACTIVATION_COUNT: break;
    }
    return 1;
}

/* Both ends of u's range are tried, so that near a kink either side is accepted. */
static estimate through(long double (*f)(activation, long double), activation kind, estimate u)
{
    double value = (double)f(kind, u.value);
    double slack = LONG_ERROR * (0.5 + fabs(value));
    if (u.slack > 0)
        slack += fmax(fabs((double)f(kind, u.value - u.slack) - value),
                      fabs((double)f(kind, u.value + u.slack) - value));
    return (estimate){value, slack};
}

estimate expect_activation(activation kind, estimate u)
{
    return kind == ACTIVATION_LINEAR ? u : through(oracle_activation, kind, u);
}

estimate expect_activation_slope(activation kind, estimate u)
{
    return kind == ACTIVATION_LINEAR ? exactly(1) : through(oracle_activation_slope, kind, u);
}
