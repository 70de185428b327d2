/* The less common layers, each against its definition written as plain loops. */
#include "support/network.h"
#include "support/storage.h"

#include "net/build.h"
#include "tasks/forward.h"

#include <math.h>
#include <string.h>

enum { W = 6, H = 5, AREA = W * H, BATCH = 2 };
#define NET(channels)                                                                              \
    "[net]\nwidth=6\nheight=5\nbatch=2\ndecay=0\nmomentum=0\nmax_batches=1\nchannels=" #channels   \
    "\n"
#define CENTRED "[affine]\nscale=2\nshift=-1\n"
#define HEAD "[connected]\noutput=5\nactivation=linear\n[softmax]\n"

/* The last run of a network, with two layers tapped. */
typedef struct {
    net *net;
    plan *plan;
    const float *first, *second, *weights;
} probe;

static probe open_probe(const char *text, bool training, int first, int second)
{
    probe p = {.net = network_load(test_device(), test_write("n.cfg", text), NULL)};
    plan_request request = network_request(p.net, test_type(), training);
    request.taps = (int[]){first, second};
    request.tap_count = 2;
    request.max_boxes = 2;
    p.plan = network_plan(p.net, &request);
    request.training = training && !p.net->detector.classes;
    network_feed_randomly(p.plan, &request);
    p.weights = network_weights(p.net).values;
    return p;
}

static probe run_probe(probe p, bool training)
{
    if (training)
        network_step(p.plan, 1, 0);
    else
        network_run(p.plan);
    p.first = network_tap(p.plan, 0, BATCH).values;
    p.second = network_tap(p.plan, 1, BATCH).values;
    return p;
}

static probe inferred(const char *text, int first, int second)
{
    return run_probe(open_probe(text, false, first, second), false);
}

static probe trained(const char *text, int first, int second)
{
    return run_probe(open_probe(text, true, first, second), true);
}

static double tolerance(void)
{
    return 1e-5 + 8 * storage_rounding(test_type());
}

static double at(const float *map, int c, int y, int x, double outside)
{
    return y < 0 || y >= H || x < 0 || x >= W ? outside : map[(c * H + y) * W + x];
}

DEVICE_TEST(local_has_weights_and_biases_for_each_position, EVERY_TYPE)
{
    enum { C = 3, N = 2, OUT_W = 3, POSITIONS = 9 };
    probe p = inferred(
        NET(3) CENTRED "[local]\nfilters=2\nsize=3\nstride=2\npad=1\nactivation=linear\n", 0, 1);
    for (int i = 0; i < N * POSITIONS; i++) {
        int position = i % POSITIONS,
            kernel = N * POSITIONS + (position * N + i / POSITIONS) * C * 9;
        double sum = p.weights[i];
        for (int k = 0; k < C * 9; k++)
            sum += p.weights[kernel + k] * at(p.first, k / 9, position / OUT_W * 2 + k % 9 / 3 - 1,
                                              position % OUT_W * 2 + k % 3 - 1, 0);
        assert_near(p.second[i], sum, tolerance());
    }
}

static void check_xnor(const char *text, int channels, double border)
{
    probe p = inferred(text, 0, 1);
    int taps = channels * 9;
    const float *kernel = p.weights + 1;
    double mean = 0;
    for (int k = 0; k < taps; k++) mean += fabsf(kernel[k]) / (float)taps;
    for (int i = 0; i < AREA; i++) {
        double sum = p.weights[0];
        for (int k = 0; k < taps; k++) {
            double x = at(p.first, k / 9, i / W + k % 9 / 3 - 1, i % W + k % 3 - 1, NAN);
            sum += (kernel[k] > 0 ? mean : -mean) * (isnan(x) ? border : x > 0 ? 1 : -1);
        }
        assert_near(p.second[i], sum, tolerance());
    }
}

#define XNOR "[conv]\nxnor=1\nsize=3\npad=1\n"

DEVICE_TEST(xnor_multiplies_signs_and_pads_as_darknets_gpu_does, EVERY_TYPE)
{
    check_xnor(NET(3) CENTRED XNOR "activation=linear\n", 3, 0);
    check_xnor(NET(32) CENTRED XNOR "activation=leaky\nbin_output=1\n", 32, -1);
}

