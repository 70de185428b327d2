/* COCO's metrics, the report of eval, and data sets in COCO's and Ultralytics' forms. */
#include "support/commands.h"
#include "support/toy_detector.h"

#include "base/file.h"
#include "data/dataset.h"
#include "tasks/coco_score.h"

#include <jansson.h>
#include <string.h>

#define EVAL(...) TOY_RUN(NULL, "eval", "n.cfg", "w.weights", "--data", __VA_ARGS__)

static const coco_metrics *score_files(const char *truth_path, const char *results_path)
{
    coco_file truth, found;
    assert_ok(coco_read(&truth, test_arena(), truth_path, test_error()) &&
              coco_read_results(&found, test_arena(), results_path, &truth, test_error()));
    const coco_metrics *metrics = coco_score_files(test_arena(), &found, &truth, test_error());
    assert_ok(metrics);
    return &metrics[truth.category_count];
}

TEST(the_twelve_metrics_are_those_of_pycocotools)
{
    const coco_metrics *got = score_files(test_shared("real/coco-mini/ground-truth.json"),
                                          test_shared("real/coco-mini/detections.json"));
    json_t *stored =
               json_load_file(test_shared("real/coco-mini/expected-coco-metrics.json"), 0, NULL),
           *value;
    const char *key;
    int m = 0;
    json_object_foreach(json_object_get(stored, "detections.json"), key, value)
        assert_near(got->values[m++], json_number_value(value), 1e-12);
    assert_int_equal(m, COCO_METRICS);
    json_decref(stored);
}

static const char *write_coco(const char *name, const char *images, const char *annotations)
{
    return test_write(
        name,
        test_format("\xEF\xBB\xBF{\"annotations\": [\r\n%s],\r\n\"info\": {\"a\": [1]}, \"n\": 5,"
                    "\"images\": [%s], \"categories\": [{\"id\": 7, \"name\": \"ruby\"}, "
                    "{\"id\": 3, \"name\": \"jade\"}]}\r\n",
                    annotations, images));
}

#define IMAGE(id)                                                                                  \
    "{\"id\": " #id ", \"file_name\": \"a" #id ".png\", \"width\": 32, \"height\": 32}"
#define BOX(image, category, bbox, more)                                                           \
    "{\"image_id\": " #image ", \"category_id\": " #category ", \"bbox\": [" bbox "]" more "}"

/* The strongest result lies in a crowd. The next overlaps its truth by exactly 0.75, and so is
 * right at six overlaps of the ten. That truth's area is on the border of small and medium. */
TEST(crowds_and_borders_follow_cocos_rules)
{
    const char *truth = write_coco("t.json", IMAGE(0),
                                   BOX(0, 7, "0, 0, 40, 10", ", \"area\": 1024") "," BOX(
                                       0, 7, "100, 0, 99, 99", ", \"iscrowd\": 1"));
    test_write("r.json", "[" BOX(0, 7, "0, 0, 30, 10", ", \"score\": 0.5") "," BOX(
                             0, 7, "110, 9, 5, 5",
                             ", \"score\": 0.9") "," BOX(0, 8, "0, 0, 1, 1", ", \"score\": 1") "]");
    program_result r = succeeded(DARKNET("eval", "results", truth, test_path("r.json")));
    assert_string_equal(
        r.out, "COCO  AP 0.6000  AP50 1.0000  AP75 1.0000  APs 0.6000  APm 0.6000  APl none\n"
               "COCO  AR1 0.0000  AR10 0.6000  AR100 0.6000  ARs 0.6000  ARm 0.6000  ARl none\n");
    assert_contains(r.err, "category is not listed");
    assert_refused(DARKNET("eval", "results", test_path("r.json"), truth), "give annotations");
}

