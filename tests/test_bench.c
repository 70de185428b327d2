/* What `darknet bench` reports, but never how long anything took. */
#include "test.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#define BACKBONE                                                                                   \
    "[net]\nbatch=2\nwidth=32\nheight=32\nchannels=3\n"                                            \
    "[convolutional]\nbatch_normalize=1\nfilters=8\nsize=3\npad=1\nactivation=mish\n"              \
    "[maxpool]\nsize=2\nstride=2\n"                                                                \
    "[convolutional]\nfilters=7\nsize=1\nactivation=linear\n"

static const char *write_detector(void)
{
    return test_write("detector.cfg", BACKBONE "[yolo]\nmask=0\nanchors=4,4\nclasses=2\nnum=1\n");
}

static const char *device_name(void)
{
    return test_device()->is_gpu ? "gpu" : "cpu";
}

static bool lists_kind(const json_t *report, const char *kind)
{
    return json_object_get(json_object_get(json_object_get(report, "layers"), "kinds"), kind);
}

static json_t *bench(const char *cfg, const char *job)
{
    program_result result = DARKNET("bench", cfg, job, "--batch", "3", "--size", "48x32", "--json",
                                    "--layers", "--seconds", "0", "--device", device_name());
    assert_string_equal(result.err, "");
    json_t *report = json_loads(result.out, 0, NULL);
    assert_int_equal(json_integer_value(json_object_get(report, "batch")), 3);
    assert_int_equal(json_integer_value(json_object_get(report, "width")), 48);
    assert_int_equal(json_integer_value(json_object_get(report, "height")), 32);
    return report;
}

DEVICE_TEST(times_the_whole_job, EVERY_DEVICE)
{
    const char *detector = write_detector();
    const char *classifier = test_write("classifier.cfg", BACKBONE "[avgpool]\n[softmax]\n");
    const struct {
        const char *cfg, *job, *first_op, *last_op;
        bool updates;
    } jobs[] = {
        {detector, "train", "sample", "yolo loss", true},
        {detector, "infer", "sample", "suppress", false},
        {classifier, "train", "sample mix", "softmax loss", true},
        {classifier, "infer", "sample", "softmax", false},
    };
    for (int i = 0; i < COUNT_OF(jobs); i++) {
        json_t *report = bench(jobs[i].cfg, jobs[i].job);
        assert_true(lists_kind(report, jobs[i].first_op) && lists_kind(report, jobs[i].last_op));
        assert_int_equal(lists_kind(report, "update"), jobs[i].updates);
        json_decref(report);
    }
}

DEVICE_TEST(times_a_network_that_takes_arrays, EVERY_DEVICE)
{
    json_t *report = bench("cfg/volume.cfg", "train");
    assert_true(lists_kind(report, "volume pool") && lists_kind(report, "volume pool grad"));
    json_decref(report);
}

static double last_number_of(const char *text, const char *line_start)
{
    const char *line = strstr(text, line_start);
    assert_non_null(line);
    return strtod(memrchr(line, ' ', strcspn(line + 1, "\n")), NULL);
}

DEVICE_TEST(mish_shows_the_published_cancellation_and_not_in_our_form, EVERY_DEVICE)
{
    program_result result =
        DARKNET("bench", "mish", "--elements", "1", "--plot", test_path("errors.svg"), "--device",
                test_device()->is_gpu ? "gpu" : "cpu");
    assert_int_equal(result.status, 0);
    assert_true(last_number_of(result.out, "\ntb   ") > 1);
    assert_true(last_number_of(result.out, "\nours") < 2e-5);
    assert_contains(test_read(test_path("errors.svg"), NULL), "<polyline");
}

/* test_conv.c has these shapes, to reach those kernels. */
DEVICE_TEST(names_the_kernels_of_small_layers, TENSOR_CORES)
{
    const char *cfg =
        test_write("small.cfg", "[net]\nwidth=13\nheight=13\nchannels=3\n"
                                "[conv]\nfilters=512\n[conv]\nfilters=512\nsize=3\npad=1\n"
                                "[avgpool]\n[conv]\nfilters=8\n[conv]\nfilters=144\n");
    const char *layers =
        DARKNET("bench", cfg, "infer", "--layers", "--seconds", "0", "--device", "gpu").out;
    assert_contains(layers, "conv vectors");
    if (strstr(layers, "wgmma")) assert_contains(layers, "wgmma split");
}

DEVICE_TEST(times_softpool_and_correlation, GPU_ONLY)
{
    assert_contains(DARKNET("bench", "softpool", "--seconds", "0", "--precision", "fp16").out,
                    "16x64x16x64x64");
    assert_contains(DARKNET("bench", "correlation", "--seconds", "0", "--precision", "fp16").out,
                    "PWC-Net");
}

TEST(refuses_what_it_cannot_read)
{
    const char *cfg = write_detector();
    const char *const sizes[] = {"0", "32x", "x32", "32x32x3", "32.5", "99999999999999999999"};
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        program_result result = DARKNET("bench", cfg, "infer", "--size", sizes[i]);
        assert_int_equal(result.status, 1);
        assert_contains(result.err, "--size cannot be");
    }
    assert_contains(DARKNET("bench", cfg, "test").err, "fix: write train or infer");
}
