/* Learning rates, input sizes and the pace of validation. */
#include "test.h"

#include "train/schedule.h"

static net_settings settings_of(const char *keys)
{
    cfg_file cfg;
    net_settings settings;
    const char *path =
        test_write("n.cfg", test_format("[net]\nwidth=416\nheight=416\nchannels=3\nbatch=32\n"
                                        "learning_rate=.1\nmax_batches=1000\n%s\n[avgpool]",
                                        keys));
    assert_ok(cfg_read(&cfg, test_arena(), path, test_error()));
    assert_ok(net_section_parse(&settings, test_arena(), &cfg.sections[0], test_error()));
    return settings;
}

TEST(each_policy_gives_its_rate)
{
    static const char steps[] = "policy=steps\nsteps=-1,100,200\nscales=2,.1,.5";
    static const char sgdr[] = "policy=sgdr\nsgdr_cycle=100\nlearning_rate_min=.02";
    static const struct {
        const char *keys;
        int step;
        double rate;
    } cases[] = {
        {"", 1, 0.1},
        {"burn_in=100", 50, 0.1 / 16},
        {"burn_in=100\npower=2", 1, 1e-5},
        {"burn_in=100", 100, 0.1},
        {steps, 99, 0.2},
        {steps, 100, 0.02},
        {steps, 1000, 0.01},
        {"policy=step\nstep=100\nscale=.5", 299, 0.025},
        {"policy=exp\ngamma=.5", 3, 0.0125},
        {"policy=poly", 500, 0.1 / 16},
        {"policy=poly\npower=.5", 1000, 0},
        {"policy=sigmoid\ngamma=.1\nstep=300", 300, 0.05},
        {"policy=sigmoid\ngamma=.1\nstep=300", 310, 0.0268941421},
        {sgdr, 50, 0.06},
        {sgdr, 100, 0.02},
        {sgdr, 200, 0.06},
        {sgdr, 300, 0.02},
        {"policy=sgdr\nsgdr_cycle=100\nsgdr_mult=1\nlearning_rate_min=0", 950, 0.05},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        net_settings settings = settings_of(cases[i].keys);
        assert_near(schedule_rate(&settings, cases[i].step, 0), cases[i].rate,
                    1e-6 * cases[i].rate);
    }
}

TEST(a_random_rate_is_a_function_of_seed_and_step)
{
    net_settings settings = settings_of("policy=random\npower=1");
    double sum = 0;
    for (int step = 1; step <= 1000; step++) sum += schedule_rate(&settings, step, 1);
    assert_near(sum / 1000, 0.05, 0.003);
    assert_true(schedule_rate(&settings, 5, 1) == schedule_rate(&settings, 5, 1));
    assert_true(schedule_rate(&settings, 5, 1) != schedule_rate(&settings, 5, 2));
}

TEST(random_sizes_start_and_end_at_the_largest)
{
    net_settings settings = settings_of("");
    settings.max_batches = 20000;
    assert_int_equal(schedule_input_size(&settings, 0, 1, 0).width, 416);
    int smallest = INT_MAX, previous = 0;
    for (int step = 1; step <= settings.max_batches; step++) {
        input_size size = schedule_input_size(&settings, 1, step, 0);
        assert_int_equal(size.width, size.height);
        assert_int_equal(size.width % 32, 0);
        assert_true(size.width <= 608);
        if (step <= 10 || step > settings.max_batches - 90) assert_int_equal(size.width, 608);
        if (step % 10 != 1) assert_int_equal(size.width, previous);
        smallest = MIN(smallest, size.width);
        previous = size.width;
    }
    assert_int_equal(smallest, 320);
}

TEST(validation_stays_a_small_part_of_a_run)
{
    net_settings settings = settings_of("");
    for (int images = 1; images < 1000000; images *= 7)
        assert_true(schedule_validation_period(&settings, images) * settings.batch >= 9LL * images);
    assert_true(schedule_validation_period(&settings, 100) <= settings.max_batches / 5);
}