TEST(a_wrong_coco_file_is_refused_at_its_line)
{
    static const struct {
        const char *images, *annotations, *cause;
    } cases[] = {
        {IMAGE(0), "\n" BOX(1, 7, "0, 0, 1, 1", ""), "t.json:3: no image has the id 1"},
        {IMAGE(0), BOX(0, 9, "0, 0, 1, 1", ""), "t.json:2: no category has the id 9"},
        {IMAGE(0), BOX(0, 7, "0, 0, 1", ""), "t.json:2: a box lacks a field"},
        {IMAGE(0), BOX(0, 7, "0,\n0,\nNaN, 1", ""), "t.json:4: invalid token"},
        {IMAGE(0), BOX(0, 7, "0, 0, 1, 1", "") " {}", "t.json:2: a comma or ] is missing"},
        {IMAGE(0), BOX(0, 7, "0, 0, 900, 1", ""), "t.json:2: the box does not fit"},
        {IMAGE(0) "," IMAGE(0), "", "two images have the id 0"},
        {"{\"id\": \"a\"}", "", "t.json:3: an image lacks a field"},
        {"", "", "has no images"},
        {IMAGE(0), "", "has no boxes"},
        {IMAGE(9), "", "images="},
    };
    toy_write_image("a0.png", 0, 0, 0);
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *path = write_coco("t.json", cases[i].images, cases[i].annotations);
        assert_false(dataset_read(&(dataset){0}, test_arena(), path, NULL, 2, test_error()));
        assert_contains(test_error()->message, cases[i].cause);
    }
}

