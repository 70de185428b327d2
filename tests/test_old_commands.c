/* detector valid and recall, speed, and YOLOv1's commands, through the program. */
#include "support/toy_detector.h"

#include <jansson.h>
#include <string.h>

#define ON_SET(name, ...)                                                                          \
    TOY_RUN(NULL, "detector", name, "o.data", "n.cfg", "w.weights", __VA_ARGS__)

/* The second image's box touches the top and the right edge. */
static void set_up(const char *form)
{
    toy_write_model(1);
    toy_write_image("7.left.png", 1, 2, 0);
    toy_write_image("set_2014_042.png", 3, 0, 1);
    test_write("valid.txt", "7.left.png\nset_2014_042.png\n");
    test_write("o.data", test_format("names=o.names\nvalid=valid.txt\n%s\n", form));
}

static const char *written(program_result run, const char *name)
{
    if (run.status != 0) test_fail("status %d: %s", run.status, run.err);
    return test_read(test_path(name), NULL);
}

static const char *stops(program_result run)
{
    assert_int_equal(run.status, 1);
    assert_contains(run.err, "\n  fix: ");
    return run.err;
}

TEST(voc_results_have_a_file_for_each_class_and_count_pixels_from_one)
{
    set_up("");
    test_write("o.names", "ruby\njade/green\n");
    program_result run = ON_SET("valid", "-thresh", "0.99");
    assert_string_equal(written(run, "results/comp4_det_test_ruby.txt"),
                        "7 0.880792 9.000000 17.000000 17.000000 25.000000\n");
    assert_string_equal(written(run, "results/comp4_det_test_jade_green.txt"),
                        "set_2014_042 0.880792 25.000000 1.000000 32.000000 9.000000\n");
    test_write("o.names", "ruby\nruby\n");
    assert_contains(stops(ON_SET("valid", "-dont_show")), "two classes would share");
}

TEST(coco_results_take_each_images_number)
{
    set_up("eval=coco\nresults=out/put");
    assert_string_equal(written(ON_SET("valid", "-out", "mine"), "out/put/mine.json"),
                        "[\n{\"image_id\":7, \"category_id\":1, \"bbox\":[8.000000, 16.000000, "
                        "8.000000, 8.000000], \"score\":0.880792},\n"
                        "{\"image_id\":42, \"category_id\":2, \"bbox\":[24.000000, 0.000000, "
                        "8.000000, 8.000000], \"score\":0.880792}\n]\n");
    assert_string_equal(written(ON_SET("valid", "--min-score", "1"), "out/put/coco_results.json"),
                        "[\n]\n");
    test_write("valid.txt", "7.left.png\nb_07.png\n");
    assert_contains(stops(ON_SET("valid", "-dont_show")), "two images would have the id 7");
    test_write("valid.txt", "dog.png\n");
    assert_contains(stops(ON_SET("valid", "-dont_show")), "valid.txt:1: dog.png has no number");
}

TEST(the_other_forms_of_results)
{
    set_up("eval=imagenet");
    assert_contains(written(ON_SET("valid", "-dont_show"), "results/imagenet-detection.txt"),
                    "\n2 2 0.880792 24.000000 0.000000 32.000000 8.000000\n");
    set_up("eval=kitti");
    assert_string_equal(written(ON_SET("valid", "-dont_show"), "results/kitti_results/data/7.txt"),
                        "ruby -1 -1 -10 8.000000 16.000000 16.000000 24.000000 -1 -1 -1 -1000 "
                        "-1000 -1000 -10 0.880792\n");
    set_up("eval=bdd");
    json_t *records =
        json_loads(written(ON_SET("valid", "-dont_show"), "results/bdd_results.json"), 0, NULL);
    const char *name = "", *category = "";
    double right = 0, unused = 0;
    assert_int_equal(json_unpack(records, "[{ss ss s[FFF]} {}!]", "name", &name, "category",
                                 &category, "bbox", &unused, &unused, &right),
                     0);
    assert_string_equal(test_format("%s %s %g", name, category, right), "7 ruby 16");
    json_decref(records);
}

