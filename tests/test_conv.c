/* The convolution and its two gradients, against the oracle. */
#include "support/builders.h"

enum { ODD_CASES = 72, LARGE_LAYERS_FOR_CPU = 8 };

/* Square windows, padded by half their size. */
typedef struct {
    int n, h, w, inputs, filters, size, stride, groups;
} layer_shape;

/* clang-format off */
static const layer_shape real_layers[] = {
    {2, 13, 13,  64,  64, 3, 1, 1}, {2, 13, 13, 128, 128, 1, 1, 1}, {2, 26, 26,  32,  64, 3, 2, 1},
    {1, 52, 38,  32,  32, 3, 1, 1}, {2, 13, 13, 256, 512, 3, 1, 1}, {3, 13, 13, 512, 255, 1, 1, 1},
    {4, 13, 13, 256,  24, 1, 1, 1}, {1, 52, 38,  64, 128, 3, 2, 1}, {2, 26, 19, 128, 256, 3, 2, 1},
    {1, 26, 26, 384, 256, 3, 1, 1}, {2, 64, 48,   3,  32, 3, 2, 1}, {2, 45, 37,   3,  32, 3, 1, 1},
    {2, 52, 38,  64,  32, 1, 1, 1}, {4, 10,  7, 512, 512, 3, 1, 1}, {1, 19, 19, 512, 256, 1, 1, 1},
    {2, 27, 21,  64, 128, 1, 2, 1}, {2, 33, 47,   3,  64, 7, 2, 1}, {4, 32, 32,   1,  16, 3, 1, 1},
    {2, 26, 26,  96,  96, 3, 1, 96}, {2, 27, 19, 144, 144, 5, 2, 144}, {2, 14, 14, 128, 128, 3, 1, 2},
    {2, 20, 20,  16,  32, 3, 1, 1}, {3, 20, 15,  80, 160, 3, 2, 1}, {2, 13, 13, 255, 128, 1, 1, 1},
    {8,  1,  1, 512, 1000, 1, 1, 1}, {1, 5, 300, 64,  64, 3, 1, 1}, {6, 13, 13, 128,  64, 3, 1, 1},
    {2, 37, 41,   3,  40, 5, 1, 1}, {1, 70, 59,   4,  24, 4, 3, 1}, {2, 13, 13, 128, 128, 3, 1, 32},
    {2, 10, 10, 264, 264, 5, 1, 264}, {2, 21, 18, 24, 24, 3, 2, 24}, {2, 14, 9,  48,  48, 7, 1, 48},
    {5,  1,  1,   8, 144, 1, 1, 1}, {3,  1,  1, 1150, 44, 1, 1, 1}, {1, 13, 13, 512, 512, 3, 1, 1},
    {1, 19, 19, 512, 1000, 3, 1, 1}, {1, 19, 19, 1024, 500, 1, 1, 1}, {1, 38, 22, 330, 70, 3, 2, 1},
    {1, 26, 26, 256, 256, 3, 1, 1}, {1, 12,  8, 640,  64, 5, 1, 1},
};

/* More tiles than the largest card has multiprocessors, so that blocks take several; then sizes
 * at which the GPU's cost models choose each of their tilings. */
static const layer_shape large_layers[] = {
    {6, 104, 76, 32, 32, 3, 1, 1}, {20, 52, 38, 64,  64, 1, 1, 1}, {10, 52, 38, 64, 128, 3, 1, 1},
    {28, 26, 26, 64, 256, 1, 1, 1}, {4, 208, 160, 3, 32, 3, 2, 1}, {4, 152, 120, 32, 64, 3, 2, 1},
    {5500, 3, 2, 3, 8, 3, 1, 1}, {24, 52, 38, 72, 72, 3, 1, 72},
    {24, 26, 26, 256, 256, 3, 1, 1}, {16, 32, 32, 128, 256, 3, 2, 1}, {6, 64, 64, 64, 64, 3, 1, 1},
    {32, 16, 16, 512, 512, 1, 1, 1}, {9, 36, 44, 72, 100, 3, 1, 1}, {16, 26, 26, 256, 128, 3, 2, 1},
    {8, 13, 13, 32, 512, 1, 1, 1}, {8, 13, 13, 512, 256, 1, 1, 1}, {32, 13, 13, 512, 32, 3, 2, 1},
    {4, 32, 32, 32, 128, 3, 1, 1}, {48, 32, 32, 64, 128, 3, 2, 1}, {4, 32, 32, 256, 512, 3, 1, 1},
    {16, 13, 13, 512, 512, 3, 1, 1}, {48, 13, 13, 512, 512, 3, 2, 1},
    {16, 26, 26, 512, 512, 3, 2, 1},
};
/* clang-format on */

