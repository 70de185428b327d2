/* Mish over its whole range, where random inputs do not reach. */
#include "support/trial.h"

#include <float.h>

enum { SWEEP_PIXELS = 9231, CHANNELS = 13 };

static bool is_backward(const op *o)
{
    return o->kind == OP_ACTIVATE_GRAD;
}

static double *add_operands(trial *t, int pixels)
{
    tensor shape = trial_dense(t->type, 1, 1, pixels, CHANNELS);
    t->op.activation = ACTIVATION_MISH;
    trial_output(t, &t->op.out, shape);
    if (is_backward(&t->op)) trial_input(t, &t->op.grad, shape, 1, 1);
    return trial_input(t, &t->op.in, shape, 0, 0);
}

/* A relative bound catches forms that cancel in the negative tail. It means little near the
 * subnormal numbers and near the derivative's zero. */
static void check_sweep(const op *before, const op *after)
{
    const double *x = before->in.data, *y = after->out.data;
    for (size_t i = 0; i < element_count(&before->in); i++) {
        double expected = (double)(is_backward(before) ? oracle_activation_slope
                                                       : oracle_activation)(ACTIVATION_MISH, x[i]);
        double allowed = 1e-6 + 1e-5 * fabs(expected);
        if (x[i] >= -80 && fabs(x[i] + 1.1924) > 0.25)
            allowed = fmin(allowed, 2e-5 * fabs(expected));
        if (fabs(y[i] - expected) <= allowed) continue;
        test_case_fail("%.9g gives %.9g, not %.9g", x[i], y[i], expected);
        return;
    }
}

static void build_sweep(trial *t, int number)
{
    (void)number;
    enum { COUNT = SWEEP_PIXELS * CHANNELS };
    double *x = add_operands(t, SWEEP_PIXELS);
    for (int i = 0; i < COUNT; i++) x[i] = -100 + 120.0 * i / (COUNT - 1);
    t->also_check = check_sweep;
}

static void build_extremes(trial *t, int number)
{
    (void)number;
    double largest = t->type == DTYPE_F16 ? 65504 : FLT_MAX;
    const double extremes[CHANNELS] = {largest, -largest, NAN, 19.9, 20,  20.2, 45,
                                       89,      -45,      -89, -104, 1e4, -1e4};
    double *x = add_operands(t, 1);
    for (int i = 0; i < CHANNELS; i++) x[i] = extremes[i];
}

DEVICE_TEST(is_accurate_from_minus_100_to_20, EVERY_DEVICE)
{
    trials_run(OP_ACTIVATE, 1, build_sweep);
}

DEVICE_TEST(slope_is_accurate_from_minus_100_to_20, EVERY_DEVICE)
{
    trials_run(OP_ACTIVATE_GRAD, 1, build_sweep);
}

DEVICE_TEST(is_finite_unless_given_nan, EVERY_TYPE)
{
    trials_run(OP_ACTIVATE, 1, build_extremes);
}

DEVICE_TEST(slope_is_finite_unless_given_nan, EVERY_TYPE)
{
    trials_run(OP_ACTIVATE_GRAD, 1, build_extremes);
}
