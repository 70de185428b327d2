/* Stopping, resuming, crashes, full disks, and steps that are not finite. */
#include "support/network.h"
#include "support/toy_detector.h"

#include "base/file.h"
#include "base/random.h"
#include "train/trainer.h"

#include <glob.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BATCH = 4 };

static void write_project(const char *net_keys, const char *data_keys)
{
    toy_write_set();
    test_write("o.data", test_format("train=train.txt\nvalid=valid.txt\n%s", data_keys));
    test_write("n.cfg",
               test_format("[net]\nwidth=16\nheight=16\nchannels=3\nbatch=4\nsubdivisions=2\n"
                           "max_batches=1000000\nmosaic=1\nresize_step=4\n%s\n"
                           "[convolutional]\nbatch_normalize=1\nfilters=12\nsize=3\nstride=2\n"
                           "pad=1\nactivation=mish\n[dropout]\nprobability=.1\n"
                           "[convolutional]\nfilters=7\nsize=1\nstride=2\nactivation=linear\n"
                           "[yolo]\nclasses=2\nnum=1\nanchors=4,4\njitter=.1\nrandom=1\n",
                           net_keys));
}

#define ARGUMENTS(...)                                                                             \
    (const char *const[])                                                                          \
    {                                                                                              \
        "train", "--data", "o.data", "n.cfg", "--device", test_device()->is_gpu ? "gpu" : "cpu",   \
            __VA_ARGS__, NULL                                                                      \
    }
#define HERE(...) ((program_setting){.folder = test_folder(), __VA_ARGS__})
#define TRAIN(...) test_darknet(HERE(), ARGUMENTS(__VA_ARGS__))
#define START(...) test_darknet_start(HERE(), ARGUMENTS(__VA_ARGS__))

static program_result ended(int status, program_result r)
{
    if (r.status != status) test_fail("exit status %d\n%s%s", r.status, r.out, r.err);
    return r;
}

static void assert_same_from(size_t first, const char *path, const char *other_path)
{
    size_t size, other_size;
    const char *bytes = test_read(path, &size), *other = test_read(other_path, &other_size);
    if (size != other_size || memcmp(bytes + first, other + first, size - first) != 0)
        test_fail("%s and %s differ", path, other_path);
}

static void assert_same(const char *name, const char *other_name)
{
    assert_same_from(0, test_path(name), test_path(other_name));
}

static void copy(const char *from, const char *to)
{
    size_t size;
    const char *bytes = test_read(test_path(from), &size);
    test_write_bytes(to, bytes, size);
}

static int steps_in(const char *name)
{
    uint64_t seen = 0;
    if (file_exists(test_path(name)))
        memcpy(&seen, test_read(test_path(name), NULL) + 3 * sizeof(int32_t), sizeof seen);
    return (int)(seen / BATCH);
}

static void wait_for_a_save_after(int step, const char *name)
{
    while (steps_in(name) <= step) usleep(1000);
}

static void assert_no_file_like(const char *pattern)
{
    glob_t found;
    int result = glob(test_path(pattern), 0, NULL, &found);
    globfree(&found);
    assert_int_equal(result, GLOB_NOMATCH);
}

DEVICE_TEST(a_resumed_run_gives_the_bytes_of_an_unbroken_one, EVERY_DEVICE)
{
    static const char *const optimizers[] = {"", "adam=1", "adamw=1\nclip_gradient=1"};
    for (int i = 0; i < COUNT_OF(optimizers); i++) {
        write_project(optimizers[i], "");
        ended(0, TRAIN("--seed", "5", "--steps", "25", "--backup", "whole"));
        ended(0, TRAIN("--seed", "5", "--steps", "7"));
        ended(0, TRAIN("backup/n_last.weights", "--steps", "13"));
        ended(0, TRAIN("backup/n_final.weights", "--steps", "25"));
        assert_same("whole/n_final.weights", "backup/n_final.weights");
        assert_same("whole/n_last.state", "backup/n_last.state");
    }
}

