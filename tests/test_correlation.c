/* The [correlation] layer: what follows from its definition, checked without its oracle. */
#include "support/section.h"
#include "support/storage.h"

#include "base/random.h"

#define VOLUME "[correlation]\nlayers=0,1\n"
#define LOOKUP VOLUME "mode=lookup\n"
#define GUIDED LOOKUP "coords=2\n"

/* Multiples of 1/64, which every type holds exactly up to 4. */
static planar seeded_noise(int seed, int n, int c, int h, int w, float limit)
{
    planar p = planar_zeros(n, c, h, w);
    random_stream random = random_start(seed, 0);
    for (size_t i = 0; i < planar_floats(p).count; i++)
        p.values[i] = roundf(64 * random_between(&random, -limit, limit)) / 64;
    return p;
}

#define NOISE(...) seeded_noise(__COUNTER__, __VA_ARGS__)

static planar forward(const char *text, planar first, planar second, planar coords)
{
    return section_run(text, (planar[]){first, second, coords}, (planar){0}).output;
}

static double dot(planar a, planar b)
{
    assert_int_equal(planar_floats(a).count, planar_floats(b).count);
    double sum = 0;
    for (size_t i = 0; i < planar_floats(a).count; i++) sum += (double)a.values[i] * b.values[i];
    return sum;
}

/* For a value of about 1, that has been rounded a few times. */
static double rounding(void)
{
    return fmax(4 * storage_rounding(test_type()), 2e-6);
}

static void assert_values(planar p, const float *expected)
{
    for (size_t i = 0; i < planar_floats(p).count; i++)
        assert_near(p.values[i], expected[i], rounding() * fabsf(expected[i]));
}

static planar one_to_nine(void)
{
    planar p = planar_zeros(1, 1, 3, 3);
    for (int i = 0; i < 9; i++) p.values[i] = (float)i + 1;
    return p;
}

DEVICE_TEST(a_volume_has_its_worked_values, EVERY_TYPE)
{
    planar twos = {1, 1, 3, 3, (float[]){2, 2, 2, 2, 2, 2, 2, 2, 2}};
    planar y = forward(VOLUME "max_displacement=1", twos, one_to_nine(), (planar){0});
    static const float top_left[] = {0, 0, 0, 0, 2, 4, 0, 8, 10};
    for (int c = 0; c < 9; c++) {
        assert_near(*planar_at(y, 0, c, 1, 1), 2 * (c + 1), 0);
        assert_near(*planar_at(y, 0, c, 0, 0), top_left[c], 0);
    }
}

DEVICE_TEST(a_lookup_has_its_worked_values, EVERY_TYPE)
{
    planar inputs[] = {
        {1, 1, 1, 1, (float[]){2}}, one_to_nine(), {1, 2, 1, 1, (float[]){1.25f, 0.5f}}};
    planar ones = {1, 9, 1, 1, (float[]){1, 1, 1, 1, 1, 1, 1, 1, 1}};
    section_result r = section_run(GUIDED "radius=1\ncoords_mode=absolute", inputs, ones);
    assert_values(r.output,
                  (float[]){1.25f, 5.5f, 11.5f, 2.25f, 7.5f, 13.5f, 2.25f, 6.75f, 11.25f});
    assert_values(r.gradients[0], (float[]){30.875f});
    assert_values(r.gradients[1], (float[]){1.5f, 2, 2, 1.5f, 2, 2, 0.75f, 1, 1});
    assert_values(r.gradients[2], (float[]){-17, 44.5f});

    r = section_run(GUIDED "radius=1\ncoords_gradient=0", inputs, ones);
    assert_null(r.gradients[2].values);
}

/* With dy = y, so that no sum cancels. `degree` is that of y in each map. */
static void check_linearity(const char *text, const planar inputs[SECTION_INPUTS], int degree)
{
    planar y = section_run(text, inputs, (planar){0}).output;
    section_result r = section_run(text, inputs, y);
    double expected = degree * dot(y, y);
    assert_true(expected > 0);
    for (int i = 0; i < 2 && inputs[i].values; i++)
        assert_near(dot(inputs[i], r.gradients[i]), expected, rounding() * expected);
}

DEVICE_TEST(is_linear_in_each_map_at_full_size, EVERY_TYPE)
{
    int c = test_device()->is_gpu && !test_get_options()->quick ? 256 : 8;
    planar raft[] = {NOISE(1, c, 55, 128, 1), NOISE(1, c, 55, 128, 1), NOISE(1, 2, 55, 128, 3)};
    check_linearity(GUIDED "levels=4", raft, 1);
    raft[2] = NOISE(1, 2, 55, 128, 50);
    check_linearity(GUIDED "levels=2", raft, 1);
    planar flownet[] = {NOISE(1, c, 48, 64, 1), NOISE(1, c, 48, 64, 1), {0}};
    check_linearity(VOLUME "max_displacement=20\nstride2=2", flownet, 1);
}

