/* The command line, and detect and eval, through the program. */
#include "support/toy_detector.h"

#include "base/file.h"

#include <jansson.h>
#include <string.h>

#define DETECT(...) TOY_RUN(NULL, "detect", "n.cfg", "w.weights", __VA_ARGS__)
#define TEST_WITH(text, ...)                                                                       \
    TOY_RUN(text, "detector", "test", "o.data", "n.cfg", "w.weights", __VA_ARGS__)
#define RUBY_LINE "ruby: 88%\t(left_x:    8   top_y:   16   width:    8   height:    8)\n"

static void set_up(void)
{
    toy_write_model(1);
    toy_write_image("a.png", 1, 2, 0);
    toy_write_image("b.png", 3, 0, 1);
}

static const char *succeeds(program_result run)
{
    if (run.status != 0) test_fail("status %d: %s", run.status, run.err);
    return run.out;
}

static const char *stops(program_result run)
{
    assert_int_equal(run.status, 1);
    assert_contains(run.err, "\n  fix: ");
    return run.err;
}

static bool exists(const char *name)
{
    return file_exists(test_path(name));
}

TEST(help_lists_commands_options_and_an_example)
{
    const char *overview = succeeds(DARKNET("--help"));
    assert_contains(overview, "detector map DATA CFG WEIGHTS");
    assert_contains(overview, "--precision");
    assert_contains(overview, "example:");
    assert_contains(succeeds(DARKNET("detector", "test", "-h")), "-ext_output");
    program_result bare = test_darknet((program_setting){0}, (const char *const[]){NULL});
    assert_int_equal(bare.status, 1);
    assert_string_equal(bare.err, overview);
}

TEST(a_mistyped_command_is_offered_the_right_one)
{
    assert_contains(stops(DARKNET("detector", "tset", "o.data")), "write darknet detector test");
    assert_contains(stops(DARKNET("detcet")), "write darknet detect\n");
    assert_contains(stops(DARKNET("detector")), "darknet --help");
    assert_contains(stops(DARKNET("daydream", "a", "b")), "'daydream' is not a command");
}

TEST(demonstrations_and_streaming_are_refused_by_name)
{
    assert_contains(stops(DARKNET("nightmare", "a", "b")), "'nightmare' is one of Darknet's old");
    assert_contains(stops(DARKNET("-i", "0", "detector", "demo", "o.data", "-c", "0")),
                    "cameras are not read");
    assert_contains(stops(TEST_WITH(NULL, "-json_port", "8070")), "-json_port is not supported");
}

TEST(operands_are_checked_for_count_and_order)
{
    const char *usage = "darknet detector map DATA CFG WEIGHTS";
    assert_contains(stops(DARKNET("detector", "map", "o.data", "n.cfg")), "WEIGHTS is missing");
    assert_contains(stops(DARKNET("detector", "map", "o.data", "w.weights", "n.cfg")), usage);
    assert_contains(stops(DARKNET("detector", "map", "o.data", "n.cfg", "w.weights", "x")),
                    "too many");
    assert_contains(stops(DARKNET("detector", "test", "o.data", "n.cfg", "a.JPG")),
                    "where WEIGHTS belongs");
}

TEST(a_flag_has_several_spellings_and_may_stand_anywhere)
{
    set_up();
    assert_contains(succeeds(TEST_WITH(NULL, "a.png", "-thresh", "0.8")), "ruby");
    assert_null(strstr(succeeds(TEST_WITH(NULL, "a.png", "--thresh", "0.9")), "ruby"));
    assert_null(strstr(succeeds(TEST_WITH(NULL, "-thresh=0.9", "a.png")), "ruby"));
    assert_contains(succeeds(TOY_RUN(NULL, "-thresh", "0.8", "detector", "--ext-output", "test",
                                     "o.data", "n.cfg", "w.weights", "a.png")),
                    RUBY_LINE);
    toy_write_image("-c.png", 1, 2, 0);
    assert_contains(succeeds(TEST_WITH(NULL, "--", "-c.png")), "ruby");
}

TEST(a_wrong_flag_or_value_stops)
{
    assert_contains(stops(TEST_WITH(NULL, "-tresh", "0.4")), "write -thresh");
    assert_contains(stops(TEST_WITH(NULL, "\xE2\x80\x93thresh", "0.4")),
                    "write -thresh, with a plain hyphen");
    assert_contains(stops(TEST_WITH(NULL, "-thresh")), "needs a value");
    assert_contains(stops(TEST_WITH(NULL, "-out", "-dont_show")), "needs a value");
    assert_contains(stops(TEST_WITH(NULL, "-ext_output=0")), "takes no value");
    assert_contains(stops(TEST_WITH(NULL, "-i", "0")), "each choose the device");
    static const char *const values[] = {"40", "0,4", "-0.1", "nan"};
    for (int i = 0; i < COUNT_OF(values); i++)
        assert_contains(stops(TEST_WITH(NULL, "-thresh", values[i])), "from 0 to 1, such as 0.4");
}