DEVICE_TEST(a_signal_saves_and_says_how_to_go_on, EVERY_DEVICE)
{
    write_project("", "savelast=5");
    running_program *run = START("--backup", "Ann's run");
    wait_for_a_save_after(0, "Ann's run/n_last.weights");
    assert_contains(ended(1, TRAIN("--backup", "Ann's run")).err, "another run is saving");
    kill(run->process, SIGINT);
    program_result r = ended(128 + SIGINT, test_darknet_finish(run));
    int step = steps_in("Ann's run/n_last.weights");
    assert_contains(r.out, test_format("Stopped after step %d,", step));
    assert_contains(r.out, " train n.cfg 'Ann'\\''s run/n_last.weights' --data o.data");

    run = START("Ann's run/n_last.weights", "--backup", "Ann's run");
    wait_for_a_save_after(step, "Ann's run/n_last.weights");
    kill(run->process, SIGTERM);
    assert_string_equal(ended(128 + SIGTERM, test_darknet_finish(run)).err, "");
    assert_no_file_like("Ann's run/n_final.weights");
    assert_no_file_like("Ann's run/.n.lock");
}

DEVICE_TEST(a_run_that_loses_its_terminal_or_its_reader_saves, CPU_ONLY)
{
    static const int signals[] = {SIGHUP, SIGPIPE};
    write_project("", "");
    for (int i = 0; i < COUNT_OF(signals); i++) {
        const char *folder = test_format("%d", i);
        signal(signals[i], SIG_DFL); /* whatever the tests were started under */
        running_program *run = START("--backup", folder);
        while (!file_exists(test_path(test_format("%s/n_metrics.csv", folder)))) usleep(1000);
        kill(run->process, signals[i]);
        program_result r = ended(128 + signals[i], test_darknet_finish(run));
        int step = steps_in(test_format("%s/n_last.weights", folder));
        assert_contains(r.out, test_format("Stopped after step %d,", step));
    }
}

DEVICE_TEST(a_run_under_nohup_outlives_its_terminal, CPU_ONLY)
{
    write_project("", "savelast=1");
    const char *const words[] = {"nohup",  test_program(), "train",  "n.cfg",
                                 "--data", "o.data",       "-nogpu", NULL};
    running_program *run = test_start(HERE(), words);
    wait_for_a_save_after(0, "backup/n_last.weights");
    kill(run->process, SIGHUP);
    kill(run->process, SIGTERM);
    ended(128 + SIGTERM, test_darknet_finish(run));
}

DEVICE_TEST(a_run_killed_at_any_moment_has_a_whole_checkpoint, CPU_ONLY)
{
    int kills = test_get_options()->thorough ? 200 : 20;
    write_project("", "savelast=1");
    char *cfg = test_read(test_path("n.cfg"), NULL);
    *strstr(cfg, "random=1") = '#'; /* its sizes depend on max_batches, which differs below */
    test_write("n.cfg", cfg);
    ended(0, TRAIN("--steps", "1"));
    random_stream r = random_start(3, 0);
    for (int i = 0; i < kills; i++) {
        int step = steps_in("backup/n_last.weights");
        running_program *run = START("backup/n_last.weights");
        wait_for_a_save_after(step, "backup/n_last.weights");
        usleep((unsigned)random_below(&r, 3000));
        kill(run->process, SIGKILL);
        assert_null(strstr(ended(128 + SIGKILL, test_darknet_finish(run)).err, "momentum"));
    }
    const char *last = test_format("%d", steps_in("backup/n_last.weights") + 2);
    ended(0, TRAIN("backup/n_last.weights", "--steps", last));
    ended(0, TRAIN("--backup", "whole", "--steps", last));
    assert_same("whole/n_last.weights", "backup/n_last.weights");
    assert_same("whole/n_last.state", "backup/n_last.state");
    assert_no_file_like("backup/*.partial");
    assert_no_file_like("backup/*.next");
}

DEVICE_TEST(a_save_cut_off_between_its_files_leaves_a_pair, CPU_ONLY)
{
    write_project("", "");
    ended(0, TRAIN("--steps", "3", "--backup", "old"));
    ended(0, TRAIN("--steps", "5", "--backup", "new"));
    ended(0, TRAIN("--steps", "8", "--backup", "whole"));
    for (int replaced = 0; replaced < 2; replaced++) {
        copy(replaced ? "new/n_last.weights" : "old/n_last.weights", "backup/n_last.weights");
        copy("old/n_last.state", "backup/n_last.state");
        copy("new/n_last.state", "backup/n_last.state.next");
        test_write("backup/n_last.weights.12.partial", "half");
        /* This run fails to save, after it has begun to. */
        ended(1, test_darknet(HERE(.file_bytes = 1000),
                              ARGUMENTS("backup/n_last.weights", "--steps", "6")));
        assert_no_file_like("backup/*.partial");
        assert_no_file_like("backup/*.next");
        ended(0, TRAIN("backup/n_last.weights", "--steps", "8"));
        assert_same("whole/n_last.state", "backup/n_last.state");
    }
}

