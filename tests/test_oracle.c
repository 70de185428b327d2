/* The oracle itself: each gradient op must be the derivative of its forward op. */
#include "support/builders.h"
#include "support/storage.h"

enum { CASES = 36, PROBES = 4, MAX_ELEMENTS = 1500 };

static double *numbers(const tensor *t)
{
    return t->data;
}

static oracle prepared(op o)
{
    oracle r = {.op = o};
    assert_ok(oracle_prepare(&r, test_arena(), test_error()));
    return r;
}

static tensor with_zeros(tensor shape)
{
    shape.data = test_alloc(element_count(&shape), sizeof(double));
    return shape;
}

static void take_statistics(const op *o)
{
    oracle r = prepared((op){.kind = OP_MOMENTS, .in = o->in, .stats = o->stats, .norm = o->norm});
    for (size_t i = 0; i < element_count(&o->stats); i++)
        numbers(&o->stats)[i] = oracle_at(&r, &r.op.stats, element_place(&o->stats, i)).value;
}

/* The function whose gradient is sought: the forward op's output, weighted by `grad`. */
static double weighted_output(const op *forward, const tensor *grad)
{
    if (tensor_exists(forward->stats)) take_statistics(forward);
    oracle r = prepared(*forward);
    double sum = 0;
    for (size_t i = 0; i < element_count(grad); i++)
        sum += numbers(grad)[i] * oracle_at(&r, &r.op.out, element_place(grad, i)).value;
    return sum;
}

/* `gradient` is a role of `backward`, and holds the derivative by the values of `wrt`. */
static void compare(trial *t, const op *forward, const tensor *wrt, const op *backward,
                    const tensor *gradient)
{
    const double step = 1e-6;
    oracle r = prepared(*backward);
    const tensor *role = &r.op.tensors[gradient - backward->tensors];
    for (int probe = 0; probe < PROBES; probe++) {
        size_t i = (size_t)trial_between(t, 0, (int)element_count(wrt) - 1);
        double *x = &numbers(wrt)[i], centre = *x;
        *x = centre + step;
        double above = weighted_output(forward, &backward->grad);
        *x = centre - step;
        double slope = (above - weighted_output(forward, &backward->grad)) / (2 * step);
        *x = centre;
        if (tensor_exists(forward->stats)) take_statistics(forward);
        double claimed = oracle_at(&r, role, element_place(wrt, i)).value;
        if (!(fabs(claimed - slope) <= 1e-6 * (1 + fabs(slope))))
            test_case_fail("element %zu has slope %.9g, not %.9g", i, slope, claimed);
    }
}

typedef void gradient_check(trial *t, op *forward, op *backward);

/* The forward op starts as the same trial, with an output shaped like the incoming gradient. */
static void check_gradients(op_kind kind, op_kind gradient_kind, int count, trial_builder *build,
                            gradient_check *check)
{
    int checked = 0;
    for (int number = 0; number < count; number++) {
        if (!test_case(number)) continue;
        trial t = trial_start(gradient_kind, number, DTYPE_F32);
        build(&t, number);
        op backward = trial_as_numbers(&t);
        backward.addend = (tensor){0};
        if (tensor_exists(backward.out)) backward.out = with_zeros(backward.out);
        op forward = backward;
        forward.kind = kind;
        forward.out = backward.grad;
        if (element_count(&backward.grad) <= MAX_ELEMENTS) {
            check(&t, &forward, &backward);
            checked++;
        }
        arena_free(&t.memory);
    }
    assert_true(checked > 0);
}

/* An op that is linear in `in` has no such operand on the way back. */
static void by_input(trial *t, op *forward, op *backward)
{
    if (!tensor_exists(forward->in)) forward->in = with_zeros(backward->out);
    compare(t, forward, &forward->in, backward, &backward->out);
}

static void by_weights(trial *t, op *forward, op *backward)
{
    forward->weights = with_zeros(backward->out);
    compare(t, forward, &forward->weights, backward, &backward->out);
}

static void by_other(trial *t, op *forward, op *backward)
{
    forward->other = with_zeros(backward->out);
    compare(t, forward, &forward->other, backward, &backward->out);
}

/* A tied maximum has no derivative, and the paper's rule is not one. */
static void by_pool_input(trial *t, op *forward, op *backward)
{
    backward->pool.paper_gradient = false;
    for (size_t i = 0; i < element_count(&forward->in); i++)
        numbers(&forward->in)[i] = random_between(&t->random, -3, 3);
    by_input(t, forward, backward);
}

static void by_input_and_parameters(trial *t, op *forward, op *backward)
{
    int channels = backward->grad.c;
    if (!tensor_exists(forward->in)) forward->in = with_zeros(backward->grad);
    if (tensor_exists(forward->stats)) {
        forward->norm = with_zeros(trial_dense(DTYPE_F32, 1, 1, NORM_ROWS, channels));
        for (int i = 0; i < NORM_ROWS * channels; i++)
            numbers(&forward->norm)[i] = random_between(&t->random, -2, 2);
        take_statistics(forward);
    }
    if (tensor_exists(backward->out)) by_input(t, forward, backward);
    if (!tensor_exists(backward->param_grad)) return;
    backward->param_grad = with_zeros(backward->param_grad);
    const tensor *parameters = tensor_exists(forward->stats) ? &forward->norm : &forward->bias;
    compare(t, forward, parameters, backward, &backward->param_grad);
}

static void by_second_map(trial *t, op *forward, op *backward)
{
    const correlation_settings *s = &backward->correlation;
    for (int level = 0; level < s->levels; level++)
        forward->pyramid[level] = with_zeros(backward->out);
    compare(t, forward, &forward->pyramid[s->level], backward, &backward->out);
}

