/* Training on several ranks, against one. CPU ranks run under mpirun, and GPU ranks share the first
 * card. Neither uses any network but the loopback interface. */
#include "support/commands.h"
#include "support/network.h"
#include "support/toy_detector.h"

#include "base/file.h"
#include "base/random.h"
#include "data/array.h"
#include "data/motion.h"
#include "data/pairs.h"

#include <dlfcn.h>
#include <glob.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

typedef struct {
    const char *items[64];
    int count;
} command_line;

static void append(command_line *line, const char *const *words)
{
    while (*words) line->items[line->count++] = *words++;
}

static command_line under_mpirun(void)
{
    if (test_run((program_setting){0}, WORDS("mpirun.openmpi", "--version")).status != 0)
        test_skip("Open MPI is not installed");
    command_line line = {0};
    append(&line, WORDS("mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--bind-to",
                        "none", "--mca", "pml", "ob1", "--mca", "btl", "self,vader", "--mca",
                        "oob_tcp_if_include", "lo"));
    return line;
}

static const char *first_card_times(int count)
{
    if (!dlopen("libnccl.so.2", RTLD_LAZY)) test_skip("NCCL is not installed");
    return test_format("%.*s", 2 * count - 1, "0,0,0,0");
}

/* MPI's own leaks are not ours to report, and jobs that start together race for its folder. */
static running_program *start_line(const command_line *line)
{
    const char *const *environment = WORDS("ASAN_OPTIONS=detect_leaks=0", "NCCL_SOCKET_IFNAME=lo",
                                           test_format("TMPDIR=%s", test_folder()));
    return test_start((program_setting){test_folder(), .environment = environment}, line->items);
}

/* Two GPU ranks are started by --gpus, and more by mpirun. */
static running_program *start_ranks(int count, const char *const *words)
{
    bool gpu = test_device()->is_gpu;
    command_line line = {0};
    if (count > (gpu ? 2 : 1)) {
        line = under_mpirun();
        append(&line, WORDS("-np", test_format("%d", count)));
    }
    append(&line, WORDS(test_program(), "--precision", "fp32"));
    append(&line, words);
    append(&line, gpu ? WORDS("--gpus", first_card_times(count)) : WORDS("--device", "cpu"));
    return start_line(&line);
}

#define RUN_ON(count, ...) test_darknet_finish(start_ranks(count, WORDS(__VA_ARGS__)))
#define TRAIN "train", "n.cfg", "--data", "o.data"

static int occurrences(const char *text, const char *part)
{
    int count = 0;
    for (; (text = strstr(text, part)); text++) count++;
    return count;
}

static floats floats_after(size_t header, const char *folder, const char *name)
{
    size_t size;
    const char *bytes = test_read(test_path(test_format("%s/%s", folder, name)), &size);
    return (floats){(const float *)(bytes + header), (size - header) / sizeof(float)};
}

static void assert_close(size_t header, const char *name, const char *folder)
{
    floats alone = floats_after(header, "alone", name), shared = floats_after(header, folder, name);
    assert_int_equal(alone.count, shared.count);
    double typical = floats_largest(alone) / 10;
    for (size_t i = 0; i < alone.count; i++)
        if (!(fabsf(alone.values[i] - shared.values[i]) <=
              2e-5 * (fabsf(alone.values[i]) + typical)))
            test_fail("%s/%s has %.9g for %.9g at %zu", folder, name, shared.values[i],
                      alone.values[i], i);
}

/* The weights hold the rolling statistics, and the state their ages and the optimiser's arrays. */
static void assert_like_alone(const char *folder)
{
    enum { STATE_HEADER_BYTES = 72 };
    assert_close(WEIGHTS_HEADER_BYTES, "n_last.weights", folder);
    assert_close(STATE_HEADER_BYTES, "n_last.state", folder);
}

static void assert_same_number(program_result alone, program_result shared, const char *label)
{
    double expected = number_after(alone.out, label);
    assert_true(expected > 0);
    assert_near(number_after(shared.out, label), expected, 1.01e-3);
}

/* Its gradients fill two buckets, and on the CPU a batch norm is used twice in a pass. A GPU rolls
 * such statistics in an order that depends on how many groups it runs at once. */