/* racecheck runs kernels some thousand times slower. */
static layer_shape shrunk(layer_shape l)
{
    l.n = MIN(l.n, 2);
    l.h = MIN(l.h, 9);
    l.w = MIN(l.w, 13);
    if (l.groups == 1) l.inputs = MIN(l.inputs, 128);
    if (l.groups == 1) l.filters = MIN(l.filters, 128);
    return l;
}

static conv_shape shape_of(layer_shape l)
{
    if (test_get_options()->quick) l = shrunk(l);
    window_axis axis = {l.size, l.stride, 1, l.size / 2};
    return (conv_shape){l.n, l.h, l.w, l.inputs, l.filters, {{axis, axis}, l.groups}};
}

static void build_layer(trial *t, int number, layer_shape l)
{
    build_conv_of(t, number, shape_of(l), test_device());
}

static void build_odd(trial *t, int number)
{
    build_conv_of(t, number, odd_conv_shape(t, number), test_device());
}

static int large_layer_count(void)
{
    return test_device()->is_gpu ? COUNT_OF(large_layers) : LARGE_LAYERS_FOR_CPU;
}

/* A forward convolution meets each shape twice: for inference, and with statistics. */
static int rounds(op_kind kind)
{
    return kind == OP_CONV ? 2 : 1;
}

static void build_real(trial *t, int number)
{
    build_layer(t, number, real_layers[number / rounds(t->op.kind)]);
}

static void build_large(trial *t, int number)
{
    build_layer(t, number, large_layers[number / rounds(t->op.kind)]);
}

#define CONV_TESTS(name, kind)                                                                     \
    DEVICE_TEST(name##_odd, EVERY_TIER)                                                            \
    {                                                                                              \
        trials_run(kind, ODD_CASES, build_odd);                                                    \
    }                                                                                              \
    DEVICE_TEST(name##_real, EVERY_TIER)                                                           \
    {                                                                                              \
        trials_run(kind, COUNT_OF(real_layers) * rounds(kind), build_real);                        \
    }                                                                                              \
    DEVICE_TEST(name##_large, EVERY_TIER)                                                          \
    {                                                                                              \
        test_skip_if_quick();                                                                      \
        trials_run(kind, large_layer_count() * rounds(kind), build_large);                         \
    }

CONV_TESTS(forward, OP_CONV)
CONV_TESTS(data_grad, OP_CONV_DATA_GRAD)
CONV_TESTS(weight_grad, OP_CONV_WEIGHT_GRAD)

/* Over several tiles each way, with more tiles than blocks, and with many images. */
static const layer_shape first_layers[] = {
    {2, 64, 48, 3, 32, 3, 2, 1}, {4, 45, 37, 3, 40, 3, 1, 1}, {6, 17, 420, 3, 8, 3, 1, 1},
    {3, 33, 35, 1, 72, 3, 1, 1}, {360, 3, 2, 3, 8, 3, 1, 1},  {2, 70, 59, 4, 24, 2, 2, 1},
};

static conv_shape odd_first_layer(trial *t, int number)
{
    conv_shape s = {.n = trial_between(t, 1, 6), .conv.groups = 1};
    window_axis *axes[] = {&s.conv.window.y, &s.conv.window.x};
    for (int i = 0; i < COUNT_OF(axes); i++)
        *axes[i] = (window_axis){TRIAL_PICK(t, 1, 2, 3, 3), trial_between(t, 1, 2), 1,
                                 trial_between(t, 0, 2)};
    s.h = trial_between(t, 3, 3 + number / 2);
    s.w = trial_between(t, 3, 3 + number);
    s.inputs = trial_between(t, 1, NARROW_PACK);
    s.filters = TRIAL_PICK(t, 1, 5, 8, 13, 16, 24, 32, 33);
    return s;
}

static void build_with_norm_grad(trial *t, int number)
{
    conv_shape s = number < COUNT_OF(first_layers) ? shape_of(first_layers[number])
                                                   : odd_first_layer(t, number);
    build_conv_of(t, number, s, trial_chance(t, 4) ? NULL : test_device());
    add_norm_grad(t);
    if (!test_device()->fuses_norm_grad(test_device(), &t->op)) {
        arena_free(&t->memory);
        test_skip("the device has no kernel for it");
    }
}

DEVICE_TEST(weight_grad_through_batch_norm, TENSOR_CORES)
{
    trials_run(OP_CONV_WEIGHT_GRAD, ODD_CASES, build_with_norm_grad);
}