TEST(recall_counts_truths_with_a_box_of_any_class)
{
    set_up("");
    test_write("7.left.txt", "1 0.375 0.625 0.4 0.25\n");
    test_write("set_2014_042.txt", "1 0.875 0.125 0.25 0.25\n1 0.2 0.8 0.1 0.1\n");
    assert_contains(ON_SET("recall", "-dont_show").err,
                    "    0     1     1\tRPs/Img: 1.00\tIOU: 62.50%\tRecall:100.00%\n"
                    "    1     2     3\tRPs/Img: 1.00\tIOU: 54.17%\tRecall:66.67%\n");
}

TEST(speed_prints_darknets_lines)
{
    toy_write_model(1);
    const char *out = TOY_RUN(NULL, "speed", "n.cfg", "3").out;
    assert_contains(out, "\n3 evals, ");
    assert_contains(out, " sec/eval\nSpeed: ");
    assert_contains(stops(TOY_RUN(NULL, "speed", "n.cfg", "many")), "N cannot be");
}

/* One cell with one box, which always holds a dog: a quarter of the image a side, at its centre. */
static void set_up_yolov1(void)
{
    enum { CLASSES = 20, DOG = 11, OUTPUTS = CLASSES + 5 };
    struct {
        int32_t version[3], seen[2];
        float biases[OUTPUTS], kernel[OUTPUTS][3];
    } weights = {{0, 2, 5}, .biases = {[DOG] = 0.5f, [CLASSES] = 0.44f, 0.5f, 0.5f, 0.5f, 0.5f}};
    test_write_bytes("v1.weights", &weights, sizeof weights);
    test_write("v1.cfg",
               "[net]\nwidth=32\nheight=32\nchannels=3\nbatch=2\nmax_batches=2\n[avgpool]\n"
               "[connected]\noutput=25\nactivation=linear\n"
               "[detection]\nside=1\nnum=1\nclasses=20\ncoords=4\nsqrt=1\n");
    toy_write_image("a.png", 1, 2, 0);
    test_write("a.txt", "11 0.5 0.5 0.25 0.25\n");
}

TEST(yolov1_commands_have_darknets_names_and_paths)
{
    set_up_yolov1();
    assert_contains(
        TOY_RUN(NULL, "yolo", "test", "v1.cfg", "v1.weights", "a.png", "-ext_output").out,
        "\ndog: 22%\t(left_x:   12   top_y:   12   width:    8   height:    8)\n");
    assert_null(
        strstr(TOY_RUN(NULL, "yolo", "test", "v1.cfg", "v1.weights", "a.png", "-thresh", ".3").out,
               "dog"));
    assert_contains(stops(TOY_RUN(NULL, "coco", "test", "v1.cfg", "v1.weights", "a.png")),
                    "has 80 names");
    assert_contains(stops(TOY_RUN(NULL, "yolo", "valid", "v1.cfg", "v1.weights")),
                    "no file data/voc/2007_test.txt");

    static const char *const lists[] = {"data/voc/2007_test.txt", "data/voc.2007.test",
                                        "data/voc/train.txt"};
    for (int i = 0; i < COUNT_OF(lists); i++) test_write(lists[i], "a.png\n");
    assert_contains(written(TOY_RUN(NULL, "yolo", "valid", "v1.cfg", "v1.weights"),
                            "results/comp4_det_test_dog.txt"),
                    "a 0.220000 13.0");
    assert_contains(TOY_RUN(NULL, "yolo", "recall", "v1.cfg", "v1.weights").err,
                    "IOU: 100.00%\tRecall:100.00%");
    assert_non_null(written(TOY_RUN(NULL, "yolo", "train", "v1.cfg"), "backup/v1_final.weights"));
}
