/* darknet check, and the limits on input. */
#include "support/input_rows.h"
#include "support/network.h"
#include "support/toy_detector.h"

#include "base/file.h"
#include "base/input_limits.h"
#include "train/trainer.h"

#include <stdio.h>
#include <string.h>

#define CHECK "check n.cfg w.weights --data o.data"

static void split_the_set(void)
{
    input_write_clean_case();
    test_write("train.txt", "img/a0.png\nimg/a1.png\nimg/a2.png\nimg/a3.png\nimg/a4.png\n");
    test_write("valid.txt", "img/a5.png\nimg/a6.png\nimg/a7.png\n");
}

TEST(a_sound_project_passes_and_nothing_is_written)
{
    split_the_set();
    program_result r = input_run(CHECK);
    assert_string_equal(r.err, "");
    assert_int_equal(r.status, 0);
    assert_contains(r.out, "5 images for training, and 3 for validation");
    assert_contains(r.out, "    0         3           1  ruby\n");
    assert_contains(r.out, "nearest anchor by 1.00");
    assert_false(file_exists(test_path("backup")));
    assert_contains(input_run("check n.cfg").out, "add --data");
}

DEVICE_TEST(a_step_is_planned_without_taking_its_memory, CPU_ONLY)
{
    input_write_clean_case();
    net *n = network_load(test_device(), test_path("n.cfg"), NULL);
    train_task task = {.only_checked = true, .max_boxes = 1};
    plan_set plans = {0};
    assert_ok(trainer_open_plans(&plans, test_arena(), n, &task, NULL, 0, test_error()));
    plan_set_close(&plans);
    assert_int_equal(n->workspace_bytes, 0);
}

TEST(faults_in_every_part_are_listed_in_one_run)
{
    static const char *const faults[] = {"n.cfg:5:",       "w.weights: is empty", "o.names: has 1",
                                         "img/a0.txt:1:",  "img/a7.txt:1:",       "train.txt:2:",
                                         "4 checks failed"};
    split_the_set();
    input_edit((file_edit){"n.cfg", .from = "batch=8", .to = "batch=1"});
    test_write("w.weights", "");
    test_write("o.names", "ruby\n");
    test_write("img/a0.txt", "7 .5 .5 .2 .2\n");
    test_write("img/a7.txt", "0 .5 .5 .2\n");
    test_write("img/a1.png", "text");
    program_result r = input_run(CHECK);
    assert_int_equal(r.status, 1);
    for (int i = 0; i < COUNT_OF(faults); i++) assert_contains(r.err, faults[i]);
}

TEST(what_will_train_badly_is_pointed_out)
{
    split_the_set();
    input_edit((file_edit){"n.cfg", .from = "anchors=8,8", .to = "anchors=30,30"});
    input_edit((file_edit)APPEND("img/a0.txt", "0 .5 .5 .05 .5\n"));
    test_write("img/a6.txt", "");
    toy_write_image("img/a5.png", 2, 1, 0); /* a2.png, under another name */
    program_result r = input_run(CHECK);
    assert_int_equal(r.status, 0);
    assert_contains(r.err, "img/a0.png: 1.6 x 16.0");
    assert_contains(r.err, "flatters the scores: 1\n  img/a2.png is img/a5.png");
    assert_contains(r.err, "no box in training or in validation: 1\n  0: ruby");
    assert_contains(r.out, "These would give");
}

DEVICE_TEST(show_draws_the_samples_with_their_boxes, EVERY_DEVICE)
{
    enum { SIDE = 256, CENTRE = 5 * SIDE / 8, BOTTOM = 6 * SIDE / 8 };
    split_the_set();
    toy_write_image("img/a0.png", 2, 2, 0);
    test_write("img/a0.txt", "0 .625 .625 .25 .25\n");
    test_write("train.txt", "img/a0.png\n");
    input_edit((file_edit){"n.cfg", .from = "=32", .to = "=256\nflip=0"});
    input_edit((file_edit)APPEND("n.cfg", "jitter=0\n"));
    const char *const words[] = {"check",
                                 "n.cfg",
                                 "--data",
                                 "o.data",
                                 "--show",
                                 "--device",
                                 test_device()->is_gpu ? "gpu" : "cpu",
                                 NULL};
    assert_int_equal(test_darknet((program_setting){.folder = test_folder()}, words).status, 0);
    image sheet;
    assert_ok(image_read(&sheet, test_path("batch.jpg"), 3, test_error()));
    int width = sheet.width, spot = image_pixel(&sheet, CENTRE, CENTRE)[0], frame = 0;
    int outside = image_pixel(&sheet, CENTRE, BOTTOM + 16)[0];
    for (int c = 0; c < 3; c++) frame = MAX(frame, image_pixel(&sheet, CENTRE, BOTTOM - 1)[c]);
    image_free(&sheet);
    assert_in_range(width, 4 * SIDE, 5 * SIDE - 1);
    assert_true(spot > 240 && frame > 100 && outside < 20);
}

/* `format` takes the number of each copy. */
static const char *repeat(const char *format, int times)
{
    char *text = test_alloc((size_t)times + 1, strlen(format) + 8), *end = text;
    for (int i = 0; i < times; i++) end += sprintf(end, format, i);
    return text;
}

static void assert_refused(const char *command, const char *cause)
{
    program_result r = input_run_capped(command);
    assert_int_equal(r.status, 1);
    assert_contains(r.err, cause);
}

TEST(a_cfg_past_a_limit_is_refused)
{
    const struct {
        const char *rest, *cause;
    } cases[] = {
        {repeat("%08d", LIMIT_LINE_BYTES / 8 + 1), "n.cfg:5: is longer than the limit"},
        {repeat("key%d=1\n", LIMIT_SECTION_KEYS), "n.cfg:1002: is past the limit of 1000 keys"},
        {repeat("[avgpool] #%d\n", LIMIT_LAYERS + 1), "10001 layers"},
        {"[repeat]\ntimes=1001\n[avgpool]\n[end]\n", "times=1001 is too large"},
        {test_format("[repeat]\ntimes=1000\n%s[end]\n", repeat("[activation] #%d\n", 30)),
         "more than 20000 layers"},
        {repeat("[upsample] #%d\nstride=8\n", 9), "past the limits"},
        {"[conv]\nfilters=32768\n[conv]\nfilters=16384\nsize=3\n",
         "n.cfg:7: [conv] brings the network past"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        test_write("n.cfg", test_format("[net]\nwidth=8\nheight=8\nchannels=3\n%s", cases[i].rest));
        assert_refused("check n.cfg", cases[i].cause);
    }
}

TEST(boxes_are_read_up_to_their_limit)
{
    split_the_set();
    test_write("img/a5.txt", repeat("0 0.%06d 0.5 0.2 0.2\n", LIMIT_IMAGE_BOXES + 1));
    assert_refused("eval n.cfg w.weights --data o.data",
                   "a5.txt:100001: is past the limit of 100000 boxes");
}
