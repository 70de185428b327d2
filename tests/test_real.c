/* Published models on real photos, through the program, against what Darknet gives. */
#include "test.h"

#include "data/image.h"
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
static int count_unmatched(const json_t *frames, const json_t *others, double threshold,
                           double tolerance)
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
            if (least <= tolerance || number_at(object, "confidence") < threshold + tolerance)
                continue;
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
    assert_int_equal(count_unmatched(got, expected, 0.25, tolerance) +
                         count_unmatched(expected, got, 0.25, tolerance),
                     0);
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

static bool darknet_blackens_last_row(const char *photo, int rows)
{
    image im;
    assert_ok(image_read(&im, test_shared(test_format("real/%s", photo)), 3, test_error()));
    float last = (float)(im.height - 1), step = last / (float)(rows - 1);
    image_free(&im);
    return (float)(rows - 1) * step < last;
}

DEVICE_TEST(yoloface_finds_the_stored_faces_in_many_photos, EVERY_DEVICE)
{
    test_skip_if_quick();
    const char *photos = "";
    json_t *expected = json_loads(read_real("coco-mini/expected-faces.json"), 0, NULL);
    for (size_t i = 0; i < json_array_size(expected);) {
        const char *photo = test_format(
            "coco-mini/%s",
            json_string_value(json_object_get(json_array_get(expected, i), "filename")));
        if (darknet_blackens_last_row(photo, 288)) {
            json_array_remove(expected, i);
        } else {
            photos = test_format("%s%s\n", photos, photo);
            i++;
        }
    }
    json_t *got = json_loads(
        RUN_REAL(photos, "detector", "test", FACES "face.data", FACES "yoloface-500k-v2.cfg",
                 FACES "yoloface-500k-v2.weights", "-thresh", "0.5", "-out", "-", "--no-pictures")
            .out,
        0, NULL);
    assert_in_range(json_array_size(got), 100, 128);
    assert_int_equal(
        count_unmatched(got, expected, 0.5, 1e-4) + count_unmatched(expected, got, 0.5, 1e-4), 0);
    json_decref(got);
    json_decref(expected);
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

DEVICE_TEST(classifier_predict_prints_darknets_table, CPU_ONLY)
{
    program_result run = RUN_REAL(
        NULL, "classifier", "predict", "models/tiny-darknet/imagenet.data",
        "models/tiny-darknet/tiny.cfg", "models/tiny-darknet/tiny.weights", "images/dog.jpg");
    assert_string_equal(run.err,
                        parsed_lines(read_real("models/tiny-darknet/expected-dog-stderr.txt")));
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
    test_skip_if_quick();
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

/* The stored records are a rounded part of Darknet's, in its order. */
static bool is_stored_record(json_t *got, json_t *stored)
{
    bool same =
        json_equal(json_object_get(got, "image_id"), json_object_get(stored, "image_id")) &&
        json_equal(json_object_get(got, "category_id"), json_object_get(stored, "category_id")) &&
        fabs(number_at(got, "score") - number_at(stored, "score")) < 1e-4;
    for (size_t i = 0; same && i < 4; i++)
        same = fabs(json_number_value(json_array_get(json_object_get(got, "bbox"), i)) -
                    json_number_value(json_array_get(json_object_get(stored, "bbox"), i))) < 0.02;
    return same;
}

DEVICE_TEST(detector_valid_writes_the_stored_records, EVERY_DEVICE)
{
    const char *data =
        test_write("o.data", test_format("valid=%s\neval=coco\nresults=%s\n",
                                         test_write("v.txt", "coco-mini/images/000000000139.jpg\n"),
                                         test_folder()));
    assert_int_equal(RUN_REAL(NULL, "detector", "valid", data, FASTEST_CFG, FASTEST_WEIGHTS).status,
                     0);
    json_t *got = json_load_file(test_path("coco_results.json"), 0, NULL);
    json_t *stored = json_loads(read_real("coco-mini/detections.json"), 0, NULL);
    size_t matched = 0;
    for (size_t i = 0; i < json_array_size(got); i++) {
        json_t *record = json_array_get(got, i);
        bool is_next = is_stored_record(record, json_array_get(stored, matched));
        assert_true(is_next || number_at(record, "score") < 0.06);
        matched += is_next;
    }
    assert_near(number_at(json_array_get(stored, matched), "image_id"), 285, 0);
    json_decref(got);
    json_decref(stored);
}

DEVICE_TEST(yolo_fastest_reaches_the_stored_map, EVERY_TYPE)
{
    test_skip_if_quick();
    program_result run =
        RUN_REAL(NULL, "eval", FASTEST_CFG, FASTEST_WEIGHTS, "--data", "coco-mini/coco-mini.data");
    assert_contains(run.out, "on 128 images with 898 boxes");
    double tolerance = test_type() == DTYPE_F32 ? 0.001 : 0.003;
    const char *coco =
        after(read_real("coco-mini/expected-coco-metrics.json"), "full_detector_valid");
    assert_near(number_after(run.out, "COCO  AP "), number_after(coco, "\"AP\": "), 3 * tolerance);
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