DEVICE_TEST(a_full_disk_leaves_the_old_checkpoint, CPU_ONLY)
{
    write_project("adam=1", "savelast=2");
    ended(0, TRAIN("--steps", "3"));
    copy("backup/n_last.weights", "kept.weights");
    copy("backup/n_last.state", "kept.state");
    size_t size; /* with room for the weights, but not for their state */
    test_read(test_path("kept.weights"), &size);
    program_result r =
        test_darknet(HERE(.file_bytes = size), ARGUMENTS("backup/n_last.weights", "--steps", "9"));
    assert_contains(ended(1, r).err, "warning: backup/n_last.state.next: cannot be written: File");
    assert_same("kept.weights", "backup/n_last.weights");
    assert_same("kept.state", "backup/n_last.state");
    assert_no_file_like("backup/*.partial");
}

DEVICE_TEST(a_state_that_is_damaged_or_anothers_is_not_used, CPU_ONLY)
{
    write_project("", "");
    ended(0, TRAIN("--steps", "3", "--seed", "1"));
    copy("backup/n_last.weights", "other.weights");
    ended(0, TRAIN("--steps", "3"));
    copy("backup/n_last.state", "other.state");
    assert_contains(ended(0, TRAIN("other.weights", "--steps", "4")).err, "without its momentum");

    size_t size;
    char *state = test_read(test_path("backup/n_last.state"), &size);
    state[size / 2] ^= 1;
    test_write_bytes("backup/n_last.state", state, size);
    assert_contains(ended(1, TRAIN("backup/n_last.weights")).err, "n_last.state: is damaged");
}

TEST(the_stored_sample_opens_and_is_written_the_same)
{
    net *n = network_open("tests/samples/tiny.cfg");
    snapshot s;
    run_history history;
    assert_ok(snapshot_create(&s, test_arena(), n, test_error()));
    assert_ok(checkpoint_read(&s, &history, n, "tests/samples/tiny_last.weights", test_error()) ==
              CHECKPOINT_READ);
    assert_int_equal(history.seed, 7);
    assert_int_equal(s.seen, 6 * BATCH);
    const param *norm = &n->params.items[0];
    assert_near(s.values[norm->offset + (size_t)NORM_AGE * norm->shape.stride], 6, 0);

    stored_file weights = {.path = test_path("again.weights")};
    weights.bytes =
        net_serialize_values(n, s.values, s.seen, test_arena(), &weights.size, test_error());
    assert_ok(weights.bytes && checkpoint_write(&weights, &s, history, n, test_error()));
    assert_same_from(0, weights.path, "tests/samples/tiny_last.weights");
    assert_same_from(0, test_path("again.state"), "tests/samples/tiny_last.state");
}

/* A run in this process, whose task can spoil the steps of its choice. */
typedef struct {
    train_task task, *real;
    net *net;
    tensor_home spoiled; /* gets a NaN at its start */
    int first_bad, bad_period;
    int stop_after;
    double score; /* of the next validation, if there are any; it halves each time */
    atomic_int stop;
} staged_run;

static bool feed_staged(train_task *task, plan *p, input_size size, int64_t step, uint64_t seed,
                        error *err)
{
    staged_run *run = (staged_run *)task;
    net *n = run->net;
    if (run->first_bad && step >= run->first_bad &&
        (step - run->first_bad) % run->bad_period == 0) {
        n->device->upload(n->device, n->homes[run->spoiled], &(float){NAN}, sizeof(float));
        n->version++;
    }
    if (step == run->stop_after) run->stop = 1;
    return run->real->feed(run->real, p, size, step, seed, err);
}

static bool load_staged(train_task *task, input_size largest, dtype type, error *err)
{
    train_task *real = ((staged_run *)task)->real;
    return real->load(real, largest, type, err);
}

static bool validate_staged(train_task *task, train_score *result, error *err)
{
    (void)err;
    *result = (train_score){.metrics = {{"score", ((staged_run *)task)->score /= 2}}};
    return true;
}