DEVICE_TEST(bin_output_keeps_the_activation_of_a_joined_layer, EVERY_DEVICE)
{
    probe p = inferred(NET(3) CENTRED XNOR
                       "activation=relu\nbin_output=1\n[empty]\n[route]\nlayers=0, -2 # both\n",
                       1, 1);
    for (int i = 0; i < BATCH * AREA; i++) assert_true(p.first[i] >= 0);
}

DEVICE_TEST(layers_with_weights_all_learn, EVERY_TYPE)
{
    probe p = open_probe(NET(3) "[conv]\nfilters=4\nactivation=linear\ncbn=1\n" XNOR
                                "filters=3\nbatch_normalize=1\n[lrn]\nalpha=0.5\n"
                                "[local]\nfilters=2\nsize=2\n[implicit]\nfilters=2\nmean=1\n[scale_"
                                "channels]\nfrom=-2\n" HEAD,
                         true, 0, 0);
    device *d = test_device();
    size_t bytes = p.net->params.floats * sizeof(float);
    float *before = test_alloc(bytes, 1), *after = test_alloc(bytes, 1);
    assert_ok(device_read(d, before, p.net->homes[HOME_VALUES], bytes, test_error()));
    double first_loss = network_step(p.plan, 1, 0.1f), loss = 0;
    for (int step = 2; step <= 40; step++) loss = network_step(p.plan, step, 0.1f);
    assert_true(loss < first_loss / 2);
    assert_ok(device_read(d, after, p.net->homes[HOME_VALUES], bytes, test_error()));
    for (const param *each = p.net->params.items; each < p.net->params.items + p.net->params.count;
         each++)
        assert_true(before[each->offset] != after[each->offset]);
}

DEVICE_TEST(normalization_divides_by_the_neighbours_squares, EVERY_TYPE)
{
    probe p = inferred(NET(9) CENTRED "[normalization]\nsize=4\nalpha=0.3\nkappa=2\n", 0, 1);
    for (int i = 0; i < 9 * AREA; i++) {
        double squares = 0;
        for (int c = MAX(i / AREA - 1, 0); c <= MIN(i / AREA + 2, 8); c++)
            squares += pow(p.first[c * AREA + i % AREA], 2);
        assert_near(p.second[i], p.first[i] * pow(2 + 0.3 * squares, -0.75), tolerance());
    }
}

DEVICE_TEST(maxpool_depth_takes_every_nth_channel, EVERY_TYPE)
{
    probe p = inferred(NET(6) CENTRED "[maxpool]\nmaxpool_depth=1\nout_channels=2\n", 0, 1);
    for (int i = 0; i < 2 * AREA; i++)
        assert_true(p.second[i] ==
                    fmaxf(p.first[i], fmaxf(p.first[i + 2 * AREA], p.first[i + 4 * AREA])));
}

DEVICE_TEST(maxpool_zero_nonmax_keeps_only_peaks, EVERY_TYPE)
{
    probe p = inferred(NET(2) CENTRED "[maxpool]\nsize=3\nmaxpool_zero_nonmax=1\n", 0, 1);
    for (int i = 0; i < 2 * AREA; i++) {
        double largest = -INFINITY;
        for (int k = 0; k < 9; k++)
            largest = fmax(largest, at(p.first, i / AREA, i % AREA / W + k / 3 - 1,
                                       i % W + k % 3 - 1, -INFINITY));
        assert_true(p.second[i] == (p.first[i] == largest ? largest : 0));
    }
}

DEVICE_TEST(coordconv_overwrites_three_channels, EVERY_TYPE)
{
    probe p = inferred(NET(3) "[conv]\nfilters=11\n[route]\nlayers=image\n"
                              "[conv]\nfilters=11\nshare_index=0\ncoordconv=1\n",
                       0, 2);
    for (int i = 0; i < BATCH * 11 * AREA; i++) {
        int c = i / AREA % 11, y = i % AREA / W;
        double u = 2.0 * (i % W) / W - 1, v = 2.0 * y / H - 1, place[] = {u, v, hypot(u, v)};
        assert_near(p.second[i], c < 3 ? place[c] : p.first[i], tolerance());
    }
}

