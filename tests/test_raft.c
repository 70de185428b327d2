/* cfg/raft-small.cfg with the published weights, against what the original model gives. */
#include "support/npy.h"

#include "data/pairs.h"
#include "net/devices.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char CFG[] = "cfg/raft-small.cfg";

static const char *real(const char *name)
{
    return test_shared(test_format("real/flow/%s", name));
}

static const char *cfg_with_iterations(int count)
{
    static const char published[] = "times=12";
    const char *text = test_read(CFG, NULL), *at = strstr(text, published);
    assert_non_null(at);
    return test_write("raft.cfg", test_format("%.*stimes=%d%s", (int)(at - text), text, count,
                                              at + strlen(published)));
}

static int layer_named(const net *n, const char *name)
{
    for (int i = 0; i < n->layer_count; i++)
        if (n->layers[i].options.name && strcmp(n->layers[i].options.name, name) == 0) return i;
    test_fail("no layer is named %s", name);
}

typedef struct {
    const char *layer, *file;
} stored_tensor;

static void check_crop(int iterations, const stored_tensor *stored, int count)
{
    net *n = network_load(test_device(), cfg_with_iterations(iterations),
                          real("raft-small.safetensors"));
    int *taps = test_alloc((size_t)count, sizeof *taps);
    for (int i = 0; i < count; i++) taps[i] = layer_named(n, stored[i].layer);
    image frames[2];
    assert_ok(
        pair_read_frames(frames, real("crop/frame1.png"), real("crop/frame2.png"), test_error()));
    plan_request request = {.type = DTYPE_F32,
                            .width = frames->width,
                            .height = frames->height,
                            .batch = 1,
                            .taps = taps,
                            .tap_count = count};
    plan *p = network_plan(n, &request);

    image_stage stage = {.device = test_device()};
    frame_pair on_device = {0};
    assert_ok(image_stage_put(&stage, on_device.frames, frames, 2, test_error()));
    *(sample_pair *)plan_feed(p, plan_get_ports(p)->input) =
        pair_sample_padded(&on_device, request.width, request.height);
    network_run(p);
    image_stage_free(&stage);
    for (int i = 0; i < 2; i++) image_free(&frames[i]);

    for (int i = 0; i < count; i++) {
        floats expected = npy_read(real(test_format("crop/%s.npy", stored[i].file))).data;
        double difference = floats_largest_difference(network_tap(p, i, 1), expected);

        if (!(difference <= 1e-4)) test_fail("%s is off by %g", stored[i].file, difference);
    }
}

DEVICE_TEST(matches_the_encoders_and_the_first_iteration, EVERY_DEVICE)
{
    const stored_tensor stored[] = {{"fmap1", "fmap1"},     {"fmap2", "fmap2"},
                                    {"hidden0", "hidden0"}, {"context", "context"},
                                    {"lookup", "lookup1"},  {"next_flow", "flow1"}};
    check_crop(1, stored, COUNT_OF(stored));
}

DEVICE_TEST(matches_the_second_lookup, EVERY_DEVICE)
{
    check_crop(2, &(stored_tensor){"lookup", "lookup2"}, 1);
}

DEVICE_TEST(matches_the_last_iteration, EVERY_DEVICE)
{
    const stored_tensor stored[] = {{"next_flow", "flow12"}, {"full_flow", "flow12_full"}};
    check_crop(12, stored, COUNT_OF(stored));
}

static const char *unpacked(const char *path)
{
    assert_int_equal(setenv("PACKED", path, 1) | setenv("UNPACKED", test_path("truth.flo"), 1), 0);
    /* NOLINTNEXTLINE(cert-env33-c): the command is a constant */
    assert_int_equal(system("gzip -dc \"$PACKED\" > \"$UNPACKED\""), 0);
    return test_path("truth.flo");
}

static double published(const char *pair, const char *figure)
{
    json_t *all = json_load_file(real("expected-epe.json"), 0, NULL);
    double value = json_number_value(json_object_get(json_object_get(all, pair), figure));
    json_decref(all);
    assert_true(value > 0);
    return value;
}

static void check_error(const char *pair, const char *truth)
{
    test_skip_if_quick();
    const char *folder = real(pair);
    test_write("pair.txt",
               test_format("'%s/frame10.png' '%s/frame11.png' '%s'", folder, folder, truth));
    program_result run =
        DARKNET("eval", CFG, real("raft-small.safetensors"), "--data",
                test_write("pair.data", "valid=pair.txt"), "--device",
                test_device()->is_gpu ? "gpu" : "cpu", "--precision", dtype_name(test_type()));
    assert_string_equal(run.err, "");
    assert_contains(run.out, "on 1 pair\n");
    assert_near(strtod(run.out + strlen("EPE"), NULL), published(pair, "epe_12_iterations"),
                test_type() == DTYPE_F32 ? 2e-4 : 0.02);
    assert_near(strtod(strstr(run.out, "zero-flow") + strlen("zero-flow"), NULL),
                published(pair, "epe_zero_flow"), 2e-4);
}

DEVICE_TEST(has_the_published_error_on_rubber_whale, EVERY_TYPE)
{
    check_error("RubberWhale", real("RubberWhale/flow10.flo"));
}

DEVICE_TEST(has_the_published_error_on_hydrangea, EVERY_TYPE)
{
    check_error("Hydrangea", real("Hydrangea/flow10.flo"));
}

DEVICE_TEST(has_the_published_error_on_venus, EVERY_TYPE)
{
    check_error("Venus", unpacked(real("Venus/flow10.flo.gz")));
}