DEVICE_TEST(is_linear_with_patches_strides_and_deep_pyramids, EVERY_TYPE)
{
    planar same[] = {NOISE(2, 5, 9, 13, 1), NOISE(2, 5, 9, 13, 1), {0}};
    check_linearity(VOLUME "kernel_size=3\nstride1=2\nstride2=3\nnormalize=none", same, 1);
    planar deep[] = {NOISE(1, 3, 5, 6, 1), NOISE(1, 3, 35, 45, 1), NOISE(1, 4, 5, 6, 30)};
    check_linearity(GUIDED "levels=6\nradius=1", deep, 1);
}

DEVICE_TEST(takes_one_layer_as_both_maps, EVERY_TYPE)
{
    planar inputs[SECTION_INPUTS] = {NOISE(2, 33, 9, 11, 1)};
    check_linearity("[correlation]\nlayers=0,0", inputs, 2);
    check_linearity("[correlation]\nlayers=0,0\nmode=lookup\nlevels=3", inputs, 2);
}

/* The output is linear in each single input, up to the next whole position. So a step to the right
 * of 1/64 has no error of its own, even from a kink. */
DEVICE_TEST(gradients_match_finite_differences, EVERY_DEVICE)
{
    const char *text = GUIDED "levels=5\nradius=1";
    planar inputs[] = {NOISE(1, 3, 2, 3, 1), NOISE(1, 3, 17, 19, 1), NOISE(1, 4, 2, 3, 4)};
    inputs[2].values[0] = inputs[2].values[7] = 0;
    planar dy = NOISE(1, 2 * 5 * 9, 2, 3, 1);
    section_result r = section_run(text, inputs, dy);
    for (int input = 0; input < SECTION_INPUTS; input++) {
        for (size_t i = 0; i < 18; i++) {
            inputs[input].values[i] += 1.0f / 64;
            planar moved = section_run(text, inputs, (planar){0}).output;
            inputs[input].values[i] -= 1.0f / 64;
            assert_near(r.gradients[input].values[i], 64 * (dot(moved, dy) - dot(r.output, dy)),
                        2e-4);
        }
    }
}

DEVICE_TEST(a_lookup_without_flow_is_the_transposed_volume, EVERY_TYPE)
{
    enum { SIDE = 7, H = 11, W = 19 };
    planar first = NOISE(1, 48, H, W, 1), second = NOISE(1, 48, H, W, 1);
    planar volume = forward(VOLUME "max_displacement=3", first, second, (planar){0});
    planar still =
        forward(GUIDED "radius=3\nnormalize=mean", first, second, planar_zeros(1, 2, H, W));
    planar unguided = forward(LOOKUP "radius=3\nnormalize=mean\ncoords_mode=absolute", first,
                              second, (planar){0});
    assert_true(floats_largest_difference(planar_floats(still), planar_floats(unguided)) == 0);
    for (int c = 0; c < SIDE * SIDE; c++)
        assert_values((planar){1, 1, H, W, planar_at(still, 0, c, 0, 0)},
                      planar_at(volume, 0, c % SIDE * SIDE + c / SIDE, 0, 0));
}

/* Of the all-pairs volume of one query, after `level` poolings. */
static double pooled_score(const planar maps[2], int query, int level, int x, int y)
{
    if (x < 0 || y < 0 || x >= maps[1].w >> level || y >= maps[1].h >> level) return 0;
    double sum = 0;
    for (int row = y << level; row < (y + 1) << level; row++)
        for (int column = x << level; column < (x + 1) << level; column++)
            for (int c = 0; c < maps[0].c; c++)
                sum += *planar_at(maps[0], 0, c, 0, query) * *planar_at(maps[1], 0, c, row, column);
    return sum / (1 << 2 * level) / sqrt(maps[0].c);
}

static double sampled_score(const planar maps[2], int query, int level, double x, double y)
{
    double sum = 0;
    for (int row = (int)floor(y); row <= y + 1; row++)
        for (int column = (int)floor(x); column <= x + 1; column++)
            sum += (1 - fabs(x - column)) * (1 - fabs(y - row)) *
                   pooled_score(maps, query, level, column, row);
    return sum;
}