DEVICE_TEST(shortcut_alpha_scales_only_what_the_source_meets, EVERY_TYPE)
{
    static const char *const nets[] = {NET(4), NET(2)};
    for (int n = 0; n < COUNT_OF(nets); n++) {
        int met = (4 - 2 * n) * AREA;
        probe p =
            inferred(test_format("%s[affine]\nscale=0\nshift=1\n[route]\nlayers=image\n[conv]\n"
                                 "filters=4\n[shortcut]\nfrom=0\nalpha=0.5\nbeta=0.25\n",
                                 nets[n]),
                     2, 3);
        for (int i = 0; i < 4 * AREA; i++)
            assert_near(p.second[i], i < met ? 0.5 * p.first[i] + 0.25 : p.first[i], tolerance());
    }
}

DEVICE_TEST(reorg3d_in_reverse_indexes_by_its_outputs_shape, EVERY_DEVICE)
{
    enum { S = 2, C = 8, OUT_H = H * S, OUT_W = W * S, RUN = C / (S * S) };
    probe p = inferred(NET(32) "[empty]\n[reorg3d]\nstride=2\nreverse=1\n", 0, 1);
    for (int from = 0; from < C * OUT_H * OUT_W; from++) {
        int i = from % OUT_W, j = from / OUT_W % OUT_H, k = from / OUT_W / OUT_H, o = k / RUN;
        int to = (k % RUN * OUT_H * S + j * S + o / S) * OUT_W * S + i * S + o % S;
        assert_true(p.second[to] == p.first[from]);
    }
}

DEVICE_TEST(inputs_gives_a_vector, EVERY_DEVICE)
{
    probe p = inferred("[net]\ninputs=3\nbatch=2\n[empty]\n[connected]\nactivation=linear\n", 0, 1);
    const float *w = p.weights, *x = p.first;
    assert_near(p.second[0], w[0] + w[1] * x[0] + w[2] * x[1] + w[3] * x[2], tolerance());
    assert_null(net_open(test_write("n.cfg", NET(3) "inputs=30\n[empty]\n"), test_error()));
    assert_contains(test_error()->message, "n.cfg:9: [net] inputs=30 is not");
}

/* Two subdivisions of one image each. */
DEVICE_TEST(cbn_normalises_by_the_subdivisions_so_far, EVERY_TYPE)
{
    probe p = open_probe(NET(1) "subdivisions=2\n[empty]\n[conv]\ncbn=1\nactivation=linear\n" HEAD,
                         true, 0, 1);
    float *pixels = plan_feed(p.plan, plan_get_ports(p.plan)->input);
    for (int i = 0; i < AREA; i++) pixels[i] = 4 * pixels[i] - 1;
    run_probe(p, true); /* whose sums the next step must forget */
    p = run_probe(p, true);
    double bias = p.weights[0], scale = p.weights[1], kernel = p.weights[4], means = 0, squares = 0;
    double rolling_mean = 0;
    for (int group = 0; group < BATCH; group++) {
        const float *in = p.first + (ptrdiff_t)group * AREA,
                    *out = p.second + (ptrdiff_t)group * AREA;
        for (int i = 0; i < AREA; i++) {
            means += kernel * in[i] / AREA;
            squares += pow(kernel * in[i], 2) / (AREA - 1);
        }
        double mean = means / (group + 1), variance = squares / (group + 1) - mean * mean;
        for (int i = 0; i < AREA; i++)
            assert_near(out[i], bias + scale * (kernel * in[i] - mean) / sqrt(variance + 1e-5),
                        tolerance());
        rolling_mean += mean / BATCH;
    }
    assert_near(network_weights(p.net).values[2], rolling_mean, tolerance());
}

TEST(cbn_is_refused_for_a_share_of_the_batch)
{
    net *n = network_open(test_write("n.cfg", NET(1) "[conv]\ncbn=1\n"));
    graph g = {test_arena(), test_error(),     .training = true,
               .images = 1,  .norm_groups = 1, .other_images = 1};
    g.image = graph_map(&g, H, W, 1);
    assert_false(net_build_layers(&(tensor){0}, &(detector_traits){0}, &g, n));
    assert_contains(test_error()->message, "ranks cannot share");
}

