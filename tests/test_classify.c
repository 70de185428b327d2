/* Classification, and darknet init, through the program. */
#include "support/commands.h"

#include "base/file.h"
#include "base/random.h"
#include "data/classes.h"
#include "data/folder.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SIDE = 16, CLASSES = 3 };
static const char *const kinds[CLASSES] = {"columns", "plain", "rows"};

static void write_example(const char *name, int kind, int number)
{
    random_stream r = random_start((uint64_t)kind, (uint64_t)number);
    int width = SIDE + number % 5;
    image im = {test_alloc((size_t)width * SIDE, IMAGE_PIXEL_BYTES), width, .height = SIDE};
    for (int at = 0; at < width * SIDE; at++) {
        int x = at % width, y = at / width, stripe = kind == 1 ? 0 : (kind ? y : x) / 2 % 2;
        memset(image_pixel(&im, x, y), 150 * stripe + random_below(&r, 100), 3);
    }
    assert_ok(image_write(&im, test_write(name, ""), test_error()));
}

/* Returns a list of the images. */
static const char *write_classes(const char *folder, int first, int count)
{
    const char *list = "";
    for (int kind = 0; kind < CLASSES; kind++)
        for (int i = first; i < first + count; i++) {
            const char *name = test_format("%s/%s/%02d.png", folder, kinds[kind], i);
            write_example(name, kind, i);
            list = test_format("%s%s\n", list, name);
        }
    return list;
}

static void write_project(int channels)
{
    test_write("train.txt", write_classes("set/train", 0, 10));
    test_write("valid.txt", write_classes("set/val", 10, 4));
    test_write("labels.txt", "columns\nplain\nrows\n");
    test_write("lists.data", "train=train.txt\nvalid=valid.txt\nlabels=labels.txt\ntop=2");
    test_write("folders.data", "train=set/train\nvalid=set/val\ntop=2");
    test_write("n.cfg",
               test_format("[net]\ndata=folders.data\nwidth=16\nheight=16\nchannels=%d\nbatch=8\n"
                           "max_batches=150\nlearning_rate=.05\nmax_crop=18\nangle=5\ncutmix=1\n"
                           "[conv]\nbatch_normalize=1\nfilters=8\nsize=3\nactivation=relu\n"
                           "[avgpool]\n[connected]\noutput=3\nactivation=linear\n[softmax]\n",
                           channels));
}

#define RUN(...) RUN_IN_FOLDER(NULL, __VA_ARGS__)

DEVICE_TEST(learns_alike_from_folders_and_from_darknets_lists, EVERY_DEVICE)
{
    for (int channels = 1; channels <= 3; channels += 2) {
        write_project(channels);
        program_result r = succeeded(RUN("train", "n.cfg", "--backup", "a"));
        assert_contains(r.out, "Scores on 12 validation images:\n  top-1 1.000  top-2 1.000");
        assert_contains(r.out, " classify n.cfg a/n_best.weights set/val/columns/10.png\n");

        r = succeeded(RUN("classifier", "train", "lists.data", "n.cfg", "-dont_show", "-topk"));
        assert_contains(r.out, " seconds\n1, 0.267: ");
        assert_contains(r.out, " seconds, 8 images, -1.000000 hours left\n");
        assert_contains(r.out, "\n11: top 1: 1.000000, top 2: 1.000000\n");
        size_t size;
        const char *bytes = test_read(test_path("a/n_final.weights"), &size);
        assert_memory_equal(bytes, text_of("backup/n_final.weights"), size);
    }
}

