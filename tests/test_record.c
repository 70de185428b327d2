/* What a run keeps beside its weights. */
#include "support/commands.h"
#include "support/toy_detector.h"

#include "base/file.h"
#include "darknet.h"
#include "train/metrics.h"

#include <math.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#define RUN(...) RUN_IN_FOLDER(NULL, __VA_ARGS__)
#define TRAIN(...) RUN("train", "n.cfg", __VA_ARGS__)
#define DETECT(cfg, ...) RUN("detect", cfg, "backup/n_best.weights", "img/a0.png", __VA_ARGS__)

/* There must be one row for each step. */
static metrics rows_of(const char *name, int steps)
{
    metrics m;
    assert_ok(metrics_read(&m, test_arena(), test_path(name), INT_MAX, test_error()));
    assert_int_equal(m.count, steps);
    assert_int_equal(m.rows[steps - 1].step, steps);
    for (int i = 1; i < steps; i++) assert_true(m.rows[i].seconds >= m.rows[i - 1].seconds);
    return m;
}

static void assert_same_losses(const char *name, const char *other_name, int steps)
{
    metrics a = rows_of(name, steps), b = rows_of(other_name, steps);
    for (int i = 0; i < steps; i++) assert_near(a.rows[i].loss, b.rows[i].loss, 0);
}

DEVICE_TEST(the_record_describes_the_run_and_its_cfg_repeats_it, EVERY_DEVICE)
{
    toy_write_project();
    program_result r = succeeded(
        TRAIN("--seed", "7", "--steps", "120", "--set", "leaky=mish", "--set", "policy=sgdr"));
    const char *run = text_of("backup/n_run.json");
    assert_contains(run, "\"seed\": 7,");
    assert_contains(run, "\"version\": \"" DARKNET_VERSION "\"");
    assert_contains(run, test_device()->is_gpu ? test_device()->name : "\"device\": \"CPU");
    assert_contains(run, "\"--steps\",\n    \"120\",");
    assert_contains(text_of("backup/n_metrics.csv"), "step,seconds,loss,rate,mAP50,mAP75\n1,");
    metrics m = rows_of("backup/n_metrics.csv", 120);
    for (int i = 0; i < m.count; i++)
        assert_int_equal(!isnan(m.rows[i].scores[0]), i == 99 || i == 119);
    assert_near(m.rows[119].scores[0], number_after(strstr(r.out, "Scores on"), "mAP50"), 5e-4);
    assert_contains(text_of("backup/n_chart.svg"), "mAP75");

    succeeded(RUN("train", "backup/n_resolved.cfg", "--seed", "7", "--backup", "again"));
    assert_same_losses("backup/n_metrics.csv", "again/n_resolved_metrics.csv", 120);
}

DEVICE_TEST(resuming_goes_on_without_gaps_or_duplicates, EVERY_DEVICE)
{
    toy_write_project();
    test_write("o.data", "train=train.txt\nvalid=valid.txt\nsaveweights=5\n");
    succeeded(TRAIN("--backup", "whole"));
    succeeded(TRAIN("--steps", "7"));
    /* As a run leaves it that is killed after its checkpoint. */
    test_write("backup/n_metrics.csv",
               test_format("%s8,9,1,1,,\n9,9.", text_of("backup/n_metrics.csv")));
    assert_string_equal(succeeded(TRAIN("backup/n_last.weights", "--steps", "12")).err,
                        "warning: an earlier run's files are now in backup/n_earlier_1\n");
    succeeded(TRAIN("backup/n_10.weights", "--steps", "11"));
    rows_of("backup/n_metrics.csv", 11);
    rows_of("backup/n_earlier_2/n_metrics.csv", 12);
    assert_contains(text_of("backup/n_run.json"), "\"first_step\": 10,");

    succeeded(TRAIN("--steps", "7"));
    succeeded(TRAIN("backup/n_final.weights"));
    assert_same_losses("backup/n_metrics.csv", "whole/n_metrics.csv", 20);
    assert_null(strstr(text_of("backup/n_run.json"), "\"first_step\": 10,"));
}