TEST(names_come_from_the_first_source_that_has_them)
{
    set_up();
    assert_contains(succeeds(DETECT("a.png")), "\nclass 0: 88%");
    test_write("cfg/coco.data", "names=cfg/coco.names\n");
    test_write("cfg/coco.names", "one\ntwo\nthree\n");
    assert_contains(succeeds(DETECT("a.png")), "\nclass 0: 88%");
    assert_contains(stops(DETECT("a.png", "--names", "cfg/coco.names")), "has 3 names");
    test_write("cfg/coco.names", "one\ntwo\n");
    assert_contains(succeeds(DETECT("a.png")), "\none: 88%");
    assert_contains(succeeds(DETECT("a.png", "--data", "o.data")), RUBY_LINE);
    test_write("n.cfg", test_format("[net]\ndata=o.data%s",
                                    test_read(test_path("n.cfg"), NULL) + strlen("[net]")));
    assert_contains(succeeds(DETECT("a.png")), RUBY_LINE);
    assert_contains(succeeds(DETECT("a.png", "--names", "cfg/coco.names")), "\none: 88%");
}

TEST(no_picture_replaces_another_or_an_input)
{
    set_up();
    toy_write_image("more/a.png", 0, 0, 1);
    const char *inputs[] = {toy_write_image("predictions.jpg", 0, 0, 1),
                            toy_write_image("predictions/a.boxes.jpg", 0, 0, 1)};
    succeeds(DETECT("predictions.jpg"));
    assert_true(exists("predictions-1.jpg"));
    succeeds(DETECT("a.png", "more", "b.png", "./predictions/a.boxes.jpg"));
    assert_true(exists("predictions/a-1.boxes.jpg") && exists("predictions/a-2.boxes.jpg") &&
                exists("predictions/b.boxes.jpg"));
    for (int i = 0; i < COUNT_OF(inputs); i++)
        assert_memory_equal(test_read(inputs[i], NULL), "\x89PNG", 4);
    assert_contains(stops(DETECT("--json", "a.png", "b.png")), "does not replace it");
}

TEST(an_unreadable_image_is_reported_and_the_rest_go_on)
{
    set_up();
    test_write("text.jpg", "not an image");
    program_result run =
        TEST_WITH(NULL, "none.jpg", "a.png", "text.jpg", "b.png", "-out", "r.json");
    assert_contains(stops(run), "none.jpg");
    assert_contains(run.err, "text.jpg");
    assert_contains(run.out, "ruby: 88%\n");
    assert_contains(run.out, "jade: 88%\n");
    json_t *frames = json_load_file(test_path("r.json"), 0, NULL);
    assert_int_equal(json_array_size(frames), 2);
    assert_int_equal(json_integer_value(json_object_get(json_array_get(frames, 1), "frame_id")), 4);
    json_decref(frames);
}

TEST(paths_come_from_standard_input_after_a_prompt)
{
    set_up();
    const char *long_name = test_format("%0200d/%0200d.png", 1, 2);
    toy_write_image(long_name, 3, 0, 1);
    const char *out = succeeds(TEST_WITH(test_format("\xEF\xBB\xBF"
                                                     "a.png  \r\n\r\n\"%s\"",
                                                     long_name),
                                         "-ext_output"));
    assert_contains(out,
                    "Enter Image Path:  Detection layer: 5 - type = 28 \na.png: Predicted in ");
    assert_contains(out, RUBY_LINE "Enter Image Path: ");
    assert_contains(out, "jade: 88%");
    assert_true(exists("predictions.jpg") && !exists("predictions"));
    succeeds(TOY_RUN("a.png\nb.png\n", "detect", "n.cfg", "w.weights"));
    assert_true(exists("predictions/a.boxes.jpg") && exists("predictions/b.boxes.jpg"));
}

TEST(json_is_valid_for_any_name)
{
    set_up();
    const char *name = "12\" \\x\xFF\x1B\xE7\x8C\xAB\xE7\x8C.png";
    toy_write_image(name, 1, 2, 0);
    test_write("o.names", "caf\xC3\xA9 \"\xE9\ndont_show\n");
    const char *out = succeeds(TEST_WITH(NULL, name, "b.png", "-out", "r.json"));
    assert_null(strchr(out, '\x1B'));
    assert_null(strstr(out, "dont_show"));
    json_t *frames = json_load_file(test_path("r.json"), 0, NULL);
    const char *path = "", *class_name = "";
    double x = 0;
    assert_int_equal(json_unpack(frames, "[{ss s[{ss s{sF}}]} {s[!]}]", "filename", &path,
                                 "objects", "name", &class_name, "relative_coordinates", "center_x",
                                 &x, "objects"),
                     0);
    assert_string_equal(path, "12\" \\x\xEF\xBF\xBD\x1B\xE7\x8C\xAB\xEF\xBF\xBD\xEF\xBF\xBD.png");
    assert_string_equal(class_name, "caf\xC3\xA9 \"\xEF\xBF\xBD");
    assert_near(x, 0.375, 0);
    json_decref(frames);
}