/* With two sets, odd sizes, and more levels than one op takes. */
DEVICE_TEST(a_lookup_samples_the_pooled_all_pairs_volume, EVERY_TYPE)
{
    enum { QUERIES = 10, LEVELS = 6 };
    planar maps[] = {NOISE(1, 3, 1, QUERIES, 1), NOISE(1, 3, 37, 45, 1)};
    planar coords = NOISE(1, 4, 1, QUERIES, 30);
    for (size_t i = 0; i < planar_floats(coords).count; i++) coords.values[i] += 20;
    planar y = forward(GUIDED "levels=6\nradius=1\ncoords_mode=absolute", maps[0], maps[1], coords);
    assert_int_equal(y.c, 2 * LEVELS * 9);
    for (int query = 0; query < QUERIES; query++) {
        for (int c = 0; c < y.c; c++) {
            int set = c / 9 / LEVELS, level = c / 9 % LEVELS, across = c % 9 / 3, down = c % 3;
            double u = *planar_at(coords, 0, 2 * set, 0, query);
            double v = *planar_at(coords, 0, 2 * set + 1, 0, query);
            assert_near(*planar_at(y, 0, c, 0, query),
                        sampled_score(maps, query, level, ldexp(u, -level) + across - 1,
                                      ldexp(v, -level) + down - 1),
                        rounding());
        }
    }
}

DEVICE_TEST(sets_are_separate_lookups_side_by_side, EVERY_TYPE)
{
    enum { SETS = 3, H = 10, W = 13 };
    planar first = NOISE(1, 33, H, W, 1), second = NOISE(1, 33, H, W, 1);
    planar coords = NOISE(1, 2 * SETS, H, W, 5);
    planar all = forward(GUIDED "levels=2\nradius=2", first, second, coords);
    for (int set = 0; set < SETS; set++) {
        planar own = {1, 2, H, W, planar_at(coords, 0, 2 * set, 0, 0)};
        planar one = forward(GUIDED "levels=2\nradius=2", first, second, own);
        assert_values(one, planar_at(all, 0, set * one.c, 0, 0));
    }
}

static int peak_channel(planar p, int y, int x)
{
    int best = 0;
    for (int c = 1; c < p.c; c++)
        if (*planar_at(p, 0, c, y, x) > *planar_at(p, 0, best, y, x)) best = c;
    return best;
}

DEVICE_TEST(the_peak_is_at_the_shift, EVERY_TYPE)
{
    enum { C = 64, H = 12, W = 14, ACROSS = 3, DOWN = -1 };
    planar first = NOISE(1, C, H, W, 1), second = planar_zeros(1, C, H, W);
    for (int i = 0; i < C * H * W; i++) first.values[i] = copysignf(0.125f, first.values[i]);
    for (int c = 0; c < C; c++)
        for (int y = -DOWN; y < H; y++)
            memcpy(planar_at(second, 0, c, y + DOWN, ACROSS), planar_at(first, 0, c, y, 0),
                   (W - ACROSS) * sizeof(float));
    planar volume = forward(VOLUME, first, second, (planar){0});
    planar lookup = forward(LOOKUP, first, second, (planar){0});
    for (int y = -DOWN; y < H; y++) {
        for (int x = 0; x < W - ACROSS; x++) {
            assert_int_equal(peak_channel(volume, y, x), (4 + DOWN) * 9 + 4 + ACROSS);
            assert_int_equal(peak_channel(lookup, y, x), (4 + ACROSS) * 9 + 4 + DOWN);
        }
    }
}

DEVICE_TEST(a_position_that_is_nowhere_gives_zeros, EVERY_TYPE)
{
    planar coords = {1, 2, 1, 6,
                     (float[]){1e30f, -1e30f, INFINITY, NAN, 0, 0, 0, 0, 0, 0, -INFINITY, 3e9f}};
    planar inputs[] = {NOISE(1, 3, 1, 6, 1), NOISE(1, 3, 8, 8, 1), coords};
    section_result r = section_run(GUIDED "levels=3\nradius=1", inputs, NOISE(1, 27, 1, 6, 1));
    assert_true(floats_largest(planar_floats(r.output)) == 0);
    for (int i = 0; i < SECTION_INPUTS; i++)
        assert_true(floats_largest(planar_floats(r.gradients[i])) == 0);
}

/* One query that looks far away makes a GPU treat its whole tile as scattered. */
DEVICE_TEST(a_stray_query_does_not_change_its_neighbours, EVERY_TYPE)
{
    enum { H = 8, W = 24 };
    planar inputs[] = {NOISE(1, 48, H, W, 1), NOISE(1, 48, 70, 90, 1), NOISE(1, 2, H, W, 2)};
    planar dy = NOISE(1, 81, H, W, 0.25f);
    section_result before = section_run(GUIDED, inputs, dy);
    *planar_at(inputs[2], 0, 0, H - 1, 0) = 80;
    *planar_at(inputs[2], 0, 1, H - 1, 0) = 55;
    section_result after = section_run(GUIDED, inputs, dy);
    const planar pairs[][2] = {{before.output, after.output},
                               {before.gradients[0], after.gradients[0]},
                               {before.gradients[2], after.gradients[2]}};
    for (int k = 0; k < COUNT_OF(pairs); k++)
        for (size_t i = 0; i < planar_floats(pairs[k][0]).count; i++)
            if (i % ((size_t)H * W) != (size_t)(H - 1) * W)
                assert_near(pairs[k][1].values[i], pairs[k][0].values[i], 2 * rounding());
}