DEVICE_TEST(crop_takes_the_middle_in_inference, EVERY_TYPE)
{
    probe p =
        inferred(NET(3) "[empty]\n[crop]\ncrop_width=4\ncrop_height=2\nflip=1\nangle=30\n", 0, 1);
    for (int i = 0; i < 3 * 8; i++) {
        int y = i % 8 / 4, x = i % 4;
        assert_near(p.second[i],
                    at(p.first, i / 8, y + 1, x + 1, 0) + at(p.first, i / 8, y + 2, x + 1, 0) - 1,
                    tolerance());
    }
}

DEVICE_TEST(crop_mirrors_some_images_in_training, EVERY_TYPE)
{
    probe p =
        open_probe(NET(3) "[empty]\n[crop]\ncrop_width=6\ncrop_height=5\nflip=1\nnoadjust=1\n" HEAD,
                   true, 0, 1);
    int mirrored = 0;
    for (int step = 1; step <= 16; step++) {
        network_step(p.plan, step, 0);
        const float *in = network_tap(p.plan, 0, BATCH).values,
                    *out = network_tap(p.plan, 1, BATCH).values;
        bool flipped = out[0] != in[0];
        mirrored += flipped;
        for (int i = 0; i < 3 * AREA; i++)
            assert_true(out[i] == in[flipped ? i + W - 1 - 2 * (i % W) : i]);
    }
    assert_in_range(mirrored, 3, 13);
}

DEVICE_TEST(dropblock_zeroes_squares_and_keeps_the_mean, EVERY_TYPE)
{
    enum { C = 20 };
    probe p = trained(
        NET(20) "[affine]\nscale=0\nshift=1\n[dropout]\ndropblock=1\ndropblock_size_abs=3\n" HEAD,
        1, 1);
    double sum = 0;
    int squares = 0;
    for (const float *map = p.first; map < p.first + (ptrdiff_t)C * AREA; map += AREA) {
        int zeros = 0, first = -1;
        for (int i = AREA - 1; i >= 0; i--) {
            sum += map[i];
            zeros += map[i] == 0;
            if (map[i] == 0) first = i;
        }
        assert_true(zeros == 0 || (zeros == 9 && map[first + 2 * W + 2] == 0));
        squares += zeros > 0;
    }
    assert_in_range(squares, 3, C - 3);
    assert_near(sum / (C * AREA), 1, tolerance());
}

DEVICE_TEST(cost_after_softmax_doubles_the_gradient_and_averages_the_losses, EVERY_TYPE)
{
    probe alone = trained(NET(3) HEAD, 1, 1),
          both = trained(NET(3) HEAD "[cost]\ntype=sse\n", 1, 1);
    double squares = 0;
    for (int i = 0; i < BATCH * 5; i++) {
        assert_near(both.first[i], 2 * alone.first[i], tolerance());
        squares += alone.first[i] * alone.first[i] / BATCH;
    }
    assert_near(plan_loss(both.plan), (plan_loss(alone.plan) + squares) / 2, tolerance());
}

DEVICE_TEST(smooth_cost_limits_its_pull, EVERY_TYPE)
{
    probe p = trained(
        NET(1) "[conv]\nactivation=linear\n[affine]\nscale=3\n[cost]\ntype=smooth\nscale=0.5\n", 1,
        2);
    double loss = 0;
    for (int i = 0; i < BATCH * AREA; i++) {
        double miss = p.first[i] - (double)(i % AREA == i / AREA);
        assert_near(p.second[i], 0.5 * fmin(fmax(miss, -1), 1), tolerance());
        loss += fabs(miss) < 1 ? miss * miss : 2 * fabs(miss) - 1;
    }
    assert_near(plan_loss(p.plan), loss / BATCH, 1e-4 * loss);
}

/* Classes 0 and 1 are roots; 2 to 39 are children of 0, and 40 and 41 of 3. */
enum { TREE_CLASSES = 42 };

static int parent_of(int c)
{
    return c < 2 ? -1 : c < 40 ? 0 : 3;
}