TEST(json_that_cannot_be_written_is_a_failure)
{
    set_up();
    assert_contains(stops(DETECT("a.png", "--json", "none/r.json")), "none/r.json");
    assert_false(exists("predictions.jpg"));
    assert_contains(stops(DETECT("a.png", "--json", "/dev/full")), "cannot be written");
}

TEST(saved_labels_keep_those_that_exist)
{
    set_up();
    test_write("b.txt", "mine");
    program_result run = TEST_WITH(NULL, "a.png", "b.png", "-save_labels");
    succeeds(run);
    assert_contains(run.err, "b.txt");
    assert_string_equal(test_read(test_path("a.txt"), NULL), "0 0.3750 0.6250 0.2500 0.2500\n");
    assert_string_equal(test_read(test_path("b.txt"), NULL), "mine");
    succeeds(TEST_WITH(NULL, "b.png", "-save_labels", "-replace_labels"));
    assert_string_equal(test_read(test_path("b.txt"), NULL), "1 0.8750 0.1250 0.2500 0.2500\n");
    toy_write_image("c.txt", 0, 0, 0);
    assert_contains(stops(TEST_WITH("c.txt", "-save_labels", "-replace_labels")),
                    "its own label file");
}

/* The ruby is labelled with an IoU of 0.625. Of the two jades, one is not in its picture. */
static void set_up_labels(void)
{
    set_up();
    test_write("valid.txt", "a.png\nnone.png\nb.png\n");
    test_write("a.txt", "0 0.375 0.625 0.4 0.25\n");
    test_write("b.txt", "1 0.875 0.125 0.25 0.25\n1 0.2 0.8 0.1 0.1\n");
}

TEST(eval_gives_two_overlaps_and_says_what_it_covers)
{
    set_up_labels();
    const char *out = succeeds(TOY_RUN(NULL, "eval", "n.cfg", "w.weights", "--data", "o.data"));
    assert_contains(out,
                    "    0      1  1.0000  0.0000  ruby\n    1      2  0.5000  0.5000  jade\n");
    assert_contains(out, "mAP50 0.7500  mAP75 0.2500  on 2 of 3 images with 3 boxes\n");
    assert_contains(
        succeeds(TOY_RUN(NULL, "eval", "n.cfg", "w.weights", "--data", "o.data", "--iou", "0.6")),
        "\nmAP60 0.7500  on");
    assert_contains(stops(TOY_RUN(NULL, "eval", "n.cfg", "w.weights")), "--data FILE");
}

TEST(detector_map_prints_darknets_lines)
{
    set_up_labels();
    const char *out =
        succeeds(TOY_RUN(NULL, "detector", "map", "o.data", "n.cfg", "w.weights", "-points", "11"));
    assert_contains(out,
                    "\n detections_count = 2, unique_truth_count = 3  \n"
                    "class_id = 0, name = ruby, ap = 100.00%   \t (TP = 1, FP = 0) \n"
                    "class_id = 1, name = jade, ap = 54.55%   \t (TP = 1, FP = 0) \n"
                    "\n for conf_thresh = 0.25, precision = 1.00, recall = 0.67, F1-score = 0.80 \n"
                    " for conf_thresh = 0.25, TP = 2, FP = 0, FN = 1, average IoU = 81.25 % \n"
                    "\n IoU threshold = 50 %, used 11 Recall-points \n"
                    " mean average precision (mAP@0.50) = 0.772727, or 77.27 % \n");
}

TEST(a_difficult_box_is_left_out_of_the_ranking)
{
    set_up_labels();
    test_write("b.txt", "1 0.2 0.8 0.1 0.1\n");
    test_write("o.data", "valid=valid.txt\ndifficult=hard.txt\n");
    test_write("hard.txt", "hard/a.png\nhard/none.png\nhard/b.png\n");
    test_write("hard/b.txt", "1 0.875 0.125 0.25 0.25\n");
    const char *out = succeeds(TOY_RUN(NULL, "detector", "map", "o.data", "n.cfg", "w.weights"));
    assert_contains(out, "detections_count = 1,");
    assert_contains(out, "TP = 1, FP = 1, FN = 1"); /* but not out of Darknet's counts */
}
