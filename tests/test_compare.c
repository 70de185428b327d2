/* darknet compare, and its statistics. */
#include "support/commands.h"
#include "support/toy_detector.h"

#include "base/file.h"
#include "base/statistics.h"
#include "data/flow_field.h"

#include <math.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#define COMPARE(...) RUN_IN_FOLDER(NULL, "compare", "n.cfg", __VA_ARGS__)

TEST(the_intervals_are_those_of_scipy)
{
    /* scipy.stats.t.ppf(0.975, freedom) */
    static const double limits[][2] = {{1, 12.706204736}, {2, 4.30265273},  {3, 3.182446305},
                                       {4, 2.776445105},  {9, 2.262157163}, {30, 2.042272456},
                                       {999, 1.962341461}};
    for (int i = 0; i < COUNT_OF(limits); i++) {
        int count = (int)limits[i][0] + 1;
        double *values = test_alloc((size_t)count + 1, sizeof *values);
        for (int v = 0; v <= count; v++) values[v] = v ? 1e6 + v : NAN;
        sample_summary s = statistics_summarise(values, count + 1);
        assert_int_equal(s.count, count);
        assert_near(s.mean, 1e6 + (count + 1) / 2.0, 1e-9);
        assert_near(s.deviation, sqrt(count * (count + 1) / 12.0), 1e-9);
        assert_near(s.margin / s.deviation * sqrt(count), limits[i][1], 1e-8);
    }
    assert_true(isnan(statistics_summarise((double[]){1}, 1).margin));
}

/* The variant's line of the table, with one space between cells. */
static const char *row_of(program_result r, const char *name)
{
    const char *start = test_format("\n%s  ", name);
    assert_contains(r.out, start);
    char *row = test_format("%s", strstr(r.out, start) + 1), *end = row;
    for (const char *at = row; *at != '\n'; at++)
        if (at[0] != ' ' || at[1] != ' ') *end++ = *at;
    *end = '\0';
    return row;
}

/* The first seed's steps take 2 ms, apart from the first and the one after a validation. */
static void forge_scores(const char *variant, const char *metric, const double scores[3])
{
    for (int i = 0; i < 3; i++)
        test_write(
            test_format("n_compare/%s/seed%d/n_metrics.csv", variant, i + 1),
            test_format("step,seconds,loss,rate,%s,other\n1,5,1,1,,\n2,5.002,1,1,0,0\n3,9,1,1,,\n"
                        "4,%g,1,1,%g,0.25\n",
                        metric, 9.002 + i, scores[i]));
}

#define THREE_VARIANTS                                                                             \
    "--seeds", "3", "--steps", "4", "--variant", "steady: leaky=mish", "--variant",                \
        "noisy: 0.filters=4"

static program_result compare_forged(const char *metric)
{
    assert_contains(succeeded(COMPARE(THREE_VARIANTS)).out,
                    test_format("%s of the final weights", metric));
    forge_scores("baseline", metric, (double[]){0.50, 0.60, 0.55});
    forge_scores("steady", metric, (double[]){0.52, 0.63, 0.575});
    forge_scores("noisy", metric, (double[]){0.51, 0.58, 0.56});
    program_result r = succeeded(COMPARE(THREE_VARIANTS));
    assert_null(strstr(r.err, "Run "));
    return r;
}

/* The intervals are those of scipy.stats.ttest_rel. */
DEVICE_TEST(scores_are_paired_by_seed, EVERY_DEVICE)
{
    toy_write_project();
    program_result r = compare_forged("mAP50");
    assert_string_equal(row_of(r, "baseline"), "baseline 3 0.5500 0.0500 2.00 0.000 0.00");
    assert_string_equal(row_of(r, "steady"),
                        "steady 3 0.5750 0.0550 +0.0250 +0.0126 to +0.0374 2.00 0.000 0.00 better");
    assert_contains(row_of(r, "noisy"), " -0.0430 to +0.0430 2.00 0.000 0.00 within the noise");
    assert_contains(test_read(test_path("n_compare/report.html"), NULL), "<td>+0.0126 to +0.0374");
    assert_contains(row_of(succeeded(COMPARE(THREE_VARIANTS, "--metric", "OTHER")), "steady"),
                    " 0.2500 0.0000 ");
    assert_refused(COMPARE(THREE_VARIANTS, "--metric", "top-1"), "use mAP50 or other");
    test_write("n_compare/noisy/seed2/n_metrics.csv", "step;seconds\n");
    assert_refused(COMPARE(THREE_VARIANTS), "seed2/n_metrics.csv: is missing or not as");
}

DEVICE_TEST(a_classifier_is_compared_by_accuracy, CPU_ONLY)
{
    for (int i = 0; i < 4; i++)
        toy_write_image(test_format("set/%d/%d.png", i % 2, i), i, i, i % 2);
    test_write("o.data", "train=set\nvalid=set\n");
    test_write("n.cfg", "[net]\ndata=o.data\nwidth=8\nheight=8\nchannels=3\nbatch=2\n"
                        "[convolutional]\nactivation=leaky\n[connected]\noutput=2\n[softmax]\n");
    assert_contains(row_of(compare_forged("top-1"), "steady"), " better");
}