static double share_among_siblings(const float *logits, int c)
{
    double total = 0;
    for (int i = 0; i < TREE_CLASSES; i++)
        total += parent_of(i) == parent_of(c) ? exp((double)logits[i]) : 0;
    return exp((double)logits[c]) / total;
}

static const char *write_tree(void)
{
    const char *lines = "";
    for (int c = 0; c < TREE_CLASSES; c++)
        lines = test_format("%sn%d %d\n", lines, c, parent_of(c));
    return test_write("classes.tree", lines);
}

static double path_probability(const float *logits, int c)
{
    return c < 0 ? 1 : share_among_siblings(logits, c) * path_probability(logits, parent_of(c));
}

DEVICE_TEST(a_tree_multiplies_along_paths_and_trains_only_the_truths, EVERY_TYPE)
{
    const char *text = test_format(
        NET(3) "[connected]\noutput=42\nactivation=linear\n[softmax]\ntree=%s\n", write_tree());
    probe p = inferred(text, 0, 1);
    for (int c = 0; c < TREE_CLASSES; c++)
        assert_near(p.second[c], path_probability(p.first, c), 1e-5);
    p = open_probe(text, true, 0, 1);
    float *truth = plan_feed(p.plan, plan_get_ports(p.plan)->truth);
    truth[0] = 0;
    truth[7] = 1;
    p = run_probe(p, true);
    for (int c = 0; c < TREE_CLASSES; c++)
        assert_near(p.second[c], c < 40 ? share_among_siblings(p.first, c) - (c == 0 || c == 7) : 0,
                    tolerance());
}

/* One cell with one slot, whose entries are the network's input. */
static const char *region_with_tree(void)
{
    return test_format("[net]\ninputs=47\nbatch=2\n[empty]\n[region]\nclasses=42\nsoftmax=1\n"
                       "class_scale=2\ntree=%s\n",
                       write_tree());
}

DEVICE_TEST(a_region_trains_the_families_on_the_truths_path, EVERY_TYPE)
{
    probe p = open_probe(region_with_tree(), true, 0, 1);
    *(labelled_box *)plan_feed(p.plan, plan_get_ports(p.plan)->truth) =
        (labelled_box){{0.5f, 0.5f, 0.2f, 0.2f}, 7};
    p = run_probe(p, true);
    for (int c = 0; c < TREE_CLASSES; c++) {
        double miss = share_among_siblings(p.first + 5, c) - (c == 0 || c == 7);
        assert_near(p.second[5 + c], c < 40 ? 2 * miss : 0, tolerance());
    }
}

static void keep_scores(void *scores, const candidate *found)
{
    memcpy(scores, found->scores, TREE_CLASSES * sizeof(float));
}

DEVICE_TEST(a_region_scores_the_deepest_class_that_is_likelier_than_not, EVERY_TYPE)
{
    static const struct {
        float objectness, logits[3]; /* of classes 0, 3 and 41 */
        int guess;
    } cases[] = {{1, {4, 8, 2}, 41},
                 {1, {4, 8, 0}, 3},
                 {1, {4, 2, 2}, 0},
                 {1, {-4, 8, 2}, 1},
                 {-2, {4, 8, 2}, -1}};
    net *n = network_load(test_device(), test_write("n.cfg", region_with_tree()), NULL);
    forward *f = forward_open(n, test_type(), 1, test_error());
    assert_ok(f);
    test_defer((void (*)(void *))forward_close, f);
    for (int i = 0; i < COUNT_OF(cases); i++) {
        float *slot = forward_input(f, 0).data, *logits = slot + 5, scores[TREE_CLASSES];
        slot[4] = cases[i].objectness;
        logits[0] = cases[i].logits[0];
        logits[3] = cases[i].logits[1];
        logits[41] = cases[i].logits[2];
        assert_ok(forward_run(f, test_error()));
        forward_find(f, 0, (decode_request){0.25f, 0, 0, 1, 1}, keep_scores, scores);
        for (int c = 0; c < TREE_CLASSES; c++)
            assert_near(scores[c], c == cases[i].guess ? path_probability(logits, c) : 0, 1e-5);
    }
}