DEVICE_TEST(scores_count_a_misfiled_image, EVERY_DEVICE)
{
    write_project(3);
    succeeded(RUN("train", "n.cfg"));
    write_example("set/val/rows/99.png", 0, 99);
    test_write("set/val/rows/broken.png", "no image");
    program_result r = succeeded(RUN("eval", "n.cfg", "backup/n_final.weights"));
    assert_contains(r.out, "    2      5  0.8000  rows\ntop-1 0.9231  top-2 ");
    assert_contains(r.out, "on 13 of 14 images\n");

    test_write("valid.txt", "set/val/plain/10.png\nset/val/rows/99.png\n");
    r = succeeded(RUN("classifier", "valid", "lists.data", "n.cfg", "backup/n_final.weights"));
    assert_contains(r.out, "\n0: top 1: 1.000000, top 2: 1.000000\n1: top 1: 0.500000, top 2: ");

    r = RUN("classify", "n.cfg", "backup/n_final.weights", "set/val/rows/broken.png",
            "set/val/rows/99.png");
    assert_refused(r, "broken.png");
    assert_contains(r.out, " milli-seconds.\ncolumns: ");
    assert_refused(RUN("detect", "n.cfg", "backup/n_final.weights"), "[yolo]");
    assert_refused(RUN("eval", "n.cfg", "backup/n_final.weights", "--iou", ".5"), "--iou");
}

/* Every image gives animal 0.6, of which cat and dog each have half, and plant 0.4. */
DEVICE_TEST(only_the_leaves_of_a_tree_compete, EVERY_DEVICE)
{
    struct {
        int32_t header[5];
        float values[8];
    } weights = {{0, 2, 0}, {0.405f}};
    test_write_bytes("n.weights", &weights, sizeof weights);
    test_write("n.tree", "animal -1\nplant -1\ncat 0\ndog 0\n");
    test_write("n.cfg", "[net]\nwidth=1\nheight=1\nchannels=1\n[conv]\nfilters=4\n"
                        "activation=linear\n[softmax]\ntree=n.tree\n");
    test_write("labels.txt", "animal\nplant\ncat\ndog\n");
    test_write("animal.pgm", "P5 1 1 255\n\xFF");
    test_write("plant.pgm", "P5 1 1 255\n\xFF");
    test_write("list.txt", "animal.pgm\nplant.pgm\nplant.pgm\nplant.pgm\n");
    test_write("own.data", "valid=list.txt\nlabels=labels.txt\n");
    test_write("listed.data", "valid=list.txt\nlabels=labels.txt\nleaves=leaves.txt\n");
#define VALID(data) RUN_IN_FOLDER(NULL, "classifier", "valid", data, "n.cfg", "n.weights")
    assert_contains(succeeded(VALID("own.data")).out, "3: top 1: 0.750000");
    test_write("leaves.txt", "animal\r\nplant\r\nrock\r\n");
    program_result r = succeeded(VALID("listed.data"));
    assert_contains(r.out, "3: top 1: 0.250000");
    assert_contains(r.err, "leaves.txt:3: rock");
    test_write("leaves.txt", "rock\n");
    assert_refused(VALID("listed.data"), "leaves.txt: names no class");
}

/* The second logit is -70000 times the pixel, and the temperature makes that matter little. */
DEVICE_TEST(a_logit_that_overflows_fp16_is_computed_again, EVERY_DEVICE)
{
    struct {
        int32_t header[5];
        float values[6];
    } weights = {{0, 2, 0}, {0, 350, 0, 0, 0, -200}};
    test_write_bytes("n.weights", &weights, sizeof weights);
    test_write("n.cfg", "[net]\nwidth=1\nheight=1\nchannels=1\n[conv]\nactivation=linear\n"
                        "[conv]\nfilters=2\nactivation=linear\n[softmax]\ntemperature=70000\n");
    test_write("white.pgm", "P5 1 1 255\n\xFF");
    program_result r = succeeded(RUN("classify", "n.cfg", "n.weights", "white.pgm"));
    assert_near(number_after(r.out, "class 1: "), 1 / (1 + M_E), 1e-5);
    assert_int_equal(strstr(r.err, "overflows fp16") != NULL, test_device()->is_gpu);
}

static void release_json(void *root)
{
    json_decref(root);
}

