/* The largest tensors that are accepted work. test_check.c has the input that is past a limit. */
#include "support/input_rows.h"
#include "support/network.h"
#include "support/storage.h"

#include <string.h>

#define CONV(keys) "[conv]\nfilters=64\npad=1\nbatch_normalize=1\nactivation=mish\n" keys "\n"

/* An image has 2^23 values in the maps of full size. */
/* clang-format off */
static const char wide_layers[] =
    CONV("size=3") CONV("size=3\nstride=2") "[upsample]\n[shortcut]\nfrom=0\n"
    CONV("size=1") "[maxpool]\nsize=2\nstride=2\n"
    "[route]\nlayers=3\n" CONV("size=3\nstride=2\ngroups=64")
    "[route]\nlayers=3\n[softpool]\nsize=3\nstride=2\n"
    "[route]\nlayers=5,7,9\n[avgpool]\n[connected]\noutput=3\nactivation=linear\n[softmax]\n";
/* clang-format on */

enum { KINDS = 3, POOLED_LAYER = 11 };

typedef struct {
    floats last_outputs, weights_before, weights_after;
} outcome;

/* The batch repeats three images, so an index that wraps round at a power of 2 meets another. */
static plan *open_on_repeats(net *n, bool training)
{
    plan_request request = network_request(n, test_type(), training);
    request.taps = (int[]){POOLED_LAYER};
    request.tap_count = 1;
    plan *p = plan_open(n, &request, test_error());
    if (!p && test_error()->out_of_memory) test_skip("the device has too little memory");
    assert_ok(p);
    network_feed_randomly(p, &request);
    size_t count = (size_t)plan_get_ports(p)->input.w;
    float *pixels = plan_feed(p, plan_get_ports(p)->input);
    for (size_t i = count; i < count * request.batch; i++)
        pixels[i] = i < KINDS * count ? pixels[i - count] * 0.5f : pixels[i - KINDS * count];
    return p;
}

static net *open_wide_net(int batch)
{
    const char *text =
        test_format("[net]\nwidth=512\nheight=256\nchannels=3\nbatch=%d\n%s", batch, wide_layers);
    return network_load(test_device(), test_write("n.cfg", text), NULL);
}

static outcome run_and_train(int batch)
{
    net *n = open_wide_net(batch);
    outcome o = {.weights_before = network_weights(n)};
    plan *p = open_on_repeats(n, true);
    network_step(p, 1, 1);
    o.weights_after = network_weights(n);
    plan_close(p);
    p = open_on_repeats(n, false);
    network_run(p);
    floats all = network_tap(p, 0, batch);
    size_t count = all.count / batch * KINDS;
    o.last_outputs = (floats){all.values + all.count - count, count};
    plan_close(p);
    return o;
}

DEVICE_TEST(tensors_past_2_to_the_31_give_what_small_ones_do, GPU_TRAINING_TYPES)
{
    test_skip_unless_thorough();
    outcome small = run_and_train(KINDS), large = run_and_train(KINDS * 88);
    double tolerance = 1e-3 + 4 * storage_rounding(test_type());
    assert_near(floats_largest_difference(large.last_outputs, small.last_outputs), 0,
                tolerance * floats_largest(small.last_outputs));
    assert_near(floats_distance(large.weights_after, small.weights_after), 0,
                tolerance * floats_distance(small.weights_before, small.weights_after));
}

static size_t plenty(device *d)
{
    (void)d;
    return (size_t)1 << 40;
}

DEVICE_TEST(the_cpu_refuses_them_however_much_memory_it_has, CPU_ONLY)
{
    net *n = open_wide_net(KINDS * 88);
    n->device->free_bytes = plenty;
    plan_request request = network_request(n, DTYPE_F32, true);
    assert_null(plan_open(n, &request, test_error()));
    assert_contains(test_error()->message, "past the CPU's limit");
}

/* One map of this batch takes 137 GB in bf16, and twice that at its largest random size. */
DEVICE_TEST(a_batch_too_large_for_the_gpu_is_found_before_the_first_step, GPU_ONLY)
{
    input_write_clean_case();
    test_write("n.cfg", "[net]\nwidth=1024\nheight=1024\nchannels=3\nbatch=128\nmax_batches=9\n"
                        "[conv]\nfilters=512\nbatch_normalize=1\n[conv]\nfilters=7\nstride=32\n"
                        "[yolo]\nclasses=2\nrandom=1\n");
    program_result r = test_darknet(
        (program_setting){.folder = test_folder()},
        (const char *const[]){"train", "n.cfg", "--data", "o.data", "--device", "gpu", NULL});
    assert_int_equal(r.status, 1);
    assert_contains(r.err, " MiB, but ");
    assert_contains(r.err, "fix: use subdivisions=");
    assert_null(strstr(r.out, "step"));
}