/* Its cells are too long for any card's shared memory. */
DEVICE_TEST(a_head_of_10000_classes_trains_and_runs, EVERY_TYPE)
{
    enum { CHANNELS = 6 * 10005, CELLS = 2 };
    const char *text = "[net]\nwidth=2\nheight=1\nchannels=60030\nbatch=2\n[empty]\n"
                       "[yolo]\nclasses=10000\nnum=6\n";
    probe p = inferred(text, 0, 1);
    for (int i = 0; i < BATCH * CHANNELS * CELLS; i++)
        if (i / CELLS % 10005 >= 4)
            assert_near(p.second[i], 1 / (1 + exp(-(double)p.first[i])), 1e-5);
    const float *outputs = p.second;
    p = open_probe(text, true, 0, 1);
    *(labelled_box *)plan_feed(p.plan, plan_get_ports(p.plan)->truth) =
        (labelled_box){{0.75f, 0.5f, 0.25f, 0.5f}, 9999};
    p = run_probe(p, true);
    for (int c = 0; c < 10000; c++) {
        int i = (5 + c) * CELLS + 1;
        assert_near(p.second[i], outputs[i] - (double)(c == 9999), tolerance());
    }
}

#define GRID                                                                                       \
    NET(3)                                                                                         \
    "[connected]\noutput=52\nactivation=logistic\n[detection]\nside=2\nnum=2\nclasses=3\n"

DEVICE_TEST(detection_trains_one_box_of_the_first_truth_in_a_cell, EVERY_TYPE)
{
    enum { CELL = 2, CONFIDENCES = 12, BOXES = 20 };
    probe p = open_probe(GRID "sqrt=1\nforced=1\nnoobject_scale=0.5\ncoord_scale=5\n", true, 0, 1);
    labelled_box *truths = plan_feed(p.plan, plan_get_ports(p.plan)->truth);
    truths[0] = (labelled_box){{0.2f, 0.8f, 0.25f, 0.16f}, 1};
    truths[1] = (labelled_box){{0.3f, 0.7f, 0.5f, 0.5f}, 0};
    p = run_probe(p, true);

    double expected[52] = {0};
    for (int i = CONFIDENCES; i < BOXES; i++) expected[i] = 0.5 * p.first[i];
    for (int c = 0; c < 3; c++) expected[CELL * 3 + c] = p.first[CELL * 3 + c] - (double)(c == 1);
    expected[CONFIDENCES + CELL * 2 + 1] = p.first[CONFIDENCES + CELL * 2 + 1] - 1;
    static const double targets[] = {0.4, 0.6, 0.5, 0.4};
    for (int i = 0, first = BOXES + 4 * (CELL * 2 + 1); i < 4; i++)
        expected[first + i] = 5 * (p.first[first + i] - targets[i]);
    for (int i = 0; i < 52; i++) assert_near(p.second[i], expected[i], tolerance());
}

DEVICE_TEST(detection_may_normalise_classes_and_train_any_box_on_plain_sizes, EVERY_TYPE)
{
    enum { BOXES = 20, STEPS = 16 };
    probe p = open_probe(GRID "softmax=1\nrandom=1\n", true, 0, 1);
    *(labelled_box *)plan_feed(p.plan, plan_get_ports(p.plan)->truth) =
        (labelled_box){{0.2f, 0.2f, 0.25f, 0.16f}, 1};
    int second_boxes = 0;
    for (int step = 1; step <= STEPS; step++) {
        network_step(p.plan, step, 0);
        const float *in = network_tap(p.plan, 0, BATCH).values,
                    *gradient = network_tap(p.plan, 1, BATCH).values;
        double total = exp((double)in[0]) + exp((double)in[1]) + exp((double)in[2]);
        for (int c = 0; c < 3; c++)
            assert_near(gradient[c], exp((double)in[c]) / total - (c == 1), tolerance());
        int chosen = gradient[BOXES + 2] == 0, width = BOXES + 4 * chosen + 2;
        assert_near(gradient[width], in[width] - 0.25, tolerance());
        second_boxes += chosen;
    }
    assert_in_range(second_boxes, 3, STEPS - 3);
}