static void write_detector(const char *net_keys, const char *data_keys)
{
    toy_write_set();
    test_write("o.names", "ruby\njade\n");
    test_write("o.data",
               test_format("train=train.txt\nvalid=valid.txt\nnames=o.names\n%s", data_keys));
    test_write("n.cfg",
               test_format("[net]\nwidth=16\nheight=16\nchannels=3\nmosaic=1\nresize_step=4\n%s\n"
                           "[conv]\nbatch_normalize=1\nfilters=48\nsize=4\nstride=4\n"
                           "activation=mish\n[dropout]\nprobability=.1\n[repeat]\ntimes=%d\n"
                           "[conv]\nbatch_normalize=1\nfilters=48\nsize=3\npad=1\n"
                           "activation=mish\n[end]\n[conv]\nfilters=7\nactivation=linear\n"
                           "[yolo]\nclasses=2\nnum=1\nanchors=4,4\njitter=.1\nrandom=1\n",
                           net_keys, test_device()->is_gpu ? 1 : 2));
}

/* Three ranks get unequal shares. The run passes the age at which rolling statistics settle. */
DEVICE_TEST(a_detector_ends_as_on_one_rank, EVERY_DEVICE)
{
    write_detector("batch=8\nsubdivisions=4\nmax_batches=14\nclip_gradient=1\nlearning_rate=.01",
                   "");
    test_write("img/a3.png", "damaged");
    program_result alone = succeeded(RUN_ON(1, TRAIN, "--backup", "alone"));
    for (int count = 2; count <= 4; count++) {
        const char *folder = test_format("%d", count);
        program_result r = succeeded(RUN_ON(count, TRAIN, "--backup", folder));
        assert_like_alone(folder);
        assert_contains(r.out, test_format("on 7 images, on %d x ", count));
        assert_int_equal(occurrences(r.out, "Done in"), 1);
        assert_string_equal(r.err, alone.err);
        assert_same_number(alone, r, "14/14  loss ");
        assert_same_number(alone, r, "mAP50 ");
    }
}

/* Of each group's line for a head. */
static double total_count(const char *log)
{
    double total = 0;
    for (; (log = strstr(log, "count: ")); log++) total += number_after(log, "count: ");
    return total;
}

DEVICE_TEST(a_checkpoint_moves_between_numbers_of_ranks, EVERY_DEVICE)
{
    write_detector("batch=8\nsubdivisions=4\nmax_batches=9", "saveweights=2");
#define DARKNETS "detector", "train", "o.data", "n.cfg", "-map"
    program_result alone = succeeded(RUN_ON(1, DARKNETS, "--backup", "alone"));
    program_result first = succeeded(RUN_ON(4, DARKNETS, "--steps", "3"));
    program_result second = succeeded(RUN_ON(1, DARKNETS, "backup/n_last.weights", "--steps", "6"));
    program_result third = succeeded(RUN_ON(2, DARKNETS, "backup/n_last.weights"));
    assert_like_alone("backup");
    assert_close(WEIGHTS_HEADER_BYTES, "n_8.weights", "backup");
    assert_same_number(alone, third, "\n 9: ");
    assert_near(total_count(first.err) + total_count(second.err) + total_count(third.err),
                total_count(alone.err), 0);
}

static void write_classifier(const char *input_keys, const char *list)
{
    test_write("list.txt", list);
    test_write("labels.txt", "even\nodd\n");
    test_write("o.data", "train=list.txt\nvalid=list.txt\nlabels=labels.txt");
    test_write("n.cfg", test_format("[net]\nbatch=8\nsubdivisions=2\n%s\n[conv]\nfilters=8\n"
                                    "batch_normalize=1\nactivation=mish\n[avgpool]\n"
                                    "[connected]\noutput=2\nactivation=linear\n[softmax]\n",
                                    input_keys));
}

static const char *class_of(int i)
{
    return i % 2 ? "odd" : "even";
}

DEVICE_TEST(a_classifier_ends_as_on_one_rank, CPU_ONLY)
{
    const char *list = "";
    for (int i = 0; i < 7; i++) {
        const char *name = test_format("%d_%s.png", i, class_of(i));
        toy_write_image(name, i % 4, i / 2, i < 5 && i % 2);
        list = test_format("%s%s\n", list, name);
    }
    write_classifier("width=4\nheight=4\nchannels=3\ncutmix=1\nmax_batches=10\nadam=1", list);
    program_result alone = succeeded(RUN_ON(1, TRAIN, "--backup", "alone"));
    assert_same_number(alone, succeeded(RUN_ON(2, TRAIN)), "top-1 ");
    assert_like_alone("backup");
}