/* Layers 0 and 1 are 16 x 12 x 4, 2 has 3 channels, 3 is 8 x 6 x 4, and the section is on line 20.
 */
#define NETWORK                                                                                    \
    "[net]\nbatch=2\nwidth=16\nheight=12\nchannels=3\n"                                            \
    "[conv]\nsize=1\nfilters=4\n[conv]\nsize=1\nfilters=4\n[conv]\nsize=1\nfilters=3\n"            \
    "[conv]\nsize=1\nfilters=4\nstride=2\n\n"
#define CLASSIFIER "[avgpool]\n[softmax]\n"

static int count_ops(const plan *p, op_kind kind)
{
    plan_contents contents = plan_describe(p);
    int count = 0;
    for (int i = 0; i < contents.op_count; i++) count += contents.ops[i].kind == kind;
    return count;
}

DEVICE_TEST(lookups_in_one_map_share_its_pyramid, CPU_ONLY)
{
    const char *text =
        NETWORK LOOKUP "levels=3\n" LOOKUP "levels=2\n[route]\nlayers=-1,-2\n" CLASSIFIER;
    net *n = network_load(test_device(), test_write("n.cfg", text), NULL);
    plan_request request = network_request(n, test_type(), true);
    plan *p = network_plan(n, &request);
    assert_int_equal(count_ops(p, OP_POOL), 2 + 1);
    assert_int_equal(count_ops(p, OP_POOL_GRAD), 2 + 1);
}

DEVICE_TEST(the_activation_costs_no_pass_in_inference, EVERY_DEVICE)
{
    const char *text = NETWORK VOLUME "activation=mish\n" CLASSIFIER;
    net *n = network_load(test_device(), test_write("n.cfg", text), NULL);
    floats outputs[2];
    for (int unfused = 0; unfused < 2; unfused++) {
        plan_request request = network_request(n, test_type(), false);
        request.unfused = unfused;
        request.taps = (const int[]){4};
        request.tap_count = 1;
        plan *p = network_plan(n, &request);
        assert_int_equal(count_ops(p, OP_ACTIVATE) > 0, unfused);
        network_feed_randomly(p, &request);
        network_run(p);
        outputs[unfused] = network_tap(p, 0, request.batch);
    }
    assert_near(floats_largest_difference(outputs[0], outputs[1]), 0, 1e-6);
}

TEST(faults_are_refused_at_their_line)
{
    static const char *const rows[][2] = {
        {VOLUME "radius=3", ":22: [correlation] radius has no meaning with mode=volume"},
        {VOLUME "coords=1", ":22: [correlation] coords has no meaning with mode=volume"},
        {LOOKUP "stride2=1", ":23: [correlation] stride2 has no meaning with mode=lookup"},
        {VOLUME "kernel_size=2", ":22: [correlation] kernel_size=2 has no middle pixel"},
        {VOLUME "max_displacement=-1", ":22: [correlation] max_displacement"},
        {VOLUME "normalize=l2", ":22: [correlation] normalize"},
        {"[correlation]\nmode=lookup", ":20: [correlation]"},
        {"[correlation]\nlayers=0", ":21: [correlation] compares 2 layers, not 1"},
        {"[correlation]\nlayers=0,2", ":21: [correlation] compares maps of 4 and 3 channels"},
        {"[correlation]\nlayers=0,3", ":21: [correlation] joins maps of 16x12 and 8x6"},
        {LOOKUP "coords=2", ":23: [correlation] coords has 3 channels"},
        {LOOKUP "coords=3", ":23: [correlation] coords is 8x6, but the first map is 16x12"},
        {LOOKUP "levels=5", ":23: [correlation] levels=5 leaves no pixel of a map of 16x12"},
        {LOOKUP "radius=255\nlevels=4\ncoords=1", ":23: [correlation] would have 2088968 channels"},
    };
    for (int i = 0; i < COUNT_OF(rows); i++) {
        error *err = test_error();
        assert_null(net_open(test_write("n.cfg", test_format(NETWORK "%s\n", rows[i][0])), err));
        assert_contains(err->message, rows[i][1]);
        assert_contains(err->message, "\n  fix: ");
    }
}