DEVICE_TEST(tiny_darknet_gives_its_stored_outputs, EVERY_DEVICE)
{
    json_t *expected =
        json_load_file(test_shared("real/models/tiny-darknet/expected-top5.json"), 0, NULL);
    assert_non_null(expected);
    test_defer(release_json, expected);
    program_setting setting = {test_shared("real"),
                               .input = test_read(test_shared("real/images/list.txt"), NULL)};
    const char *const arguments[] = {"classifier",
                                     "predict",
                                     "models/tiny-darknet/imagenet.data",
                                     "models/tiny-darknet/tiny.cfg",
                                     "models/tiny-darknet/tiny.weights",
                                     "--precision",
                                     "fp32",
                                     "--device",
                                     test_device()->is_gpu ? "gpu" : "cpu",
                                     NULL};
    const char *out = succeeded(test_darknet(setting, arguments)).out;
    for (size_t i = 0; i < json_array_size(expected); i++) {
        json_t *picture = json_array_get(expected, i);
        const char *opening = test_format("Enter Image Path: 224 224\n%s: Predicted in ",
                                          json_string_value(json_object_get(picture, "filename")));
        assert_contains(out, opening);
        out = strstr(out, opening) + strlen(opening);
        for (size_t place = 0; place < 5; place++) {
            json_t *guess = json_array_get(json_object_get(picture, "top5"), place);
            const char *name =
                test_format("\n%s: ", json_string_value(json_object_get(guess, "name")));
            out = strchr(out, '\n');
            assert_memory_equal(out, name, strlen(name));
            assert_near(number_after(out++, name),
                        json_number_value(json_object_get(guess, "probability")), 2e-5);
        }
    }
}

/* Gives the class of each line of the list as a digit, or else the error. */
static const char *classes_of(const char *labels, int count, const char *list)
{
    data_file data = {.section.path = "o.data", .labels = test_write("labels.txt", labels)};
    dataset set;
    if (!classes_read(&set, test_arena(), test_write("list.txt", list),
                      &(class_source){&data, count, "n.cfg"}, test_error()))
        return test_error()->message;
    char *digits = test_alloc((size_t)set.count + 1, 1);
    for (int i = 0; i < set.count; i++) digits[i] = (char)('0' + set.items[i].class_id);
    return digits;
}

TEST(a_path_gets_a_class_only_if_that_is_certain)
{
    const char *labels = "dog\ncat\nbobcat\ncatfish\ncab";
    assert_string_equal(classes_of(labels, 5, "cat/cat1\nbobcat2\ncatfish\ncatfis\ncab\n1_dog"),
                        "123140");
    assert_string_equal(classes_of(labels, 5, "cats_dogs/dog.1\ncats_dogs/cat.1"), "01");
    assert_contains(classes_of(labels, 5, "cat/1\nbird/1"), "list.txt:2: bird/1 has no label");
    assert_contains(classes_of(labels, 5, "cat/1\ncat/dog\ndog/1"),
                    ":2: cat/dog has both `cat` and `dog`");
    assert_contains(classes_of(labels, 5, "cats/dog.1\ncats/bird.1"),
                    ":2: cats/bird.1 has no label");
    assert_contains(classes_of("a\nb\na", 3, "a"), "`a` twice");
    assert_contains(classes_of("a\nb\nc", 2, "a"), "has 3 names");
}

DEVICE_TEST(folders_that_do_not_fit_are_refused, CPU_ONLY)
{
    write_project(3);
    write_example("set/val/rows2/0.png", 0, 0);
    assert_refused(RUN("train", "n.cfg"), "set/val/rows2: is not one of the classes");
    write_example("set/train/rows2/0.png", 0, 0);
    assert_refused(RUN("train", "n.cfg"), "has 4 folders, but n.cfg has 3 classes");
    assert_false(file_exists(test_path("backup")));
}

TEST(a_link_back_to_a_folder_adds_no_images)
{
    write_example("set/a/b/0.png", 0, 0);
    test_write("set/a/.hidden/1.png", "");
    test_write("set/a/notes.txt", "");
    assert_int_equal(symlink("..", test_path("set/a/b/up")), 0);
    name_list images = {0};
    assert_ok(folder_find_images(&images, test_arena(), test_path("set"), test_error()));
    assert_int_equal(images.count, 1);
}