DEVICE_TEST(a_higher_flow_error_is_worse, CPU_ONLY)
{
    flow_field still = {.vectors = test_alloc((size_t)TOY_SIDE * TOY_SIDE, sizeof(flow_vector)),
                        .width = TOY_SIDE,
                        .height = TOY_SIDE};
    size_t size = 0;
    const void *flo = flow_field_encode(&still, test_arena(), &size, test_error());
    test_write_bytes("a.flo", flo, size);
    toy_write_image("a.png", 0, 0, 0);
    test_write("list.txt", "a.png a.png a.flo\n");
    test_write("o.data", "train=list.txt\nvalid=list.txt\n");
    test_write("n.cfg", "[net]\ndata=o.data\nwidth=8\nheight=8\nchannels=6\nbatch=2\n"
                        "[convolutional]\nactivation=leaky\n[convolutional]\nfilters=2\n[flow]\n");
    assert_contains(row_of(compare_forged("EPE"), "steady"), " worse");
}

static void assert_same_weights(const char *name, const char *other_name)
{
    size_t size, other_size;
    const char *bytes = test_read(test_path(name), &size),
               *other = test_read(test_path(other_name), &other_size);
    assert_int_equal(size, other_size);
    assert_memory_equal(bytes, other, size);
}

DEVICE_TEST(a_stopped_comparison_ends_as_the_same_runs_of_train_do, CPU_ONLY)
{
    toy_write_project();
    const char *const words[] = {
        "compare", "n.cfg",   "--device", "cpu",       "--steps",
        "300",     "--seeds", "2",        "--variant", "maxpool=softpool gradient=paper",
        NULL};
    program_setting here = {.folder = test_folder()};
    running_program *run = test_darknet_start(here, words);
    while (!file_exists(test_path("n_compare/maxpool-softpool-gradient-paper/seed1/n_metrics.csv")))
        usleep(200);
    kill(run->process, SIGINT);
    program_result r = test_darknet_finish(run);
    assert_int_equal(r.status, 128 + SIGINT);
    assert_contains(r.out, "of 4 runs have not finished");
    assert_null(strstr(succeeded(test_darknet(here, words)).err, "Run 1 of"));
    succeeded(TOY_RUN(NULL, "train", "n.cfg", "--steps", "300", "--seed", "1", "--set",
                      "maxpool=softpool", "--set", "gradient=paper"));
    assert_same_weights("backup/n_final.weights",
                        "n_compare/maxpool-softpool-gradient-paper/seed1/n_final.weights");
}

DEVICE_TEST(runs_of_other_settings_are_never_mixed_in, CPU_ONLY)
{
    toy_write_project();
    assert_refused(COMPARE("--variant", "a: relu=mish"),
                   "variant \"a\": --set relu=mish: matches nothing");
    assert_refused(COMPARE("--variant", "a: "), "is not of the form");
    assert_refused(COMPARE("--variant", "a b: hue=.1", "--variant", "A/b: hue=.2"), "another name");
    test_write("one.txt", "img/a0.png\n");
    test_write("other.data", "train=train.txt\nvalid=one.txt\n");
    assert_refused(COMPARE("--variant", "data=other.data"), "validation set");
    assert_false(file_exists(test_path("n_compare")));

    assert_contains(row_of(succeeded(COMPARE("--seeds", "1", "--variant", "a: hue=.1")), "a"),
                    "too few runs");
    assert_refused(COMPARE("--variant", "a: hue=.2"),
                   "\"hue=.1\", where this command has \"hue=.2\"");
    assert_refused(COMPARE("--steps", "21"), "max_batches=21");
    assert_refused(COMPARE("--weights", "n_compare/a/seed1/n_final.weights"), "--weights");
    test_write("moved.data", test_read(test_path("o.data"), NULL));
    assert_null(strstr(succeeded(COMPARE("--seeds", "1", "--data", "moved.data")).err, "Run "));
    test_write("m.cfg", test_read(test_path("n.cfg"), NULL));
    program_result r = succeeded(COMPARE("m.cfg", "--seeds", "2"));
    assert_null(strstr(r.err, "baseline, seed 1"));
    assert_contains(row_of(r, "m.cfg"), "+0.0000 +0.0000 to +0.0000");
    test_write("img/a0.txt", "");
    assert_refused(COMPARE("--seeds", "2"), "training set");
}

DEVICE_TEST(a_variant_that_diverges_stops_no_other_and_names_stay_text, CPU_ONLY)
{
    toy_write_project();
    program_result r = COMPARE("--seeds", "2", "--variant", "wild: learning_rate=1e30", "--variant",
                               "../<script>'&\x1b\xff: hue=.1");
    assert_refused(r, "diverged");
    assert_contains(row_of(r, "wild"), "wild 0 0.000 0.00 failed");
    assert_null(strchr(r.out, '\x1b'));
    assert_true(file_exists(test_path("n_compare/script/seed2/n_final.weights")));
    const char *page = test_read(test_path("n_compare/report.html"), NULL);
    assert_contains(page, "../&#60;script&#62;&#39;&#38;&#xFFFD;&#xFFFD;");
    assert_null(strstr(page, "<script"));
    assert_null(strpbrk(page, "\x1b\xff"));
    assert_null(strstr(page, "nan"));
}