static bool train_staged(staged_run *run, int steps, train_request request)
{
    data_file data;
    run->net = network_open(test_path("n.cfg"));
    run->net->settings.max_batches = steps;
    assert_ok(data_file_read(&data, test_arena(), test_path("o.data"), test_error()));
    assert_ok(run->real = train_task_open(run->net, &data, NULL, test_error()));
    run->task = *run->real;
    run->task.load = load_staged;
    run->task.feed = feed_staged;
    run->task.validate = validate_staged;
    run->task.validation.count = run->score > 0;
    request.name = "n";
    request.folder = test_path(request.folder);
    trainer *t = trainer_open(run->net, test_device(), &run->task, &request, test_error());
    bool trained = t && trainer_run(t, &(train_observer){.stop = &run->stop}, test_error());
    trainer_close(t);
    train_task_close(run->real);
    return trained;
}

DEVICE_TEST(the_best_weights_outlast_a_save_that_fails_after_them, CPU_ONLY)
{
    write_project("", "");
    test_write("a/n_last.state.next/in the way", "");
    train_request request = {.folder = "a", .validation_epochs = 1};
    assert_false(train_staged(&(staged_run){.score = 1}, 101, request));
    assert_int_equal(steps_in("a/n_final.weights"), 101);
    assert_int_equal(steps_in("a/n_best.weights"), 100);
}

DEVICE_TEST(the_average_survives_a_stop, EVERY_DEVICE)
{
    enum { STEPS = 2040, AVERAGING = 1030, ADOPTED = 1045 };
    write_project("ema_alpha=.9", "");
    train_request request = {.folder = "whole"};
    assert_ok(train_staged(&(staged_run){.stop_after = AVERAGING}, STEPS, request));
    /* Both go on from there, and one of them stops again before the average is adopted. */
    request = (train_request){test_path("whole/n_last.weights"), .folder = "broken"};
    assert_ok(train_staged(&(staged_run){.stop_after = AVERAGING + 5}, STEPS, request));
    request.folder = "whole";
    assert_ok(train_staged(&(staged_run){.stop_after = ADOPTED}, STEPS, request));
    request = (train_request){test_path("broken/n_last.weights"), .folder = "broken"};
    assert_ok(train_staged(&(staged_run){.stop_after = ADOPTED}, STEPS, request));
    assert_same("whole/n_last.weights", "broken/n_last.weights");
    assert_same("whole/n_last.state", "broken/n_last.state");
}

DEVICE_TEST(a_bad_step_changes_nothing, EVERY_DEVICE)
{
    write_project("", "");
    staged_run loss = {.spoiled = HOME_VALUES, .first_bad = 6, .bad_period = 7};
    assert_ok(train_staged(&loss, 16, (train_request){.folder = "a", .numbered_period = 1}));
    assert_contains(test_warnings(),
                    "step 13 is skipped, as its loss or gradient is not finite (2");
    assert_same_from(STORED_HEADER_BYTES, test_path("a/n_5.weights"), test_path("a/n_6.weights"));
    assert_int_equal(steps_in("a/n_final.weights"), 16);

    /* These have further to go back, and the first has a save queued behind each bad step. */
    staged_run gradient = {.spoiled = HOME_GRADIENTS, .first_bad = 6, .bad_period = 7};
    assert_ok(train_staged(&gradient, 16, (train_request){.folder = "b", .numbered_period = 7}));
    assert_same("a/n_7.weights", "b/n_7.weights");
    assert_same("a/n_last.state", "b/n_last.state");
    assert_ok(train_staged(&gradient, 16, (train_request){.folder = "c"}));
    assert_same("a/n_last.state", "c/n_last.state");
}

DEVICE_TEST(bad_steps_that_are_not_rare_stop_the_run, EVERY_DEVICE)
{
    write_project("", "");
    train_request request = {.folder = "a", .numbered_period = 1};
    staged_run always = {.spoiled = HOME_VALUES, .first_bad = 4, .bad_period = 1};
    assert_false(train_staged(&always, 100, request));
    assert_contains(test_error()->message, "at step 4, at a rate of 0.001, first in layer 0 (line");
    assert_no_file_like("a/n_4.weights");

    staged_run often = {.spoiled = HOME_GRADIENTS, .first_bad = 2, .bad_period = 2};
    assert_false(train_staged(&often, 100, (train_request){.folder = "b"}));
    assert_contains(test_error()->message, "at step 22,");
    assert_contains(test_error()->message, "too many steps have been skipped");
}
