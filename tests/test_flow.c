/* The [flow] head, and the commands that use it. */
#include "support/commands.h"
#include "support/network.h"

#include "base/random.h"
#include "data/motion.h"
#include "data/pairs.h"
#include "net/devices.h"

#include <stdlib.h>
#include <string.h>

#define RUN(...)                                                                                   \
    DARKNET(__VA_ARGS__, "--device", test_device()->is_gpu ? "gpu" : "cpu", "--precision",         \
            dtype_name(test_type()))

/* Large enough that a GPU shares each part of an image among threads. */
enum { WIDTH = 52, HEIGHT = 44, AREA = WIDTH * HEIGHT, BATCH = 4 };

static const char *write_cfg(const char *layers)
{
    return test_write(
        "n.cfg", test_format("[net]\nwidth=%d\nheight=%d\nchannels=6\nbatch=%d\nsubdivisions=2\n%s",
                             WIDTH, HEIGHT, BATCH, layers));
}

#define TWO_FILTERS "[convolutional]\nfilters=2\nactivation=linear\n"

/* Feeds random truths of up to 4 pixels each way, of which a fifth are unknown. */
static const flow_vector *feed_truth(plan *p)
{
    size_t count = (size_t)BATCH * AREA;
    flow_vector *truth = test_alloc(count, sizeof *truth);
    flow_vector *on_device = test_device_memory(count * sizeof *truth);
    random_stream r = random_start(5, 0);
    for (size_t i = 0; i < count; i++) {
        truth[i].u = random_between(&r, -4, 4);
        truth[i].v = random_between(&r, -4, 4);
        if (random_below(&r, 5) == 0) truth[i] = (flow_vector){NAN, NAN};
    }
    test_device()->upload(test_device(), on_device, truth, count * sizeof *truth);
    sample_pair *pairs = plan_feed(p, plan_get_ports(p)->truth);
    for (size_t i = 0; i < BATCH; i++) {
        image size = {.width = WIDTH, .height = HEIGHT};
        frame_pair pair = {{size, size}, {.vectors = on_device + i * AREA}};
        pairs[i] = pair_sample_padded(&pair, WIDTH, HEIGHT);
    }
    return truth;
}

typedef struct {
    double loss;
    floats flow, gradient; /* of the last two layers that are tapped */
    const flow_vector *truth;
} step_outcome;

/* Layer `head` is the [flow], and follows the layer that gives its flow. */
static step_outcome take_step(const char *layers, int head)
{
    net *n = network_load(test_device(), write_cfg(layers), NULL);
    plan_request request = network_request(n, test_type(), true);
    request.taps = (const int[]){head - 1, head};
    request.tap_count = 2;
    plan *p = network_plan(n, &request);
    float *pixels = plan_feed(p, plan_get_ports(p)->input);
    for (int i = 0; i < BATCH * PAIR_CHANNELS * AREA; i++) pixels[i] = random_unit_at(1, i);
    step_outcome out = {.truth = feed_truth(p)};
    out.loss = network_step(p, 1, 0);
    out.flow = network_tap(p, 0, BATCH);
    out.gradient = network_tap(p, 1, BATCH);
    return out;
}

static double distance(bool l1, double du, double dv)
{
    return l1 ? (fabs(du) + fabs(dv)) / 2 : hypot(du, dv);
}

static void check_loss(bool l1)
{
    step_outcome s =
        take_step(test_format(TWO_FILTERS "[flow]\nmax_flow=4\nloss=%s", l1 ? "l1" : "epe"), 1);
    double total = 0, rounding = test_type() == DTYPE_F32 ? 1e-5 : 1.0 / 128, h = 1e-9;
    for (int i = 0; i < BATCH * AREA; i++) {
        int u = i / AREA * 2 * AREA + i % AREA, v = u + AREA;
        double du = s.flow.values[u] - s.truth[i].u, dv = s.flow.values[v] - s.truth[i].v;
        double slope_u = 0, slope_v = 0;
        if (hypotf(s.truth[i].u, s.truth[i].v) < 4) {
            total += distance(l1, du, dv);
            slope_u = (distance(l1, du + h, dv) - distance(l1, du - h, dv)) / (2 * h);
            slope_v = (distance(l1, du, dv + h) - distance(l1, du, dv - h)) / (2 * h);
        }
        assert_near(s.gradient.values[u] * AREA, slope_u, rounding);
        assert_near(s.gradient.values[v] * AREA, slope_v, rounding);
    }
    assert_near(s.loss, total / (BATCH * AREA), 1e-5);
}

