/* The keys that hold a layer's update back, and the moving average of the weights. */
#include "support/network.h"

#include <string.h>

/* The first layer has 8 biases and 8 x 3 weights, the second 8 and 8 x 8, the third 4 and 4 x 8. */
enum { FIRST = 32, SECOND = FIRST + 72, THIRD = SECOND + 36 };

typedef struct {
    net *net;
    plan *plan;
    int step;
} run;

static run start(const char *net_keys, const char *second_keys, const char *head_keys)
{
    const char *text =
        test_format("[net]\nwidth=3\nheight=3\nchannels=3\nbatch=4\n%s\n"
                    "[conv]\nfilters=8\nactivation=mish\n[conv]\nfilters=8\nactivation=mish\n%s\n"
                    "[conv]\nfilters=4\nactivation=linear\n[avgpool]\n[softmax]\n%s\n",
                    net_keys, second_keys, head_keys);
    net *n = network_load(test_device(), test_write("n.cfg", text), NULL);
    plan_request request = network_request(n, test_type(), true);
    run r = {n, .plan = network_plan(n, &request)};
    network_feed_randomly(r.plan, &request);
    return r;
}

static floats advance(run *r, int steps, float rate)
{
    while (steps--) network_step(r->plan, ++r->step, rate);
    return network_weights(r->net);
}

static double moved(floats a, floats b, size_t first, size_t end)
{
    return floats_largest_difference((floats){a.values + first, end - first},
                                     (floats){b.values + first, end - first});
}

DEVICE_TEST(onlyforward_stops_the_gradient_but_not_the_way_round, EVERY_DEVICE)
{
    run cut = start("decay=0", "onlyforward=1", "");
    floats before = advance(&cut, 0, 0), after = advance(&cut, 2, 0.1f);
    assert_true(moved(before, after, 0, SECOND) == 0 && moved(before, after, SECOND, THIRD) > 0);

    run round = start("decay=0", "onlyforward=1\n[shortcut]\nfrom=-2", "");
    after = advance(&round, 2, 0.1f);
    assert_true(moved(before, after, 0, FIRST) > 0 && moved(before, after, FIRST, SECOND) == 0);

    run head = start("decay=0", "", "onlyforward=1");
    assert_true(moved(before, advance(&head, 2, 0.1f), 0, THIRD) == 0);
}

DEVICE_TEST(train_only_bn_moves_the_rolling_statistics_alone, EVERY_DEVICE)
{
    enum { MEANS = FIRST + 16, KERNEL = MEANS + 16, END = KERNEL + 64 };
    run r = start("decay=.1", "batch_normalize=1\ntrain_only_bn=1", "");
    floats before = advance(&r, 0, 0), after = advance(&r, 2, 0.1f);
    assert_true(moved(before, after, 0, MEANS) == 0 && moved(before, after, KERNEL, END) == 0);
    assert_true(moved(before, after, MEANS, KERNEL) > 0);
    assert_true(moved(before, after, END, after.count) > 0);
}

/* At a rate of 0 nothing changes, so three steps have the same gradient. */
DEVICE_TEST(a_held_layer_gets_all_its_gradients_at_once, EVERY_DEVICE)
{
    run plain = start("decay=0", "", "");
    floats before = advance(&plain, 0, 0), expected = advance(&plain, 1, 0.3f);
    static const char *const keys[] = {"dont_update=2", "burnin_update=1"};
    for (int i = 0; i < COUNT_OF(keys); i++) {
        run held = start("decay=0\nburn_in=3", keys[i], "");
        advance(&held, 2, 0);
        assert_near(moved(expected, advance(&held, 1, 0.1f), FIRST, SECOND), 0, 1e-6);

        held = start("decay=.1\nburn_in=3", keys[i], "");
        floats after = advance(&held, 2, 0.1f);
        assert_true(moved(before, after, FIRST, SECOND) == 0 && moved(before, after, 0, FIRST) > 0);
    }
}

/* The average starts at step 1010 and is adopted at 1020. */
DEVICE_TEST(the_average_replaces_the_weights_once, EVERY_DEVICE)
{
    static const char *const optimisers[] = {"adam=0", "adam=1"};
    for (int o = 0; o < COUNT_OF(optimisers); o++) {
        run plain = start(optimisers[o], "", "");
        run r = start(test_format("%s\nmax_batches=2020\nema_alpha=.8", optimisers[o]), "", "");
        plain.step = r.step = 1005;
        float average[THIRD];
        memcpy(average, advance(&plain, 5, 0.01f).values, sizeof average);
        floats live = {0};
        while (plain.step < 1019) {
            live = advance(&plain, 1, 0.01f);
            for (int i = 0; i < THIRD; i++) average[i] = 0.8f * average[i] + 0.2f * live.values[i];
        }
        floats expected = {average, THIRD};
        assert_true(moved(live, advance(&r, 14, 0.01f), 0, THIRD) == 0);
        assert_true(moved(live, expected, 0, THIRD) > 1e-3);
        assert_near(moved(expected, advance(&r, 1, 0.01f), 0, THIRD), 0, 1e-6);
        assert_true(moved(expected, advance(&r, 1, 0.01f), 0, THIRD) > 1e-4);
    }
}