/* The output has a kink at each whole position. */
static void by_coords(trial *t, op *forward, op *backward)
{
    for (size_t i = 0; i < element_count(&forward->coords); i++)
        numbers(&forward->coords)[i] += 1e-3;
    compare(t, forward, &forward->coords, backward, &backward->out);
}

static void build_conv(trial *t, int number)
{
    build_conv_of(t, number, odd_conv_shape(t, number), NULL);
}

#define GRADIENT_TEST(name, kind, gradient_kind, count, builder, check)                            \
    TEST(name##_is_the_derivative)                                                                 \
    {                                                                                              \
        check_gradients(kind, gradient_kind, count, builder, check);                               \
    }

GRADIENT_TEST(data_grad, OP_CONV, OP_CONV_DATA_GRAD, CASES, build_conv, by_input)
GRADIENT_TEST(weight_grad, OP_CONV, OP_CONV_WEIGHT_GRAD, CASES, build_conv, by_weights)
GRADIENT_TEST(activate_grad, OP_ACTIVATE, OP_ACTIVATE_GRAD, 3 * ACTIVATION_COUNT, build_activate,
              by_input_and_parameters)
GRADIENT_TEST(pool_grad, OP_POOL, OP_POOL_GRAD, CASES, build_pool, by_pool_input)
GRADIENT_TEST(correlate_first_grad, OP_CORRELATE, OP_CORRELATE_FIRST_GRAD, CASES, build_correlate,
              by_input)
GRADIENT_TEST(correlate_second_grad, OP_CORRELATE, OP_CORRELATE_SECOND_GRAD, CASES, build_correlate,
              by_second_map)
GRADIENT_TEST(correlate_coords_grad, OP_CORRELATE, OP_CORRELATE_COORDS_GRAD, CASES, build_correlate,
              by_coords)

static void by_volume_input(trial *t, op *forward, op *backward)
{
    backward->volume.paper_gradient = false;
    by_input(t, forward, backward);
}

GRADIENT_TEST(volume_pool_grad, OP_VOLUME_POOL, OP_VOLUME_POOL_GRAD, CASES, build_volume_pool,
              by_volume_input)
GRADIENT_TEST(multiply_grad, OP_MULTIPLY, OP_MULTIPLY_GRAD, CASES, build_multiply, by_other)
GRADIENT_TEST(resize_grad, OP_RESIZE, OP_RESIZE_GRAD, CASES, build_resize, by_input)
GRADIENT_TEST(share_grad, OP_SHARE, OP_SHARE_GRAD, CASES, build_share, by_input)
GRADIENT_TEST(softmax_grad, OP_SOFTMAX, OP_SOFTMAX_GRAD, CASES, build_softmax, by_input)

TEST(each_activation_slope_is_the_derivative)
{
    const long double step = 1e-6L;
    for (activation kind = 0; kind < ACTIVATION_COUNT; kind++) {
        for (int i = -80; i < 80; i++) {
            long double x = 0.1L * i + 0.03L;
            long double rise =
                oracle_activation(kind, x + step) - oracle_activation(kind, x - step);
            assert_near((double)oracle_activation_slope(kind, x), (double)(rise / (2 * step)),
                        1e-8);
        }
    }
}

TEST(mish_has_its_published_values)
{
    static const double rows[][3] = {
        {-20, -4.12230724062876e-08, -3.91619187434897e-08},
        {-1, -0.303401461374109, 0.0592167558773949},
        {0, 0, 0.6},
        {5, 4.99955207752941, 1.00080022483208},
    };
    for (int i = 0; i < COUNT_OF(rows); i++) {
        double x = rows[i][0], value = rows[i][1], slope = rows[i][2];
        assert_near((double)oracle_activation(ACTIVATION_MISH, x), value, 1e-13 * fabs(value));
        assert_near((double)oracle_activation_slope(ACTIVATION_MISH, x), slope,
                    1e-13 * fabs(slope));
    }
}

TEST(softpool_has_its_worked_values)
{
    double image[] = {1, 2, 3, 4, 5, 6, 7, 8, 9};
    static const double expected[] = {4.588780959097, 5.857722380467, 7.731058578630, 9};
    oracle r = prepared((op){
        .kind = OP_POOL,
        .in = {.data = image, .n = 1, .h = 3, .w = 3, .c = 1},
        .pool = {.window = {{2, 2, 1, 0}, {2, 2, 1, 0}}, .kind = POOL_SOFT, .scale = 1},
    });
    for (int i = 0; i < COUNT_OF(expected); i++)
        assert_near(oracle_at(&r, &r.op.out, (place){0, i / 2, i % 2, 0}).value, expected[i],
                    1e-11);
}

TEST(every_16_bit_number_survives_a_round_trip)
{
    for (dtype type = DTYPE_F16; type <= DTYPE_BF16; type++) {
        for (int bits = 0; bits <= UINT16_MAX; bits++) {
            uint16_t stored = (uint16_t)bits, again;
            double value = storage_get(&stored, 0, type);
            storage_put(&again, 0, type, value);
            assert_true(isnan(value) ? isnan(storage_get(&again, 0, type)) : again == stored);
        }
    }
    assert_near(storage_get(&(uint16_t){0x7BFF}, 0, DTYPE_F16), 65504, 0);
    assert_near(storage_get(&(uint16_t){0x0001}, 0, DTYPE_F16), 0x1p-24, 0);
    assert_near(storage_get(&(uint16_t){0xC020}, 0, DTYPE_BF16), -2.5, 0);
}
