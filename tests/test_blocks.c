/* Names, repeated blocks and the layers that recurrent networks are made of. Each is compared with
 * the same network written without it. */
#include "support/network.h"
#include "support/storage.h"

#include <math.h>

#define NET(keys) "[net]\nwidth=6\nheight=5\nchannels=8\nbatch=4\ndecay=0.01\n" keys "\n"
#define CONV(keys) "[conv]\nfilters=8\nsize=3\npad=1\n" keys "\n"
#define MISH(keys) CONV("activation=mish\n" keys)
#define HEAD "[connected]\noutput=5\nactivation=linear\n[softmax]\n"

static net *load_text(const char *text)
{
    return network_load(test_device(), test_write("n.cfg", text), NULL);
}

/* Parameters are drawn by layer index, so networks that are to be compared exchange a file. */
static net *load_like(const char *text, const net *model)
{
    assert_ok(net_save(model, test_path("n.weights"), test_error()));
    return network_load(test_device(), test_write("n.cfg", text), test_path("n.weights"));
}

static floats output_of(net *n, int layer)
{
    plan_request request = network_request(n, test_type(), false);
    request.taps = &layer;
    request.tap_count = 1;
    plan *p = network_plan(n, &request);
    network_feed_randomly(p, &request);
    network_run(p);
    return network_tap(p, 0, request.batch);
}

static floats trained(net *n, int steps, float rate)
{
    plan_request request = network_request(n, test_type(), true);
    plan *p = network_plan(n, &request);
    network_feed_randomly(p, &request);
    for (int step = 1; step <= steps; step++) network_step(p, step, rate);
    return network_weights(n);
}

static void assert_same_network(const char *text, const char *written_out)
{
    net *a = load_like(text, load_text(text)), *b = load_like(written_out, a);
    floats start = network_weights(a), after = trained(a, 2, 0.01f);
    assert_true(floats_distance(start, after) > 0);
    assert_near(floats_largest_difference(after, trained(b, 2, 0.01f)), 0, 0);
    assert_near(floats_largest_difference(output_of(a, a->layer_count - 1),
                                          output_of(b, b->layer_count - 1)),
                0, 0);
}

DEVICE_TEST(names_are_the_same_as_numbers, EVERY_DEVICE)
{
    assert_same_network(NET("") MISH("name=stem")
                            MISH("") "[route]\nlayers=stem, -1\n[shortcut]\nfrom=stem\n" HEAD,
                        NET("") MISH("") MISH("") "[route]\nlayers=0,1\n[shortcut]\nfrom=0\n" HEAD);
}

DEVICE_TEST(a_block_is_its_layers_again_with_shared_weights, EVERY_TYPE)
{
    assert_same_network(NET("") "[repeat]\ntimes=3\n" MISH("batch_normalize=1") "[end]\n" HEAD,
                        NET("") MISH("batch_normalize=1") MISH("batch_normalize=1\nshare_index=0")
                            MISH("batch_normalize=1\nshare_index=0") HEAD);
}

DEVICE_TEST(carried_state_comes_from_the_run_before, EVERY_TYPE)
{
    assert_same_network(
        NET("") MISH("name=start") "[repeat]\ntimes=2\n[carry]\nfrom=start\nnext=state\n" MISH(
            "name=state") "[activation]\nactivation=tanh\n[end]\noutputs=all\n" HEAD,
        NET("") MISH("") MISH("") "[activation]\nactivation=tanh\n[route]\nlayers=1\n" MISH(
            "share_index=1") "[activation]\nactivation=tanh\n[route]\nlayers=2,5\n" HEAD);
}

DEVICE_TEST(state_without_gradient_shields_what_came_before, EVERY_DEVICE)
{
    net *n = load_text(NET("") MISH(
        "") "[repeat]\ntimes=2\n[carry]\nfrom=0\nnext=3\ngradient=0\n" MISH("") "[end]\n" HEAD);
    floats before = network_weights(n), after = trained(n, 1, 0.1f);
    enum { BIASES = 8, LAYER = BIASES + 8 * 8 * 9 };
    for (int i = 0; i < BIASES; i++) {
        assert_true(after.values[i] == before.values[i]);
        assert_true(after.values[LAYER + i] != before.values[LAYER + i]);
    }
}

DEVICE_TEST(fp32_state_keeps_what_16_bits_would_lose, EVERY_TYPE)
{
    net *n = load_text(NET(
        "") "[affine]\nname=large\nscale=0\nshift=4096\n[affine]\nname=small\nscale=0\nshift=0.25\n"
            "[repeat]\ntimes=5\n[carry]\nfrom=large\nnext=sum\nfp32=1\n[shortcut]\nname=sum\nfrom="
            "small\n[end]\n"
            "[upsample]\nmode=bilinear\n");
    floats sums = output_of(n, n->layer_count - 1);
    for (size_t i = 0; i < sums.count; i++) assert_near(sums.values[i], 4097.25, 1e-3);
}

