/* Training, through the program. */
#include "support/commands.h"

#include "base/file.h"
#include "base/random.h"
#include "data/image.h"

#include <stdlib.h>
#include <string.h>

enum { SIDE = 48, BATCH = 8, TRAIN_IMAGES = 48, VALID_IMAGES = 16 };

/* A red or a green rectangle on noise. */
static void write_example(int number)
{
    random_stream r = random_start(1, (uint64_t)number);
    image im = {test_alloc((size_t)SIDE * SIDE, IMAGE_PIXEL_BYTES), .width = SIDE, .height = SIDE};
    for (size_t i = 0; i < image_bytes(&im); i++) im.pixels[i] = (uint8_t)random_below(&r, 100);
    int w = 14 + random_below(&r, 8), h = 14 + random_below(&r, 8);
    int left = random_below(&r, SIDE - w), top = random_below(&r, SIDE - h);
    for (int i = 0; i < w * h; i++) image_pixel(&im, left + i % w, top + i / w)[number % 2] = 255;
    test_write(test_format("img/%d.txt", number),
               test_format("%d %f %f %f %f\n", number % 2, (left + w / 2.0) / SIDE,
                           (top + h / 2.0) / SIDE, (double)w / SIDE, (double)h / SIDE));
    assert_ok(image_write(&im, test_path(test_format("img/%d.png", number)), test_error()));
}

static void write_list(const char *name, int first, int count)
{
    const char *list = "";
    for (int i = first; i < first + count; i++) {
        write_example(i);
        list = test_format("%simg/%d.png\n", list, i);
    }
    test_write(name, list);
}

static void write_cfg(const char *net_keys, const char *yolo_keys)
{
    static const char layer[] = "[convolutional]\nbatch_normalize=1\nfilters=16\nsize=3\nstride=2\n"
                                "pad=1\nactivation=mish\n";
    test_write("n.cfg",
               test_format("[net]\nwidth=32\nheight=32\nchannels=3\n%s\n%s%s%s"
                           "[convolutional]\nfilters=7\nsize=1\nactivation=linear\n"
                           "[yolo]\nclasses=2\nnum=1\nmask=0\nanchors=12,12\njitter=.1\n%s",
                           net_keys, layer, layer, layer, yolo_keys));
}

#define SCHEDULE "batch=8\nmax_batches=300\nburn_in=10\npower=1\npolicy=poly\n"
#define USUAL SCHEDULE "learning_rate=.01\n"

static void write_project(const char *net_keys, const char *yolo_keys)
{
    write_list("train.txt", 0, TRAIN_IMAGES);
    write_list("valid.txt", TRAIN_IMAGES, VALID_IMAGES);
    test_write("o.names", "red\ngreen\n");
    test_write("o.data", "train=train.txt\nvalid=valid.txt\nnames=o.names\nbackup=out/run/\n");
    write_cfg(net_keys, yolo_keys);
}

#define RUN(...) RUN_IN_FOLDER(NULL, __VA_ARGS__)
#define TRAIN(...) RUN("train", "--data", "o.data", "n.cfg", __VA_ARGS__)

static bool same_bytes(const char *name, const char *other_name)
{
    size_t size, other_size;
    const char *bytes = test_read(test_path(name), &size);
    const char *other = test_read(test_path(other_name), &other_size);
    return size == other_size && memcmp(bytes, other, size) == 0;
}

static uint64_t steps_in(const char *name)
{
    uint64_t seen;
    memcpy(&seen, test_read(test_path(name), NULL) + 3 * sizeof(int32_t), sizeof seen);
    return seen / BATCH;
}

DEVICE_TEST(learns_and_reports_what_eval_finds, EVERY_DEVICE)
{
    write_project(USUAL, "");
    program_result r = succeeded(TRAIN("--seed", "1"));
    assert_string_equal(r.err, "");
    assert_null(strpbrk(r.out, "\r\033"));
    assert_contains(r.out, "step 100/300  loss ");
    assert_contains(r.out, " detect n.cfg out/run/n_best.weights img/48.png --data o.data\n");
    assert_contains(r.out, "Scores on 16 validation images");
    double reported = number_after(strstr(r.out, "Scores on"), "mAP50");
    assert_true(reported > 0.8);
    assert_int_equal(steps_in("out/run/n_final.weights"), 300);
    assert_true(same_bytes("out/run/n_final.weights", "out/run/n_last.weights"));

    r = succeeded(RUN("detector", "map", "o.data", "n.cfg", "out/run/n_final.weights"));
    assert_near(number_after(r.out, "(mAP@0.50) = "), reported, 0.0005);
}

DEVICE_TEST(the_same_seed_gives_the_same_bytes, EVERY_DEVICE)
{
    write_project("batch=8\nsubdivisions=2\nmax_batches=150\nmosaic=1\nhue=.1\nresize_step=8",
                  "random=1\nresize=1.5");
    succeeded(TRAIN("--seed", "1", "--backup", "a"));
    succeeded(TRAIN("--seed", "2", "--backup", "b"));
    assert_false(same_bytes("a/n_final.weights", "b/n_final.weights"));
    /* This run neither validates nor saves at the same steps. */
    program_result r = succeeded(RUN("detector", "train", "o.data", "n.cfg", "-seed", "1"));
    assert_contains(r.out, "Resizing, random_coef = 1.40 \n\n 56 x 56 \n");
    assert_true(same_bytes("a/n_final.weights", "out/run/n_final.weights"));
}