/* Array 0 overflows any batch that has it, and is left out of validation. */
DEVICE_TEST(all_skip_a_step_that_one_rank_has_spoiled, EVERY_DEVICE)
{
    enum { ARRAYS = 40, LENGTH = 6 };
    const char *list = "";
    for (int i = 0; i < ARRAYS; i++) {
        struct {
            char header[ARRAY_HEADER_BYTES];
            float values[LENGTH];
        } file;
        array_header(file.header, 1, 1, LENGTH);
        for (int x = 0; x < LENGTH; x++)
            file.values[x] = i ? random_unit_at((uint64_t)i, (uint64_t)x) : 3e38f;
        const char *name = test_format("%d_%s.npy", i, class_of(i));
        test_write_bytes(name, &file, sizeof file);
        list = test_format("%s%s\n", list, name);
    }
    write_classifier("width=6\nheight=1\nchannels=1\nmax_batches=16", list);
    test_write("valid.txt", strchr(list, '\n'));
    test_write("o.data", "train=list.txt\nvalid=valid.txt\nlabels=labels.txt\nsaveweights=5");
    program_result alone = succeeded(RUN_ON(1, TRAIN, "--backup", "alone"));
    program_result shared = succeeded(RUN_ON(2, TRAIN));
    assert_contains(alone.err, "is not finite (2 so far)");
    assert_string_equal(shared.err, alone.err);
    assert_like_alone("backup");
    assert_same_number(alone, shared, "top-1 ");
}

/* There are more ranks than pairs to validate, and than groups in the cfg. */
DEVICE_TEST(a_flow_network_ends_as_on_one_rank_with_its_groups, EVERY_DEVICE)
{
    dataset set;
    assert_ok(motion_create(&set, test_arena(), 3, 12, 12, test_error()));
    for (int i = 0; i < set.count; i++) {
        frame_pair pair = pair_in_stack(&set.items[i].contents);
        for (int f = 0; f < 2; f++)
            assert_ok(image_write(&pair.frames[f], test_path(test_format("%d%d.png", i, f)),
                                  test_error()));
        size_t size = 0;
        const void *flo = flow_field_encode(&pair.truth, test_arena(), &size, test_error());
        test_write_bytes(test_format("%d.flo", i), flo, size);
    }
    test_write("list.txt", "00.png 01.png 0.flo\n10.png 11.png 1.flo\n20.png 21.png 2.flo");
    test_write("o.data", "train=list.txt\nvalid=list.txt");
    test_write("n.cfg", "[net]\nwidth=8\nheight=8\nchannels=6\nbatch=16\nmax_batches=5\nhue=.1\n"
                        "[conv]\nbatch_normalize=1\nfilters=8\nactivation=mish\n"
                        "[conv]\nfilters=2\nactivation=linear\n[flow]");
    program_result alone =
        succeeded(RUN_ON(1, TRAIN, "--backup", "alone", "--set", "subdivisions=4"));
    program_result shared = succeeded(RUN_ON(4, TRAIN));
    assert_int_equal(occurrences(shared.err, "with subdivisions=4 in place of 1"), 1);
    assert_contains(test_read(test_path("backup/n_resolved.cfg"), NULL), "subdivisions=4");
    assert_like_alone("backup");
    assert_same_number(alone, shared, "EPE ");
    assert_same_number(alone, shared, "zero-flow ");
}

/* The launcher's last child. */
static pid_t last_rank(const running_program *launcher)
{
    glob_t found;
    pid_t last = 0;
    glob("/proc/[0-9]*/status", 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        char text[512] = "";
        FILE *file = fopen(found.gl_pathv[i], "r");
        if (!file) continue;
        if (fread(text, 1, sizeof text - 1, file) &&
            number_after(text, "\nPPid:") == launcher->process)
            last = MAX(last, (pid_t)number_after(text, "\nPid:"));
        fclose(file);
    }
    globfree(&found);
    assert_true(last > 0);
    return last;
}

/* Leaves a checkpoint from which one rank goes on with its momentum. */
static program_result signal_one_rank(int count, int signal_number)
{
    write_detector("batch=4\nsubdivisions=4\nmax_batches=1000000", "savelast=1");
    running_program *run = start_ranks(count, WORDS(TRAIN));
    while (!file_exists(test_path("backup/n_last.state"))) usleep(1000);
    kill(last_rank(run), signal_number);
    program_result r = test_darknet_finish(run);
    uint64_t seen;
    memcpy(&seen, test_read(test_path("backup/n_last.weights"), NULL) + 12, sizeof seen);
    const char *next = test_format("%d", (int)seen / 4 + 1);
    program_result resumed = succeeded(RUN_ON(1, TRAIN, "backup/n_last.weights", "--steps", next));
    assert_null(strstr(resumed.err, "momentum"));
    if (strstr(r.out, "Stopped")) assert_int_equal(number_after(r.out, "after step "), seen / 4);
    return r;
}