DEVICE_TEST(a_blend_moves_from_one_layer_to_the_other, EVERY_DEVICE)
{
    net *n = load_text(NET("") MISH("") MISH("") CONV("activation=logistic") "[blend]\nfrom=0,1\n");
    floats a = output_of(n, 0), b = output_of(n, 1), gate = output_of(n, 2),
           mixed = output_of(n, 3);
    for (size_t i = 0; i < mixed.count; i++)
        assert_near(mixed.values[i], a.values[i] + gate.values[i] * (b.values[i] - a.values[i]),
                    1e-5);
}

DEVICE_TEST(instance_norm_standardises_each_channel_of_each_image, EVERY_TYPE)
{
    enum { AREA = 6 * 5 };
    floats out = output_of(load_text(NET("") CONV("instance_normalize=1\nactivation=linear")), 0);
    double tolerance = 2e-3 + 8 * storage_rounding(test_type()); /* epsilon shrinks the variance */
    for (const float *map = out.values; map < out.values + out.count; map += AREA) {
        double sum = 0, squares = 0;
        for (int i = 0; i < AREA; i++) {
            sum += map[i];
            squares += map[i] * map[i];
        }
        assert_near(sum / AREA, 0, tolerance);
        assert_near(squares / AREA, 1, tolerance);
    }
}

DEVICE_TEST(clipping_keeps_the_direction_and_limits_the_length, EVERY_DEVICE)
{
    net *unlimited = load_text("[net]\ndecay=0\n#" NET("") MISH("") HEAD);
    floats start = network_weights(unlimited);
    net *limited =
        load_like("[net]\ndecay=0\nclip_gradient=0.01\n#" NET("") MISH("") HEAD, unlimited);
    floats far = trained(unlimited, 1, 1), near = trained(limited, 1, 1);
    assert_near(floats_distance(start, near), 0.01, 1e-5);
    assert_near(floats_distance(near, far), floats_distance(start, far) - 0.01, 1e-5);
}

/* Adam's first step is the rate times the gradient's sign, whatever the gradient's size. */
DEVICE_TEST(adamw_decays_kernels_apart_from_the_gradient, EVERY_DEVICE)
{
    net *n = load_text(NET("adamw=1\neps=1e-20") HEAD);
    floats start = network_weights(n), after = trained(n, 1, 0.5f);
    enum { BIASES = 5 };
    for (size_t i = 0; i < start.count; i++) {
        double decayed = start.values[i] * (i < BIASES ? 1 : 1 - 0.5 * 0.01);
        assert_near(fabs(after.values[i] - decayed), 0.5, 1e-4);
    }
}

DEVICE_TEST(stopbackward_holds_earlier_layers_for_its_steps, EVERY_DEVICE)
{
    const char *text = NET("") MISH("stopbackward=2") HEAD;
    float first_bias = network_weights(load_text(text)).values[0];
    assert_true(trained(load_text(text), 2, 0.1f).values[0] == first_bias);
    assert_true(trained(load_text(text), 3, 0.1f).values[0] != first_bias);
}

DEVICE_TEST(a_trained_layer_cannot_share_frozen_weights, CPU_ONLY)
{
    static const char *const freezers[] = {"stopbackward=1", "train_only_bn=1"};
    for (int i = 0; i < COUNT_OF(freezers); i++) {
        net *n = load_text(
            test_format(NET("") MISH("") MISH("%s") MISH("share_index=0") HEAD, freezers[i]));
        output_of(n, 2);
        plan_request request = network_request(n, DTYPE_F32, true);
        assert_null(plan_open(n, &request, test_error()));
        assert_contains(test_error()->message, "n.cfg:25: [conv] is trained");
    }
}

DEVICE_TEST(freezing_every_layer_is_refused, CPU_ONLY)
{
    net *n = load_text(NET("") MISH("stopbackward=1") "[avgpool]\n[softmax]\n");
    plan_request request = network_request(n, DTYPE_F32, true);
    assert_null(plan_open(n, &request, test_error()));
    assert_contains(test_error()->message, "no layer with weights to train");
}

TEST(faults_in_names_and_blocks_are_explained)
{
    static const char *const faults[][2] = {
        {MISH("name=stem") "[route]\nlayers=stme\n", "write stem"},
        {MISH("name=a") MISH("name=a"), "is taken"},
        {MISH("name=7"), "start with a letter"},
        {"[route]\nlayers=late\n" MISH("name=late"), "first layer"},
        {"[repeat]\ntimes=2\n" MISH(""), "has no [end]"},
        {MISH("") "[end]\n", "closes no block"},
        {"[repeat]\ntimes=2\n[repeat]\ntimes=2\n[end]\n[end]\n", "inside the block"},
        {"[carry]\nfrom=image\nnext=image\n", "in no block"},
        {"[repeat]\ntimes=2\n[conv]\nfilters=3\n[end]\n", "another shape"},
        {MISH("") "[conv]\nfilters=4\nshare_index=0\n", "other weights"},
        {MISH("") "[route]\nlayers=0\nfirst=6\ncount=3\n", "8 channels"},
    };
    for (int i = 0; i < COUNT_OF(faults); i++) {
        assert_null(net_open(test_write("n.cfg", test_format("%s%s", NET(""), faults[i][0])),
                             test_error()));
        assert_contains(test_error()->message, "n.cfg:");
        assert_contains(test_error()->message, faults[i][1]);
        assert_contains(test_error()->message, "\n  fix: ");
    }
}
