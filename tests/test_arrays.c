/* Signals and volumes: reading .npy files, and training on them. */
#include "support/network.h"

#include "data/array.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const net_settings input = {.width = 3, .height = 1, .depth = 2, .channels = 2};
enum { COUNT = 6 };

static bool read_back(float *to, const char *type, const char *order, const char *shape,
                      const void *values, size_t bytes)
{
    const char *header =
        test_format("{'descr': '%s', 'fortran_order': %s, 'shape': (%s), }\n", type, order, shape);
    size_t start = 10 + strlen(header);
    char *file = test_format("\x93NUMPY\x01.%c.%s%*s", (int)strlen(header), header, (int)bytes, "");
    file[7] = file[9] = 0;
    memcpy(file + start, values, bytes);
    return array_read(to, test_write_bytes("a.npy", file, start + bytes), &input, test_error());
}

TEST(sides_of_one_and_doubles_change_nothing)
{
    static const float floats_in[COUNT] = {1, -2, 3, 0.5f, 5, 6};
    static const double doubles_in[COUNT] = {1, -2, 3, 0.5, 5, 6};
    static const char *const shapes[] = {"2, 3", "1, 2, 1, 3", "2, 3, 1"};
    for (int i = 0; i < COUNT_OF(shapes); i++) {
        float read[2][COUNT];
        assert_ok(read_back(read[0], "<f4", "False", shapes[i], floats_in, sizeof floats_in));
        assert_ok(read_back(read[1], "<f8", "False", shapes[i], doubles_in, sizeof doubles_in));
        assert_memory_equal(read[0], floats_in, sizeof floats_in);
        assert_memory_equal(read[1], floats_in, sizeof floats_in);
    }
}

TEST(an_array_that_would_be_misread_is_refused)
{
    static const struct {
        const char *type, *order, *shape, *cause;
        int count;
        float first;
    } faults[] = {
        {"<f4", "False", "3, 2", "shape (3, 2)", COUNT, 0},
        {"<f4", "False", "6,", "shape (6,)", COUNT, 0},
        {"<f4", "False", "2, 3, 2", "shape", COUNT, 0},
        {"<f4", "False", "", "shape ()", COUNT, 0},
        {"<f4", "True", "2, 3", "C order", COUNT, 0},
        {"<i4", "False", "2, 3", "not of floats", COUNT, 0},
        {"<f4", "False", "2, 3", "cut off", COUNT - 1, 0},
        {"<f4", "False", "2, 3", "not finite", COUNT, NAN},
    };
    float read[COUNT];
    for (int i = 0; i < COUNT_OF(faults); i++) {
        float values[COUNT] = {faults[i].first};
        assert_false(read_back(read, faults[i].type, faults[i].order, faults[i].shape, values,
                               faults[i].count * sizeof(float)));
        assert_contains(test_error()->message, "a.npy: ");
        assert_contains(test_error()->message, faults[i].cause);
    }
    assert_false(array_read(read, test_write("b.npy", "text"), &input, test_error()));
}

static void check_learns(const char *cfg, const char *set, const char *example, const char *answer)
{
    const char *data = test_write("set.data", test_read(test_format("data/%s.data", set), NULL));
    test_write(test_format("%s.names", set), test_read(test_format("data/%s.names", set), NULL));
    const char *where = test_device()->is_gpu ? "gpu" : "cpu";
    program_result r = DARKNET("train", cfg, "--data", data, "--backup", test_path("run"),
                               "--device", where, "--steps", "150");
    assert_int_equal(r.status, 0);
    const char *weights =
        test_path(test_format("run/%.*s_final.weights", (int)strlen(set) - 1, set));
    r = DARKNET("eval", cfg, weights, "--data", data, "--device", where);
    assert_contains(r.out, "top-1 ");
    assert_true(strtod(strstr(r.out, "\ntop-1 ") + strlen("\ntop-1 "), NULL) > 0.9);
    r = DARKNET("classify", cfg, weights, test_path(example), "--data", data, "--device", where);
    assert_contains(r.out, test_format("milli-seconds.\n%s: ", answer));
}

DEVICE_TEST(the_signal_example_learns, EVERY_DEVICE)
{
    test_skip_if_quick();
    check_learns("cfg/signal.cfg", "signals", "signals/valid_images/0002_rising_saw.npy",
                 "rising_saw");
}

DEVICE_TEST(the_volume_example_learns, EVERY_DEVICE)
{
    check_learns("cfg/volume.cfg", "volumes", "volumes/valid_images/0001_moves_down.npy",
                 "moves_down");
}