DEVICE_TEST(other_scores_get_other_columns_and_a_foreign_file_is_kept, CPU_ONLY)
{
    toy_write_project();
    succeeded(TRAIN("--steps", "2"));
    succeeded(RUN("detector", "train", "o.data", "n.cfg", "backup/n_last.weights", "-map",
                  "-iou_thresh", ".3", "--steps", "4"));
    metrics m = rows_of("backup/n_metrics.csv", 4);
    assert_int_equal(metrics_find_score(&m, "mAP30"), 2);
    assert_true(isnan(m.rows[3].scores[0]) && !isnan(m.rows[3].scores[2]) &&
                !isnan(m.rows[1].scores[0]));

    test_write("backup/n_metrics.csv", "step;seconds\n1;0,5\n");
    assert_contains(succeeded(TRAIN("backup/n_last.weights")).err,
                    "kept as backup/n_metrics.csv.1");
    assert_string_equal(text_of("backup/n_metrics.csv.1"), "step;seconds\n1;0,5\n");
}

DEVICE_TEST(the_chart_is_drawn_while_training_goes_on, CPU_ONLY)
{
    toy_write_project();
    running_program *run = test_darknet_start(
        (program_setting){.folder = test_folder()},
        (const char *const[]){"train", "n.cfg", "--device", "cpu", "--steps", "2000000000", NULL});
    const char *chart = "backup/n_chart.svg";
    while (!file_exists(test_path(chart))) usleep(1000);
    for (const char *first = text_of(chart); strcmp(first, text_of(chart)) == 0;) usleep(50000);
    kill(run->process, SIGINT);
    program_result r = test_darknet_finish(run);
    rows_of("backup/n_metrics.csv", (int)number_after(r.out, "Stopped after step "));
}

DEVICE_TEST(weights_are_refused_with_a_cfg_that_lacks_their_changes, CPU_ONLY)
{
    toy_write_project();
    program_result r =
        succeeded(TRAIN("--set", "leaky=mish", "--set", "maxpool=softpool", "--steps", "2"));
    assert_contains(r.out, " detect backup/n_resolved.cfg backup/n_best.weights ");
    assert_refused(DETECT("n.cfg", "--no-pictures"),
                   "activation=mish in layer 0, by --set, but n.cfg:8 has leaky\n  fix: add --set "
                   "leaky=mish --set maxpool=softpool, or use the cfg backup/n_resolved.cfg");
    assert_refused(DETECT("n.cfg", "--set", "leaky=mish"), "[softpool] as layer 1");
    assert_refused(RUN("eval", "n.cfg", "backup/n_final.weights"), "by --set");
    assert_int_equal(symlink("backup/n_best.weights", test_path("link.weights")), 0);
    assert_refused(RUN("eval", "n.cfg", "link.weights"), "by --set");
    assert_null(strstr(succeeded(DETECT("backup/n_resolved.cfg", "--no-pictures")).err, "warning"));
    assert_null(strstr(
        succeeded(DETECT("n.cfg", "--set", "0.activation=mish", "--set", "1.max=softpool")).err,
        "warning"));
    assert_contains(succeeded(DETECT("backup/n_resolved.cfg", "--set", "mish=swish")).err,
                    "warning: ");

    /* The earlier run's weights take their record with them. */
    succeeded(TRAIN("--set", "learning_rate=1e-4", "--set", "jitter=0", "--set", "letter_box=0",
                    "--steps", "2"));
    succeeded(DETECT("n.cfg", "--no-pictures"));
    assert_refused(RUN("eval", "n.cfg", "backup/n_earlier_1/n_best.weights"), "by --set");
    assert_refused(TRAIN("backup/n_last.weights"), "learning_rate=1e-4 in [net]");
    succeeded(TRAIN("backup/n_last.weights", "--set", "learning_rate=.01", "--set", "jitter=0.0"));
    succeeded(TRAIN("backup/n_last.weights", "--clear"));
}

DEVICE_TEST(a_record_of_format_1_is_read, CPU_ONLY)
{
    toy_write_project();
    succeeded(TRAIN("--steps", "3"));
    test_write("backup/n_run.json", test_read("tests/samples/record_run.json", NULL));
    test_write("backup/n_metrics.csv", test_read("tests/samples/record_metrics.csv", NULL));
    assert_refused(DETECT("n.cfg", "--no-pictures"), "activation=mish in layer 0");
    succeeded(TRAIN("backup/n_last.weights", "--set", "leaky=mish"));
    assert_near(rows_of("backup/n_metrics.csv", 20).rows[2].scores[1], 0.125, 0);
    test_write("backup/n_run.json", "{\"changes\": [{\"section\": \"1\"}]}");
    assert_refused(DETECT("n.cfg", "--no-pictures"), "is not known");
}