DEVICE_TEST(init_prepares_a_classifier_split_or_not, CPU_ONLY)
{
    write_project(3);
    assert_contains(succeeded(RUN("init", "set")).out,
                    "30 images to train on and 12 to validate, as its folders have it");
    assert_contains(text_of("set.cfg"), "\nwidth=16\nheight=16\nchannels=1\n");
    succeeded(RUN("train", "set.cfg", "--steps", "1"));

    assert_contains(succeeded(RUN("init", "set/train", "--output", "Ann's")).out,
                    "24 images to train on and 6 to validate, drawn at random");
    assert_string_equal(text_of("Ann's/train.names"), "columns\nplain\nrows\n");
    succeeded(RUN("train", "Ann's/train.cfg", "--steps", "1"));
    assert_contains(succeeded(RUN("eval", "Ann's/train.cfg", "backup/train_final.weights")).out,
                    "\n    2      2  ");
}

/* Each image has a box of a quarter of its sides, and one of a half by three quarters. */
static void write_boxes(const char *part, int count)
{
    for (int i = 0; i < count; i++) {
        write_example(test_format("my set/images/%s/%d.png", part, i), 0, i);
        test_write(test_format("my set/labels/%s/%d.txt", part, i),
                   "0 .5 .5 .25 .25\n2 .5 .5 .5 .75\n");
    }
}

DEVICE_TEST(init_prepares_a_detector_and_overwrites_nothing, CPU_ONLY)
{
    write_boxes("train", 4);
    write_boxes("val", 2);
    write_boxes("test", 1);
    assert_contains(succeeded(RUN("init", "my set")).out,
                    "4 images to train on and 2 to validate, as its folders have it; 1 in neither");
    const char *cfg = text_of("my_set.cfg");
    assert_contains(cfg, "\nwidth=64\nheight=64\n");
    assert_contains(cfg, "\nclasses=3\n");
    assert_contains(cfg, "\nanchors= 16, 16, ");
    assert_contains(cfg, " 32, 48\n");
    assert_contains(text_of("my_set_valid.txt"), "/my set/images/val/1.png\n");
    succeeded(RUN("train", "my_set.cfg", "--steps", "1"));
    succeeded(RUN("init", "my set"));

    test_write("my set/classes.txt", "a\nb\nc\nd\n");
    assert_refused(RUN("init", "my set"), "exists already");
    assert_string_equal(text_of("my_set.cfg"), cfg);
    succeeded(RUN("init", "my set", "--name", "mid", "--network", "mid"));
    assert_string_equal(text_of("mid.names"), "a\nb\nc\nd\n");
    succeeded(RUN("train", "mid.cfg", "--steps", "1"));

    test_write("my set/train.txt", "images/train/0.png\nimages/val/0.png\n");
    test_write("my set/test.txt", "images/test/0.png\n");
    assert_contains(succeeded(RUN("init", "my set", "--name", "listed")).out,
                    "2 images to train on and 1 to validate, as the folder's lists have it");
}

DEVICE_TEST(init_explains_a_folder_that_it_cannot_use, CPU_ONLY)
{
    assert_refused(RUN("init", "absent"), "is not a folder");
    test_write("set/notes.md", "");
    assert_refused(RUN("init", "set"), "holds no images");
    write_example("set/0.png", 0, 0);
    write_example("set/1.png", 0, 1);
    assert_refused(RUN("init", "set"), "has no label file");
    test_write("set/0.txt", "0 80 80 20 20\n");
    test_write("set/1.txt", "0 80 80 20 20\n");
    assert_refused(RUN("init", "set"), "look like pixels");
    assert_false(file_exists(test_path("set.cfg")));
}

DEVICE_TEST(calc_anchors_finds_the_sizes_that_there_are, CPU_ONLY)
{
    write_boxes("train", 2);
    test_write("list.txt", "my set/images/train/0.png\nmy set/images/train/1.png\n");
    test_write("o.data", "classes=4\ntrain=list.txt");
    assert_refused(RUN("detector", "calc_anchors", "o.data"), "-width");
    program_result r = succeeded(RUN("detector", "calc_anchors", "o.data", "-num_of_clusters", "2",
                                     "-width", "416", "-height", "320"));
    assert_contains(r.out, " avg IoU = 100.00 % \n");
    assert_contains(r.out, "\nanchors = 104, 80, 208,240\n");
    assert_string_equal(text_of("anchors.txt"), "104, 80, 208,240");
    assert_string_equal(text_of("counters_per_class.txt"), "counters_per_class = 2, 0, 2, 0");
}