DEVICE_TEST(a_signal_to_one_rank_stops_and_saves_all, EVERY_DEVICE)
{
    program_result r = signal_one_rank(2, SIGINT);
    assert_int_equal(r.status, 128 + SIGTERM);
    assert_int_equal(occurrences(r.out, ", and saved. To go on:"), 1);
}

DEVICE_TEST(the_death_of_a_rank_ends_the_others, EVERY_DEVICE)
{
    program_result r = signal_one_rank(2, SIGKILL);
    assert_int_not_equal(r.status, 0);
    /* A process is slow to give up its GPU, so a peer may find the link broken before it is gone.
     */
    if (!strstr(r.err, "NCCL failed: remote process exited")) assert_contains(r.err, "signal 9");
}

DEVICE_TEST(a_rank_that_falls_silent_ends_the_others, CPU_ONLY)
{
    test_skip_unless_thorough();
    program_result r = signal_one_rank(4, SIGSTOP);
    assert_int_not_equal(r.status, 0);
    assert_contains(r.err, "another rank has not answered for 30 s");
}

DEVICE_TEST(a_fault_that_all_ranks_meet_is_told_once, CPU_ONLY)
{
    write_detector("batch=4\nmax_batches=1", "");
    program_result r = RUN_ON(2, TRAIN);
    assert_refused(r, "n.cfg:7: [net] batch=4 is the total for all ranks");
    assert_int_equal(occurrences(r.err, "fix: use fewer ranks, or batch=8"), 1);
}

DEVICE_TEST(ranks_with_one_different_box_are_refused, CPU_ONLY)
{
    write_detector("batch=4\nsubdivisions=2\nmax_batches=1", "");
    toy_write_image("copy/a0.png", 0, 0, 0);
    test_write("copy/a0.txt", "0 .125 .125 .25 .5\n");
    test_write("train.txt", "img/a0.png\n");
    test_write("copy.txt", "copy/a0.png\n");
    test_write("other.data", "train=copy.txt\nvalid=valid.txt");
    command_line line = under_mpirun();
    append(&line, WORDS("-np", "1", test_program(), TRAIN, "-nogpu", ":", "-np", "1",
                        test_program(), "train", "n.cfg", "--data", "other.data", "-nogpu"));
    assert_refused(test_darknet_finish(start_line(&line)), "rank 1: its images or labels differ");
}

DEVICE_TEST(a_launched_process_never_trains_alone, CPU_ONLY)
{
    write_detector("batch=4\nsubdivisions=2\nmax_batches=1", "");
    test_write("lib/libmpi.so.40", "no library");
    test_write("lib/libmpi.so.12", "no library");
    test_write("lib/libmpich.so.12", "no library");
    static const char *const marks[] = {"OMPI_COMM_WORLD_SIZE=2", "PMI_SIZE=2",
                                        "SLURM_STEP_NUM_TASKS=2"};
    for (int i = 0; i < COUNT_OF(marks); i++) {
        program_setting setting = {test_folder(),
                                   .environment = WORDS(marks[i], "LD_LIBRARY_PATH=lib")};
        assert_refused(test_darknet(setting, WORDS(TRAIN)), "one of 2 processes");
        assert_false(file_exists(test_path("backup")));
    }
    program_setting launched = {test_folder(), .environment = WORDS(marks[0])};
    assert_refused(test_darknet(launched, WORDS("compare", "n.cfg", "--data", "o.data", "--variant",
                                                "momentum=.8")),
                   "each would train alone");
}

DEVICE_TEST(a_wrong_list_of_gpus_is_refused, EVERY_DEVICE)
{
    write_detector("batch=4\nsubdivisions=2\nmax_batches=1", "");
    program_setting here = {.folder = test_folder()};
    static const char *const lists[] = {"0,", ",1", "0,,1", "0 1", "-1", "all", "0,99999999999"};
    for (int i = 0; i < COUNT_OF(lists); i++)
        assert_refused(test_darknet(here, WORDS(TRAIN, "--gpus", lists[i])), "is not a list");
    assert_refused(test_darknet(here, WORDS(TRAIN, "--gpus", "0,1", "-nogpu")), "each choose");
    assert_refused(test_darknet(here, WORDS(TRAIN, "--gpus", "0,1", "-i", "2")), "each choose");
    program_result r = test_darknet(here, WORDS(TRAIN, "--gpus", "0,1000", "-i", "0"));
    assert_refused(r, "there is no GPU");
    assert_int_equal(occurrences(r.err, "The devices here are"), 1);
}
