/* Published models on real photos, through the program, against what Darknet gives. */
#include "test.h"

#include "net/devices.h"

#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define FASTEST "models/yolo-fastest-1.1/"
#define FACES "models/yoloface-500k-v2/"

static const char FASTEST_DATA[] = FASTEST "coco.data";
static const char FASTEST_CFG[] = FASTEST "yolo-fastest-1.1.cfg";
static const char FASTEST_WEIGHTS[] = FASTEST "yolo-fastest-1.1.weights";

#define RUN_REAL(text, ...)                                                                        \
    test_darknet((program_setting){.folder = test_shared("real"), .input = (text)},                \
                 (const char *const[]){__VA_ARGS__, "--device",                                    \
                                       test_device()->is_gpu ? "gpu" : "cpu", "--precision",       \
                                       dtype_name(test_type()), NULL})

static char *read_real(const char *name)
{
    return test_read(test_shared(test_format("real/%s", name)), NULL);
}

static double number_at(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static double difference(const json_t *a, const json_t *b)
{
    static const char *const keys[] = {"center_x", "center_y", "width", "height"};
    double most = fmax(fabs(number_at(a, "class_id") - number_at(b, "class_id")),
                       fabs(number_at(a, "confidence") - number_at(b, "confidence")));
    for (int i = 0; i < COUNT_OF(keys); i++)
        most = fmax(most, fabs(number_at(json_object_get(a, "relative_coordinates"), keys[i]) -
                               number_at(json_object_get(b, "relative_coordinates"), keys[i])));
    return most;
}

/* The objects of one file that the other lacks, leaving out those within reach of the threshold. */
static int count_unmatched(const json_t *frames, const json_t *others, double tolerance)
{
    int unmatched = 0;
    for (size_t frame = 0; frame < json_array_size(frames); frame++) {
        json_t *objects = json_object_get(json_array_get(frames, frame), "objects");
        json_t *candidates = json_object_get(json_array_get(others, frame), "objects");
        for (size_t i = 0; i < json_array_size(objects); i++) {
            const json_t *object = json_array_get(objects, i);
            double least = INFINITY;
            for (size_t j = 0; j < json_array_size(candidates); j++)
                least = fmin(least, difference(object, json_array_get(candidates, j)));
            if (least <= tolerance || number_at(object, "confidence") < 0.25 + tolerance) continue;
            print_message("image %zu: object %zu is %g from any other\n", frame + 1, i, least);
            unmatched++;
        }
    }
    return unmatched;
}

static void check_detections(const char *folder, const char *data, const char *model)
{
    if (test_type() == DTYPE_BF16) test_skip("inference is in fp16 or fp32");
    program_result run = RUN_REAL(
        read_real("images/list.txt"), "detector", "test", test_format("%s%s", folder, data),
        test_format("%s%s.cfg", folder, model), test_format("%s%s.weights", folder, model),
        "-thresh", "0.25", "-dont_show", "-out", "-", "--no-pictures");
    assert_string_equal(run.err, "");
    json_t *got = json_loads(run.out, 0, NULL);
    json_t *expected =
        json_loads(read_real(test_format("%sexpected-detections.json", folder)), 0, NULL);
    assert_int_equal(json_array_size(expected), 6);
    assert_int_equal(json_array_size(got), 6);
    double tolerance = test_type() == DTYPE_F32 ? 1e-4 : 2e-2;
    assert_int_equal(
        count_unmatched(got, expected, tolerance) + count_unmatched(expected, got, tolerance), 0);
    json_decref(got);
    json_decref(expected);
}

DEVICE_TEST(yolo_fastest_finds_the_stored_boxes, EVERY_TYPE)
{
    check_detections(FASTEST, "coco.data", "yolo-fastest-1.1");
}

DEVICE_TEST(yoloface_finds_the_stored_boxes, EVERY_TYPE)
{
    check_detections(FACES, "face.data", "yoloface-500k-v2");
}

static const char *after(const char *text, const char *part)
{
    assert_contains(text, part);
    return strstr(text, part) + strlen(part);
}

/* Leaves out Darknet's lines about its own build and progress, and all times. */
static const char *parsed_lines(const char *text)
{
    static const char *const idle[] = {" GPU isn't", " OpenCV isn't", "nms_kind:", "avg_outputs"};
    char *kept = test_alloc(strlen(text) + 2, 1), *end = kept;
    for (char *rest = test_format("%s", text), *line; (line = strsep(&rest, "\n"));) {
        bool wanted = true;
        for (int i = 0; i < COUNT_OF(idle); i++) wanted &= strstr(line, idle[i]) != line;
        char *time = strstr(line, "Predicted in "), *progress = strrchr(line, '\r');
        if (time) time[strlen("Predicted in ")] = '\0';
        if (wanted) end = stpcpy(stpcpy(end, progress ? progress + 1 : line), rest ? "\n" : "");
    }
    return kept;
}

static void check_lines(const char *folder, const char *data, const char *model, const char *photo)
{
    program_result run =
        RUN_REAL(NULL, "detector", "test", test_format("%s%s", folder, data),
                 test_format("%s%s.cfg", folder, model), test_format("%s%s.weights", folder, model),
                 test_format("images/%s.jpg", photo), "-ext_output", "--no-pictures");
    const char *stored = test_format("%sexpected-%s-std", folder, photo);
    assert_string_equal(parsed_lines(run.out),
                        parsed_lines(read_real(test_format("%sout.txt", stored))));
    assert_string_equal(run.err, parsed_lines(read_real(test_format("%serr.txt", stored))));
}

DEVICE_TEST(detector_test_prints_darknets_lines, EVERY_DEVICE)
{
    check_lines(FASTEST, "coco.data", "yolo-fastest-1.1", "dog");
    check_lines(FACES, "face.data", "yoloface-500k-v2", "person");
}

static const char *without_decimals(char *text)
{
    for (char *dot = strchr(text, '.'); dot; dot = strchr(dot + 1, '.'))
        memset(dot + 1, '0', strspn(dot + 1, "0123456789"));
    return text;
}

DEVICE_TEST(json_has_darknets_layout_and_order, EVERY_DEVICE)
{
    program_result run = RUN_REAL(read_real("images/list.txt"), "detector", "test", FASTEST_DATA,
                                  FASTEST_CFG, FASTEST_WEIGHTS, "-out", "-", "--no-pictures");
    assert_contains(without_decimals(run.out),
                    without_decimals(read_real(FASTEST "expected-detections.json")));
}

static double number_after(const char *text, const char *part)
{
    return strtod(after(text, part), NULL);
}

/* The slack is for the images whose last row Darknet's resizing leaves black. */
DEVICE_TEST(detector_map_counts_as_darknet_does, EVERY_DEVICE)
{
    static const char *const counts[] = {"TP = ", "FP = ", "FN = "};
    for (int overlap = 50; overlap <= 75; overlap += 25) {
        const char *out = RUN_REAL(NULL, "detector", "map", "coco-mini/coco-mini.data", FASTEST_CFG,
                                   FASTEST_WEIGHTS, "-iou_thresh", test_format("0.%d", overlap))
                              .out;
        const char *stored =
            parsed_lines(read_real(test_format("coco-mini/expected-map%d.txt", overlap)));
        assert_memory_equal(out, stored, (size_t)(after(stored, "detections_count") - stored));
        for (int i = 0; i < COUNT_OF(counts); i++)
            assert_near(number_after(after(out, "F1-score"), counts[i]),
                        number_after(after(stored, "F1-score"), counts[i]), 2);
        assert_near(number_after(out, "average IoU = "), number_after(stored, "average IoU = "),
                    0.2);
    }
}

DEVICE_TEST(yolo_fastest_reaches_the_stored_map, EVERY_TYPE)
{
    program_result run =
        RUN_REAL(NULL, "eval", FASTEST_CFG, FASTEST_WEIGHTS, "--data", "coco-mini/coco-mini.data");
    assert_contains(run.out, "on 128 images with 898 boxes");
    double tolerance = test_type() == DTYPE_F32 ? 0.001 : 0.003;
    static const char *const overlaps[] = {"50", "75"};
    /* So few boxes reach 0.75 that one of them, in a rare class, is worth more than the tolerance.
     * That score is therefore compared in fp32 alone. */
    for (int i = 0; i < (test_type() == DTYPE_F32 ? COUNT_OF(overlaps) : 1); i++) {
        const char *stored = read_real(test_format("coco-mini/expected-map%s.txt", overlaps[i]));
        assert_near(strtod(after(run.out, test_format("mAP%s ", overlaps[i])), NULL),
                    strtod(after(stored, test_format("(mAP@0.%s) = ", overlaps[i])), NULL),
                    tolerance);
    }
}