TEST(a_wrong_yaml_file_is_refused_at_its_line)
{
    static const char *const cases[][2] = {
        {"train: a\nnames:\n  0: x\n  2: y\n", "d.yaml:4: a class is missing"},
        {"names: [x, y]\nnc: 3\n", "d.yaml:2: nc is not"},
        {"train: a\n\tval: b\n", "d.yaml:2: "},
        {"train: [[a]]\n", "d.yaml:1: this is no path"},
        {"- a\n", "is not a data set"},
        {"", "is not a data set"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assert_false(data_file_read(&(data_file){0}, test_arena(),
                                    test_write("d.yaml", cases[i][0]), test_error()));
        assert_contains(test_error()->message, cases[i][1]);
    }
}

/* Image 0 is right. In 1 the jade is labelled as a ruby, and 2 has a jade that is not there. */
static void write_three_forms(void)
{
    static const char *const labels[] = {"0 0.125 0.125 0.25 0.25\n", "0 0.375 0.125 0.25 0.25\n",
                                         "0 0.625 0.125 0.25 0.25\n1 0.5 0.75 0.25 0.25\n"};
    toy_write_model(1);
    for (int i = 0; i < 3; i++) {
        toy_write_image(test_format("set/images/val/a%d.png", i), i, 0, i % 2);
        test_write(test_format("set/labels/val/a%d.txt", i), labels[i]);
    }
    test_write("valid.txt",
               "set/images/val/a0.png\nset/images/val/a1.png\nset/images/val/a2.png\n");
    write_coco("set/annotations/instances_val.json", IMAGE(2) "," IMAGE(0) "," IMAGE(1),
               BOX(0, 7, "0, 0, 8, 8", "") "," BOX(2, 7, "16, 0, 8, 8", "") "," BOX(
                   1, 7, "8, 0, 8, 8", "") "," BOX(2.0, 3.0, "12, 20, 8, 8",
                                                   "") "," BOX(0, 3, "20, 20, 9, 9",
                                                               ", \"iscrowd\": true"));
    test_write("coco.data", "train=set/annotations/instances_val.json\nvalid=set/annotations/"
                            "instances_val.json\nnames=o.names\n");
}

TEST(every_form_of_a_set_gives_the_same_scores_and_checks)
{
    write_three_forms();
    test_write("set/data.yaml",
               "\xEF\xBB\xBFpath: /on/another/machine # note\r\ntrain: images/val\r\nval: "
               "../images/val\r\n"
               "test:\r\nnames:\r\n  1: jade\r\n  0: 'ruby'\r\ndownload: |\r\n  exit 1\r\n");
    test_write("set/one.txt", "./images/val/a0.png\n");
    test_write("set/two.txt", "./images/val/a1.png\n./images/val/a2.png\n");
    test_write(
        "lists.YML",
        "path: set\ntrain: &both [one.txt, two.txt]\nval: *both\nnc: 2\nnames: [ruby, jade]\n");
    const char *expected = succeeded(EVAL("o.data")).out;
    assert_contains(expected, "COCO  AP 0.3317  AP50 0.3317");
    assert_contains(expected, "Best threshold 0.44  F1 0.5714  precision 0.6667  recall 0.5000\n");
    static const char *const forms[] = {"set/data.yaml", "lists.YML", "coco.data"};
    for (int i = 0; i < COUNT_OF(forms); i++) {
        assert_string_equal(succeeded(EVAL(forms[i])).out, expected);
        assert_contains(succeeded(TOY_RUN(NULL, "check", "n.cfg", "--set=batch=2",
                                          "--set=max_batches=1", "--data", forms[i]))
                            .out,
                        "3 images for training, and 3 for");
        succeeded(TOY_RUN(NULL, "train", "n.cfg", "--data", forms[i], "--set=batch=2", "--steps=1",
                          "--backup", test_format("b%d", i)));
        size_t size = 0;
        const char *first = test_read(test_path("b0/n_final.weights"), &size);
        assert_memory_equal(text_of(test_format("b%d/n_final.weights", i)), first, size);
    }
    program_result alone = succeeded(EVAL("set/annotations/instances_val.json"));
    assert_contains(alone.out,
                    "    0      1  0.0000  0.0000  jade\n"); /* in the order of the ids */
    assert_string_equal(alone.err, "");
    test_write("o.names", "jasper\njade\n");
    assert_refused(EVAL("coco.data"), "such as `ruby`");
}

TEST(a_box_within_a_crowd_is_no_mistake)
{
    write_three_forms();
    write_coco("set/annotations/instances_val.json", IMAGE(0) "," IMAGE(2),
               BOX(0, 7, "0, 0, 8, 8", "") "," BOX(2, 7, "0, 0, 32, 32", ", \"iscrowd\": 1"));
    assert_contains(succeeded(EVAL("coco.data", "--report=r")).out, "F1 1.0000");
    assert_string_equal(text_of("r/confusion.csv"), "true,found,count\n\"ruby\",\"ruby\",1\n");
}

TEST(detect_and_eval_results_give_what_eval_does)
{
    write_three_forms();
    const char *truth = "set/annotations/instances_val.json";
    succeeded(
        TOY_RUN(NULL, "detect", "n.cfg", "w.weights", truth, "--names=o.names", "--coco=r.json"));
    assert_contains(text_of("r.json"), "{\"image_id\":1,\"category_id\":3,");
    assert_contains(succeeded(EVAL("coco.data")).out,
                    succeeded(TOY_RUN(NULL, "eval", "results", truth, "r.json")).out);
    assert_refused(TOY_RUN(NULL, "detect", "n.cfg", "w.weights", truth, "--coco", truth),
                   "does not replace it");
}

TEST(the_report_shows_the_mistakes_and_keeps_names_as_text)
{
    write_three_forms();
    test_write("o.names", "=1+\"<b>\njade\n");
    test_write("r/worst-03.jpg", "of an earlier report");
    succeeded(EVAL("o.data", "--report", "r"));
    assert_string_equal(text_of("r/confusion.csv"),
                        "true,found,count\n\"'=1+\"\"<b>\",\"'=1+\"\"<b>\",2\n"
                        "\"'=1+\"\"<b>\",\"jade\",1\n\"jade\",,1\n");
    assert_contains(text_of("r/images.csv"),
                    "missed\n\"set/images/val/a1.png\",0,1,1\n\"set/images/val/a2.png\",1,0,1\n");
    assert_contains(text_of("r/curves.csv"),
                    "\n,\"all\",0.66,0.500000,0.666667,0.500000,0.571429\n,\"all\",0.67,0.000000,");
    assert_true(file_exists(test_path("r/worst-02.jpg")) &&
                !file_exists(test_path("r/worst-03.jpg")));
    assert_null(strstr(text_of("r/curves.svg"), "<b>"));
    assert_null(strstr(text_of("r/confusion.svg"), "<b>"));
    json_t *metrics = json_loads(text_of("r/metrics.json"), 0, NULL);
    double ap = 0;
    assert_int_equal(json_unpack(metrics, "{s[{s{sF}}]}", "classes", "coco", "AP", &ap), 0);
    assert_near(ap, 67.0 / 101, 1e-9);
    json_decref(metrics);
    succeeded(EVAL("o.data", "--report", "r", "--thresh", "0.9"));
    assert_contains(text_of("r/confusion.csv"), ",,3\n\"jade\",,1\n");
}
