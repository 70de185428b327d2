/* What follows from SoftPool's definition, checked without its oracle. */
#include "support/builders.h"
#include "support/network.h"

enum { CASES = 8 };

static const window_axis axes[] = {{2, 2, 1, 0}, {3, 2, 1, 1}, {5, 1, 1, 2}, {1, 1, 1, 0}};

/* Two images. Returns the inputs, which are multiples of 1/64 so that a shift is exact. */
static double *add_operands(trial *t, int number)
{
    op *o = &t->op;
    window_axis axis = axes[number % COUNT_OF(axes)];
    tensor in = trial_dense(t->type, 2, 6, 10, 5), out = in;
    out.h = window_outputs(axis, in.h);
    out.w = window_outputs(axis, in.w);
    o->pool = (pool_settings){{axis, axis}, POOL_SOFT, 1, number >= COUNT_OF(axes)};
    if (o->kind == OP_POOL_GRAD) trial_input(t, &o->grad, out, 1, 1);
    trial_output(t, &o->out, o->kind == OP_POOL ? out : in);
    double *x = trial_input(t, &o->in, in, -2, 2);
    for (size_t i = 0; i < element_count(&in); i++) x[i] = round(64 * x[i]) / 64;
    return x;
}

static double pooled_as(pool_kind kind, const op *o, size_t index)
{
    oracle r = {.op = *o};
    r.op.pool.kind = kind;
    return oracle_at(&r, &r.op.out, element_place(&o->out, index)).value;
}

static void check_between_mean_and_max(const op *before, const op *after)
{
    const double *y = after->out.data;
    for (size_t i = 0; i < element_count(&after->out); i++) {
        assert_true(y[i] >= pooled_as(POOL_AVERAGE, before, i) - 1e-6);
        assert_true(y[i] <= pooled_as(POOL_MAX, before, i));
    }
}

/* The second image is constant, where the mean meets the maximum. So it does for size 1. */
static void build_bounded(trial *t, int number)
{
    double *x = add_operands(t, number);
    size_t count = element_count(&t->op.in);
    for (size_t i = count / 2; i < count; i++) x[i] = -1.5;
    t->also_check = check_between_mean_and_max;
}

static void check_shifted(const op *before, const op *after)
{
    const double *x = before->in.data, *y = after->out.data;
    double shift = before->kind == OP_POOL ? x[element_count(&before->in) / 2] - x[0] : 0;
    size_t half = element_count(&after->out) / 2;
    for (size_t i = 0; i < half; i++)
        assert_near(y[half + i], y[i] + shift, 1e-6 + 1e-7 * fabs(shift));
}

static void build_shifted(trial *t, int number)
{
    double *x = add_operands(t, number);
    size_t half = element_count(&t->op.in) / 2;
    for (size_t i = 0; i < half; i++) x[half + i] = x[i] + (number < CASES / 2 ? 1000 : -1000);
    t->also_check = check_shifted;
}

/* For inputs within 2 of zero, scaled by a, the result over a is at most 4a above the mean. */
static const double sharp = 4096, flat = 0x1p-12;

static void check_limits(const op *before, const op *after)
{
    const double *y = after->out.data;
    size_t half = element_count(&after->out) / 2;
    for (size_t i = 0; i < half; i++) {
        assert_near(y[i] / sharp, pooled_as(POOL_MAX, before, i) / sharp, 1e-6);
        assert_near(y[half + i] / flat, pooled_as(POOL_AVERAGE, before, half + i) / flat, 4 * flat);
    }
}

static void build_limits(trial *t, int number)
{
    double *x = add_operands(t, number);
    size_t count = element_count(&t->op.in);
    for (size_t i = 0; i < count; i++) x[i] *= i < count / 2 ? sharp : flat;
    t->also_check = check_limits;
}

static void check_gradient_sum(const op *before, const op *after)
{
    const double *dx = after->out.data;
    double sum = 0, windows = (double)element_count(&before->grad);
    for (size_t i = 0; i < element_count(&after->out); i++) sum += dx[i];
    assert_near(sum, windows, 1e-6 * windows);
}

static void build_gradient_sum(trial *t, int number)
{
    add_operands(t, number);
    t->also_check = check_gradient_sum;
}

DEVICE_TEST(lies_between_the_mean_and_the_maximum, EVERY_DEVICE)
{
    trials_run(OP_POOL, CASES, build_bounded);
}

DEVICE_TEST(moves_with_a_shift_of_1000, EVERY_DEVICE)
{
    trials_run(OP_POOL, CASES, build_shifted);
}

DEVICE_TEST(gradient_ignores_a_shift_of_1000, EVERY_DEVICE)
{
    trials_run(OP_POOL_GRAD, CASES, build_shifted);
}

DEVICE_TEST(tends_to_max_and_to_average_pooling, EVERY_DEVICE)
{
    trials_run(OP_POOL, CASES, build_limits);
}

DEVICE_TEST(both_gradient_rules_keep_the_sum, EVERY_DEVICE)
{
    trials_run(OP_POOL_GRAD, CASES, build_gradient_sum);
}

static floats pooled_by(const char *input, const char *keys)
{
    const char *text = test_format("[net]\nheight=6\nwidth=9\n%s\n[softpool]\n%s\n", input, keys);
    net *n = network_load(test_device(), test_write("n.cfg", text), NULL);
    plan_request request = network_request(n, DTYPE_F32, false);
    request.taps = &(int){0};
    request.tap_count = 1;
    plan *p = network_plan(n, &request);
    network_feed_randomly(p, &request);
    network_run(p);
    return network_tap(p, 0, request.batch);
}

DEVICE_TEST(a_window_one_slice_deep_pools_each_slice, EVERY_DEVICE)
{
    floats slices =
        pooled_by("channels=2\ndepth=5", "size=3\nstride=2\nsize_z=1\nstride_z=1\npadding_z=0");
    floats planes = pooled_by("channels=10", "size=3\nstride=2");
    assert_int_equal(slices.count, planes.count);
    assert_near(floats_largest_difference(slices, planes), 0, 1e-6);
}

static tensor shape_after(const char *section, const char *keys)
{
    const char *text =
        test_format("[net]\nheight=11\nwidth=14\nchannels=3\n[%s]\n%s", section, keys);
    return network_open(test_write("n.cfg", text))->layers[0].shape;
}

TEST(has_the_shape_of_max_pooling)
{
    for (int size = 1; size <= 5; size++)
        for (int stride = 1; stride <= 3; stride++)
            for (int padding = -1; padding <= 2 * (size - 1); padding++) {
                const char *keys = test_format("size=%d\nstride=%d\n", size, stride);
                if (padding >= 0) keys = test_format("%spadding=%d\n", keys, padding);
                assert_true(
                    tensor_same_shape(shape_after("softpool", keys), shape_after("maxpool", keys)));
            }
}