DEVICE_TEST(the_loss_is_the_end_point_error_of_known_pixels, EVERY_TYPE)
{
    check_loss(false);
}

DEVICE_TEST(the_loss_may_be_the_absolute_error, EVERY_TYPE)
{
    check_loss(true);
}

DEVICE_TEST(earlier_runs_weigh_less_and_are_no_heads_in_inference, EVERY_DEVICE)
{
    static const char repeated[] =
        "[repeat]\ntimes=3\n[route]\nlayers=image\n" TWO_FILTERS "[flow]\ngamma=0.5\n[end]";
    step_outcome once = take_step(TWO_FILTERS "[flow]", 1);
    step_outcome thrice = take_step(repeated, 3);
    double alone = 0;
    for (int i = 0; i < BATCH * AREA; i++) {
        const float *u = thrice.flow.values + (size_t)(i / AREA) * 2 * AREA + i % AREA;
        if (flow_is_known(thrice.truth[i]))
            alone += hypotf(u[0] - thrice.truth[i].u, u[AREA] - thrice.truth[i].v) / (BATCH * AREA);
    }
    assert_near(thrice.loss, (0.25 + 0.5 + 1) * alone, 1e-5);
    assert_near(floats_largest(thrice.gradient), floats_largest(once.gradient), 1e-7);
    assert_int_equal(network_open(write_cfg(repeated))->head_count, 1);
}

TEST(a_head_that_does_not_fit_is_refused)
{
    const char *const cases[][2] = {
        {"[convolutional]\nfilters=3\n[flow]", "n.cfg:9: [flow] follows a layer of 3 channels"},
        {"[maxpool]\nstride=2\n" TWO_FILTERS "[flow]",
         "follows a map of 26x22, but the input is 52x44"},
        {TWO_FILTERS "[flow]\n[route]\nlayers=image\n[softmax]", "is for another task"},
        {"[softmax]\n[route]\nlayers=image\n" TWO_FILTERS "[flow]", "is for another task"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assert_null(net_open(write_cfg(cases[i][0]), test_error()));
        assert_contains(test_error()->message, cases[i][1]);
    }
    assert_null(
        net_open(test_write("n.cfg", "[net]\nwidth=4\nheight=4\nchannels=3\n" TWO_FILTERS "[flow]"),
                 test_error()));
    assert_contains(test_error()->message, "n.cfg:4: [net] has channels=3");
}

/* Its flow is the first frame's blue and the second's red, from 0 to 1, by way of `gain` times
 * those. An unused branch makes it need multiples of 4, from 12 on. */
static const char *write_toy(double gain)
{
    const char *cfg = write_cfg(test_format(
        "[convolutional]\nsize=12\n[route]\nlayers=image\n[maxpool]\nsize=4\nstride=4\n[upsample]"
        "\nstride=4\n"
        "[route]\nlayers=-1,image\n[route]\nlayers=image\nfirst=2\ncount=2\n"
        "[affine]\nscale=%g\n[affine]\nscale=%g\n[affine]\nscale=%g\n[affine]\nscale=%g\n[flow]",
        sqrt(gain), sqrt(gain), 1 / sqrt(gain), 1 / sqrt(gain)));
    assert_ok(
        net_save(network_load(test_device(), cfg, NULL), test_path("n.weights"), test_error()));
    return cfg;
}

static frame_pair write_pair(const char *stem, int width, int height)
{
    dataset set;
    assert_ok(motion_create(&set, test_arena(), 1, width, height, test_error()));
    frame_pair pair = pair_in_stack(&set.items->contents);
    if (width * height > 1) pair.truth.vectors[0] = (flow_vector){NAN, NAN};
    for (int i = 0; i < 2; i++)
        assert_ok(image_write(&pair.frames[i], test_path(test_format("%s%d.png", stem, i)),
                              test_error()));
    size_t size = 0;
    const void *flo = flow_field_encode(&pair.truth, test_arena(), &size, test_error());
    assert_ok(flo);
    test_write_bytes(test_format("%s.flo", stem), flo, size);
    return pair;
}

static flow_vector toy_flow(const frame_pair *pair, size_t i)
{
    return (flow_vector){(float)pair->frames[0].pixels[i * IMAGE_PIXEL_BYTES + 2] / 255,
                         (float)pair->frames[1].pixels[i * IMAGE_PIXEL_BYTES] / 255};
}

static double toy_rounding(void)
{
    return test_type() == DTYPE_F32 ? 1e-6 : test_type() == DTYPE_F16 ? 2e-3 : 2e-2;
}

static program_result run_flow(const char *cfg, const char *out)
{
    return RUN("flow", cfg, test_path("n.weights"), test_path("a0.png"), test_path("a1.png"),
               "--out", test_path(out));
}

static void check_toy_flow(const frame_pair *pair)
{
    flow_field f;
    assert_ok(flow_field_read(&f, test_arena(), test_path("out.flo"), test_error()));
    assert_true(f.width == pair->truth.width && f.height == pair->truth.height);
    for (size_t i = 0; i < flow_field_pixels(&f); i++) {
        assert_near(f.vectors[i].u, toy_flow(pair, i).u, toy_rounding());
        assert_near(f.vectors[i].v, toy_flow(pair, i).v, toy_rounding());
    }
}

DEVICE_TEST(frames_of_any_size_are_padded_and_cut_back, EVERY_DEVICE)
{
    const char *cfg = write_toy(1);
    const int sizes[][2] = {{1, 1}, {3, 101}, {67, 30}};
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        frame_pair pair = write_pair("a", sizes[i][0], sizes[i][1]);
        assert_string_equal(run_flow(cfg, "out.flo").err, "");
        check_toy_flow(&pair);
    }
    assert_contains(run_flow(cfg, "out.png").out, "67 x 30 pixels");
    image picture;
    assert_ok(image_read(&picture, test_path("out.png"), 3, test_error()));
    assert_true(picture.width == 67 && picture.height == 30);
    image_free(&picture);
}

