/* Every build of the CPU's kernels is right, and the number of threads changes no byte. This suite
 * also runs on Arm, under tests/arm_runner.c, so it makes no use of cmocka's assertions. */
#include "support/builders.h"

#include "cpu/kernels.h"

enum { CASES_PER_OP = 32, QUICK_CASES = 8, MANY_THREADS = 5 };

/* Every fourth is large enough for several blocks, splits and slabs, and as many suit Winograd. */
static void build_conv(trial *t, int number)
{
    conv_shape shape = odd_conv_shape(t, number);
    if (number % 4 == 1) {
        window_axis axis = {3, 1, 1, TRIAL_PICK(t, 0, 1, 1, 1)};
        shape = (conv_shape){trial_between(t, 1, 3),
                             trial_between(t, 8, 40),
                             trial_between(t, 8, 40),
                             TRIAL_PICK(t, 16, 21, 32, 72, 146),
                             TRIAL_PICK(t, 16, 24, 48, 67, 136),
                             {{axis, axis}, 1}};
        if (trial_chance(t, 2)) shape.h &= -2, shape.w &= -2; /* so that it can be pooled */
    }
    if (number % 4 == 3) {
        int size = TRIAL_PICK(t, 1, 3, 3, 5);
        window_axis axis = {size, TRIAL_PICK(t, 1, 1, 2), 1, size / 2};
        int inputs = TRIAL_PICK(t, 3, 24, 40, 136), groups = TRIAL_PICK(t, 1, 1, inputs);
        int filters = groups > 1 ? inputs : TRIAL_PICK(t, 8, 21, 48, 72);
        shape = (conv_shape){trial_between(t, 1, 3),
                             trial_between(t, 9, 30),
                             trial_between(t, 9, 30),
                             inputs,
                             filters,
                             {{axis, axis}, groups}};
    }
    build_conv_of(t, trial_between(t, 0, 99), shape, test_device());
}

static const struct {
    op_kind kind;
    trial_builder *build;
} vectorised[] = {
    {OP_CONV, build_conv},
    {OP_CONV_DATA_GRAD, build_conv},
    {OP_CONV_WEIGHT_GRAD, build_conv},
    {OP_MOMENTS, build_moments},
    {OP_ACTIVATE, build_activate},
    {OP_ACTIVATE_GRAD, build_activate},
    {OP_POOL, build_pool},
    {OP_POOL_GRAD, build_pool},
    {OP_CORRELATE, build_correlate},
    {OP_CORRELATE_FIRST_GRAD, build_correlate},
    {OP_CORRELATE_SECOND_GRAD, build_correlate},
    {OP_COPY, build_copy},
    {OP_UPDATE, build_update},
};

static void run_ops(device *d, op *ops, int count)
{
    device_program *program = d->compile(d, ops, count, test_error());
    assert_ok(program);
    d->run(d, program);
    d->discard(d, program);
}

/* Runs a convolution that has just run again, with its weights laid out ahead. */
static void compare_layouts(device *d, op conv)
{
    conv.layout = d->wanted_layout(d, &conv);
    if (!conv.layout.panel || !conv.out.data || conv.addend.data == conv.out.data) return;
    op convert = {OP_CONVERT, .in = conv.weights, .layout = conv.layout};
    conv.weights.stride = ROUND_UP(conv.weights.c, conv.layout.panel);
    conv.weights.data =
        test_alloc(tensor_pixels(conv.weights) * conv.weights.stride, sizeof(float));
    convert.out = conv.weights;
    size_t bytes = tensor_span(conv.out);
    const void *before = memcpy(test_alloc(bytes, 1), conv.out.data, bytes);
    *(float *)conv.out.data = NAN;
    run_ops(d, (op[]){convert, conv}, 2);
    if (memcmp(before, conv.out.data, bytes) != 0) test_case_fail("the layout changes the result");
}

static void compare_devices(device *alone, device *crowd, int row, int number)
{
    trial trials[2];
    trial_memory results[2];
    for (int i = 0; i < 2; i++) {
        trials[i] = trial_start(vectorised[row].kind, number, DTYPE_F32);
        vectorised[row].build(&trials[i], number);
        results[i] = trial_run(&trials[i], i ? crowd : alone);
    }
    if (memcmp(results[0].bytes, results[1].bytes, results[0].size) != 0)
        test_case_fail("%s and %s differ", alone->name, crowd->name);
    if (vectorised[row].kind == OP_CONV) compare_layouts(crowd, trials[1].op);
    for (int i = 0; i < 2; i++) arena_free(&trials[i].memory);
}

static void check_build(const cpu_kernels *kernels)
{
    int cases = test_get_options()->quick ? QUICK_CASES : CASES_PER_OP;
    device *alone = cpu_open_with(kernels, 1, test_error());
    device *crowd = cpu_open_with(kernels, MANY_THREADS, test_error());
    assert_ok(alone && crowd);
    for (int row = 0; row < COUNT_OF(vectorised); row++)
        for (int number = 0; number < cases; number++)
            if (test_case(row * CASES_PER_OP + number)) compare_devices(alone, crowd, row, number);
    alone->close(alone);
    crowd->close(crowd);
}

DEVICE_TEST(baseline_agrees_on_any_threads, CPU_ONLY)
{
    check_build(&cpu_baseline_kernels);
}

#ifdef __x86_64__
static void check_if_usable(const cpu_kernels *kernels)
{
    int index = 0;
    while (cpu_usable_kernels(index) && cpu_usable_kernels(index) != kernels) index++;
    if (!cpu_usable_kernels(index)) test_skip(test_format("this CPU has no %s", kernels->name));
    check_build(kernels);
}

DEVICE_TEST(avx2_agrees_on_any_threads, CPU_ONLY)
{
    check_if_usable(&cpu_avx2_kernels);
}

DEVICE_TEST(avx512_agrees_on_any_threads, CPU_ONLY)
{
    check_if_usable(&cpu_avx512_kernels);
}
#else
extern const cpu_kernels arm_wide_kernels;

DEVICE_TEST(sixteen_lanes_agree_on_any_threads, CPU_ONLY)
{
    check_build(&arm_wide_kernels);
}
#endif