DEVICE_TEST(a_snapshot_holds_exactly_its_step, EVERY_DEVICE)
{
    write_project("batch=8\nmax_batches=30", "");
    test_write("o.data", "train=train.txt\nvalid=valid.txt\nsaveweights=7");
    succeeded(TRAIN("--backup", "long"));
    succeeded(TRAIN("--backup", "short", "--steps", "14"));
    assert_true(same_bytes("long/n_14.weights", "short/n_final.weights"));
}

/* In so short a run, the average is the weights of the middle step for good. */
DEVICE_TEST(the_average_is_saved_beside_the_weights, EVERY_DEVICE)
{
    enum { HEADER = 20, FIRST_BIASES = 16 };
    write_project(USUAL "ema_alpha=.9", "");
    test_write("o.data", "train=train.txt\nvalid=valid.txt\nsaveweights=10");
    assert_contains(succeeded(TRAIN("--steps", "20")).err, "ema_alpha has no effect");
    const float *middle = (float *)(test_read(test_path("backup/n_10.weights"), NULL) + HEADER);
    const float *average = (float *)(test_read(test_path("backup/n_ema.weights"), NULL) + HEADER);
    for (int i = 0; i < FIRST_BIASES; i++) assert_near(average[i], middle[i], 1e-6);
    assert_false(same_bytes("backup/n_ema.weights", "backup/n_last.weights"));
}

DEVICE_TEST(a_new_run_moves_an_earlier_one_aside, CPU_ONLY)
{
    write_project(USUAL, "");
    succeeded(TRAIN("--steps", "20"));
    test_write("out/run/n_other_final.weights", "another cfg's");
    program_result r = succeeded(TRAIN("out/run/n_final.weights", "--steps", "5", "-clear", "1"));
    assert_contains(r.err, "out/run/n_earlier_1");
    assert_int_equal(steps_in("out/run/n_final.weights"), 5);
    assert_int_equal(steps_in("out/run/n_earlier_1/n_final.weights"), 20);
    assert_int_equal(steps_in("out/run/n_earlier_1/n_best.weights"), 20);
    assert_true(file_exists(test_path("out/run/n_other_final.weights")));
}

DEVICE_TEST(resuming_keeps_a_better_best, EVERY_DEVICE)
{
    write_project(USUAL, "");
    succeeded(TRAIN("--backup", "good"));
    succeeded(TRAIN("--steps", "2"));
    size_t size;
    const char *good = test_read(test_path("good/n_best.weights"), &size);
    test_write_bytes("out/run/n_best.weights", good, size);
    assert_contains(succeeded(TRAIN("out/run/n_last.weights", "--steps", "4")).out, "after step 2");
    assert_int_equal(steps_in("out/run/n_last.weights"), 4);
    assert_true(same_bytes("out/run/n_best.weights", "good/n_best.weights"));
    assert_refused(TRAIN("out/run/n_last.weights", "--steps", "4"), "--clear");
}

DEVICE_TEST(divergence_stops_the_run_and_touches_no_file, EVERY_DEVICE)
{
    write_project(SCHEDULE "learning_rate=1e30", "");
    test_write("out/run/n_last.weights", "earlier");
    program_result r = TRAIN("--seed", "1");
    assert_refused(r, "learning_rate");
    assert_true(number_after(r.err, "not finite at step ") < 20);
    assert_string_equal(test_read(test_path("out/run/n_last.weights"), NULL), "earlier");
    assert_false(file_exists(test_path("out/run/n_final.weights")));
}

DEVICE_TEST(what_cannot_be_honoured_is_refused_before_any_file_is_made, CPU_ONLY)
{
    static const struct {
        const char *keys, *cause;
    } cases[] = {

        {"batch=1\nmax_batches=9", "n.cfg:5"},
        {"batch=8", "max_batches"},
    };
    write_project(USUAL, "");
    assert_refused(RUN("train", "n.cfg"), "--data");
    assert_refused(TRAIN("--backup", "o.names"), "o.names");
    for (int i = 0; i < COUNT_OF(cases); i++) {
        write_cfg(cases[i].keys, "");
        assert_refused(TRAIN("--seed", "1"), cases[i].cause);
    }
    assert_false(file_exists(test_path("out")));
}

DEVICE_TEST(darknets_spelling_prints_its_lines, CPU_ONLY)
{
    write_project(USUAL, "");
    program_result r = succeeded(
        RUN("detector", "train", "o.data", "n.cfg", "-map", "-dont_show", "--steps", "120"));
    assert_null(strpbrk(r.out, "\033\a"));
    assert_contains(r.out, " avg loss, 0.001000 rate, ");
    assert_contains(r.out, " seconds, 8 images, -1.000000 hours left\n");
    assert_near(number_after(r.out, "\n 1: "), number_after(strstr(r.out, "\n 1: "), ", "), 0);
    assert_contains(r.out, "\n (next mAP calculation at 100 iterations) \n 100: ");
    assert_contains(r.out, "class_id = 1, name = green, ap = ");
    assert_contains(r.out, "\n mean_average_precision (mAP@0.50) = ");
    assert_contains(r.out, "New best mAP!\n");
    assert_contains(r.err, "v3 (mse loss, Normalizer: (iou: 0.75, obj: 1.00, cls: 1.00) Region 4 ");
    assert_contains(r.err, "\nTotal BFLOPS ");
    assert_contains(r.err, " total_bbox = 8, rewritten_bbox = 0.000000 % \n");
    assert_contains(r.err, "Saving weights to out/run/n_final.weights\n");
}