DEVICE_TEST(an_overflow_gives_no_wrong_flow, EVERY_TYPE)
{
    frame_pair pair = write_pair("a", 20, 20);
    program_result wide = run_flow(write_toy(1 << 20), "out.flo");
    assert_int_equal(strstr(wide.err, "overflows fp16") != NULL, test_type() == DTYPE_F16);
    check_toy_flow(&pair);

    program_result never = run_flow(write_toy(1e60), "never.flo");
    assert_int_equal(never.status, 1);
    assert_contains(never.err, "so it gives no flow");
}

DEVICE_TEST(flow_refuses_what_it_cannot_do, CPU_ONLY)
{
    const char *cfg = write_toy(1);
    write_pair("a", 20, 20);
    assert_contains(run_flow(cfg, "a1.png").err, "a1.png: is one of the frames");
    assert_contains(run_flow(cfg, "out.npy").err, "out.npy: its ending names no format");
    assert_contains(run_flow("cfg/net.cfg", "out.flo").err, "has no [flow] head");
    assert_contains(RUN("detect", cfg, test_path("n.weights"), test_path("a0.png")).err,
                    "has no [yolo] head");
    write_pair("b", 20, 21);
    program_result unequal = RUN("flow", cfg, test_path("n.weights"), test_path("a0.png"),
                                 test_path("b1.png"), "--out", test_path("out.flo"));
    assert_int_equal(unequal.status, 1);
    assert_contains(unequal.err, "b1.png: is 20 x 21, but");
}

DEVICE_TEST(eval_averages_pairs_of_mixed_sizes_over_their_known_pixels, EVERY_TYPE)
{
    const int sizes[][2] = {{50, 41}, {9, 70}, {49, 43}, {52, 44}};
    double miss = 0, motion = 0;
    char *list = "gone.png 00.png 0.flo\n";
    for (int p = 0; p < COUNT_OF(sizes); p++) {
        frame_pair pair = write_pair(test_format("%d", p), sizes[p][0], sizes[p][1]);
        list = test_format("%s%d0.png %d1.png %d.flo\n", list, p, p, p);
        size_t pixels = flow_field_pixels(&pair.truth);
        double share = 1.0 / (double)(pixels - 1) / COUNT_OF(sizes);
        for (size_t i = 1; i < pixels; i++) {
            flow_vector truth = pair.truth.vectors[i], found = toy_flow(&pair, i);
            miss += share * hypotf(found.u - truth.u, found.v - truth.v);
            motion += share * hypotf(truth.u, truth.v);
        }
    }
    test_write("list.txt", list);
    program_result run = RUN("eval", write_toy(1 << 20), test_path("n.weights"), "--data",
                             test_write("set.data", "valid=list.txt"));
    assert_contains(run.err, "list.txt:1: ");
    assert_int_equal(strstr(run.err, "overflows fp16") != NULL, test_type() == DTYPE_F16);
    assert_contains(run.out, "on 4 of 5 pairs");
    assert_near(number_after(run.out, "EPE"), miss, 1e-4 + toy_rounding());
    assert_near(number_after(run.out, "zero-flow"), motion, 1e-4);
}

#define TRAIN(cfg, ...)                                                                            \
    DARKNET("train", cfg, "--backup", test_folder(), "--device",                                   \
            test_device()->is_gpu ? "gpu" : "cpu", __VA_ARGS__)

DEVICE_TEST(training_learns_a_pair_and_keeps_the_lowest_error, EVERY_DEVICE)
{
    write_pair("a", WIDTH, HEIGHT);
    test_write("list.txt", "a0.png a1.png a.flo");
    const char *data = test_write("set.data", "train=list.txt\nvalid=list.txt");
    const char *cfg =
        write_cfg("adamw=1\nlearning_rate=0.03\nflip=0\nmax_batches=200\n"
                  "[convolutional]\nfilters=16\nsize=4\nstride=4\nactivation=leaky\n" TWO_FILTERS
                  "[upsample]\nstride=4\nscale=4\nmode=bilinear\n[flow]");
    program_result run = TRAIN(cfg, "--data", data);
    assert_string_equal(run.err, "");
    double lowest = INFINITY;
    for (const char *at = run.out; (at = strstr(at, "EPE")); at++)
        lowest = fmin(lowest, number_after(at, "EPE"));
    assert_true(lowest < number_after(run.out, "zero-flow") / 2);
    program_result best = DARKNET("eval", cfg, test_path("n_best.weights"), "--data", data,
                                  "--device", test_device()->is_gpu ? "gpu" : "cpu");
    assert_near(number_after(best.out, "EPE"), lowest, 1e-3);
}

DEVICE_TEST(flownet_trains_to_a_third_of_the_zero_flow_error, GPU_ONLY)
{
    const char *data = test_write("set.data", test_read("data/motion.data", NULL));
    program_result run = TRAIN("cfg/flownet.cfg", "--data", data);
    assert_contains(run.out, "Done in");
    const char *closing = strstr(run.out, "Done in");
    assert_true(number_after(closing, "EPE") < number_after(closing, "zero-flow") / 3);
}

static double raft_error_after(const char *steps, const char *data)
{
    program_result run =
        TRAIN("cfg/raft-small.cfg", "--data", data, "--steps", steps, "--set", "batch=2", "--set",
              "width=64", "--set", "height=64", "--set", "flip=0", "--set", "burn_in=0");
    assert_contains(run.out, "Done in");
    return number_after(strstr(run.out, "Done in"), "EPE");
}

DEVICE_TEST(raft_learns_a_pair, GPU_ONLY)
{
    write_pair("a", WIDTH, HEIGHT);
    test_write("list.txt", "a0.png a1.png a.flo");
    const char *data = test_write("set.data", "train=list.txt\nvalid=list.txt");
    assert_true(raft_error_after("100", data) < raft_error_after("1", data) / 2);
}

DEVICE_TEST(bench_times_both_cfgs, EVERY_DEVICE)
{
    assert_contains(
        RUN("bench", "cfg/raft-small.cfg", "infer", "--size", "70x9", "--seconds", "0").out,
        "72x64");
    assert_contains(RUN("bench", "cfg/flownet.cfg", "train", "--size", "16", "--seconds", "0").out,
                    "loss");
}
