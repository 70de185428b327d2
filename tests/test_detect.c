/* The detector, the scorer, drawing and the public API, on a toy network. */
#include "support/toy_detector.h"

#include "darknet.h"
#include "data/stage.h"
#include "tasks/draw.h"
#include "tasks/forward.h"
#include "tasks/score.h"

static const detect_limits USUAL = {0.25f, .overlap = DETECT_OVERLAP};
static const double TOY_SCORE = 0.8808; /* the logistic of 2 */

static net *open_toy(float gain)
{
    toy_write_model(gain);
    net *n = net_open(test_path("n.cfg"), test_error());
    assert_ok(
        n && net_load(n, test_device(), test_path("w.weights"), WEIGHTS_COMPLETE, 0, test_error()));
    return n;
}

static detector *open_detector(net *n, int batch, bool letter_box)
{
    detector *d = detector_open(
        n, &(detector_request){test_type(), batch, .letter_box = letter_box}, test_error());
    assert_ok(d);
    return d;
}

static void assert_one_box(detection_list found, int class_id, box expected)
{
    assert_int_equal(found.count, 1);
    assert_int_equal(found.items->class_id, class_id);
    assert_near(found.items->score, TOY_SCORE, 1e-3);
    assert_near(found.items->bounds.x, expected.x, 1e-5);
    assert_near(found.items->bounds.y, expected.y, 1e-5);
    assert_near(found.items->bounds.w, expected.w, 1e-5);
    assert_near(found.items->bounds.h, expected.h, 1e-5);
}

static box cell_box(int column, int row)
{
    return (box){((float)column + 0.5f) / 4, ((float)row + 0.5f) / 4, 0.25f, 0.25f};
}

DEVICE_TEST(gives_each_image_of_a_short_batch_its_own_boxes, EVERY_TYPE)
{
    net *n = open_toy(1);
    detector *d = open_detector(n, 5, false);
    image images[] = {toy_image(1, 2, 0), toy_image(0, 0, 2), toy_image(3, 0, 1)};
    image_stage stage = {.device = test_device()};
    detection_list found[3] = {0};
    assert_ok(image_stage_put(&stage, images, images, 3, test_error()) &&
              detector_run(d, found, images, 3, USUAL, test_error()));
    assert_one_box(found[0], 0, cell_box(1, 2));
    assert_int_equal(found[1].count, 0);
    assert_one_box(found[2], 1, cell_box(3, 0));
    image_stage_free(&stage);
    detector_close(d);
    net_close(n);
}

DEVICE_TEST(measures_a_letterboxed_image_in_its_own_frame, EVERY_DEVICE)
{
    net *n = open_toy(1);
    detector *d = open_detector(n, 1, true);
    image im = toy_image(2, 1, 0);
    im.height = TOY_SIDE / 2;
    detection_list found = {0};
    assert_ok(detector_run_one(d, &found, &im, (detect_limits){0.88f, .overlap = DETECT_OVERLAP},
                               test_error()));
    /* The grey margins have both colours, so they give boxes too, but outside the image. */
    int inside = 0;
    for (int i = 0; i < found.count; i++)
        if (found.items[i].bounds.y > 0 && found.items[i].bounds.y < 1)
            found.items[inside++] = found.items[i];
    assert_one_box((detection_list){found.items, inside}, 0, (box){0.625f, 0.75f, 0.25f, 0.5f});
    detector_close(d);
    net_close(n);
}

DEVICE_TEST(has_no_cap_on_the_count_of_boxes, EVERY_DEVICE)
{
    enum { CELLS = 64 };
    net *n = open_toy(1);
    n->settings.width = n->settings.height = CELLS * TOY_CELL;
    detector *d = open_detector(n, 1, false);
    image im = toy_image(0, 0, 0);
    detection_list found = {0};
    assert_ok(detector_run_one(d, &found, &im, (detect_limits){0, .overlap = DETECT_OVERLAP},
                               test_error()));
    assert_int_equal(found.count, 2 * CELLS * CELLS);
    assert_int_equal(found.items[found.count - 1].class_id, 1);
    detector_close(d);
    net_close(n);
}

DEVICE_TEST(moves_to_fp32_once_when_fp16_overflows, EVERY_TYPE)
{
    net *n = open_toy(1024);
    detector *d = open_detector(n, 1, false);
    for (int colour = 0; colour < 2; colour++) {
        image im = toy_image(2, 3, colour);
        detection_list found = {0};
        assert_ok(detector_run_one(d, &found, &im, USUAL, test_error()));
        assert_one_box(found, colour, cell_box(2, 3));
    }
    const char *note = strstr(test_warnings(), "overflows fp16");
    assert_int_equal(note != NULL, test_type() == DTYPE_F16);
    if (note) assert_null(strstr(note + 1, "overflows fp16"));
    detector_close(d);
    net_close(n);
}

static void keep_bounds(void *context, const candidate *found)
{
    *(box *)context = found->bounds;
}

DEVICE_TEST(a_raw_run_keeps_its_inputs_through_an_overflow, EVERY_TYPE)
{
    net *n = open_toy(1024);
    forward *f = forward_open(n, test_type(), 2, test_error());
    assert_ok(f);
    for (int i = 0; i < 2; i++)
        planar_from_bytes(forward_input(f, i), toy_image(i, 3, 0).pixels, IMAGE_PIXEL_BYTES);
    assert_ok(forward_run(f, test_error()));
    for (int i = 0; i < 2; i++) {
        box b = {0};
        assert_int_equal(forward_find(f, i, (decode_request){0.25f, 0, 0, 1, 1}, keep_bounds, &b),
                         1);
        assert_near(b.x, cell_box(i, 3).x, 1e-6);
    }
    assert_int_equal(strstr(test_warnings(), "overflows fp16") != NULL, test_type() == DTYPE_F16);
    forward_close(f);
    net_close(n);
}

DEVICE_TEST(fails_when_no_type_is_wide_enough, EVERY_TYPE)
{
    net *n = open_toy(1e25f);
    detector *d = open_detector(n, 1, false);
    image im = toy_image(2, 3, 0);
    detection_list found;
    assert_false(detector_run_one(d, &found, &im, USUAL, test_error()));
    assert_contains(test_error()->message, "outputs are not finite");
    detector_close(d);
    net_close(n);
}

DEVICE_TEST(a_scorer_follows_the_live_parameters, EVERY_TYPE)
{
    net *n = open_toy(1);
    labelled_box truths[] = {{cell_box(1, 2), 0}, {cell_box(3, 0), 1}, {cell_box(0, 0), 1}};
    dataset_item items[] = {{"a", 1, toy_image(1, 2, 0), truths, .box_count = 1},
                            {"b", 2, toy_image(3, 0, 1), truths + 1, .box_count = 2}};
    dataset set = {"list", items, .count = 2, .listed = 2};
    scorer *s =
        scorer_open(n, &set, &(scorer_request){test_type(), .device_share = 0.5f}, test_error());
    assert_ok(s && scorer_run(s, test_error()));
    assert_near(scorer_measure(s, SCORE_RULE_AT(0.5f)).all.average_precision, (1 + 0.5) / 2, 1e-12);

    assert_ok(net_load(n, test_device(), NULL, WEIGHTS_COMPLETE, 1, test_error()) &&
              scorer_run(s, test_error()));
    assert_true(scorer_measure(s, SCORE_RULE_AT(0.5f)).all.detections > 2);
    scorer_close(s);
    net_close(n);
}

TEST(orders_by_left_edge_with_each_boxs_best_class_first)
{
    box left = {0.6f, 0.5f, 0.8f, 0.1f}, right = {0.4f, 0.5f, 0.2f, 0.1f};
    detection items[] = {
        {right, 0.9f, 0, 1}, {left, 0.3f, 0, 7}, {left, 0.4f, 1, 7}, {left, 0.5f, 2, 7}};
    detections_order_by_box((detection_list){items, COUNT_OF(items)});
    static const int classes[] = {2, 0, 1, 0}, slots[] = {7, 7, 7, 1};
    for (int i = 0; i < COUNT_OF(items); i++) {
        assert_int_equal(items[i].class_id, classes[i]);
        assert_int_equal(items[i].slot, slots[i]);
    }
}

TEST(draws_any_box_and_name_on_any_image)
{
    char *every_byte = test_alloc(256, 1);
    for (int i = 0; i < 255; i++) every_byte[i] = (char)(255 - i);
    const char *names[] = {"caf\xC3\xA9 \xE7\x8C\xAB", every_byte, "~\x7F\n"};
    detection items[] = {{{0.5f, 0.5f, 0.5f, 0.5f}, 1, 0, 0},
                         {{-5, 9, 1e9f, 1e9f}, 0.5f, 1, 1},
                         {{1, 1, 0, 0}, 0, 2, 2}};
    static const int sizes[][2] = {{1, 1}, {4000, 2}, {3, 900}, {1200, 900}};
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        image im;
        assert_ok(image_create(&im, sizes[i][0], sizes[i][1], test_error()));
        draw_detections(&im, (detection_list){items, COUNT_OF(items)}, names);
        const uint8_t *corner = image_pixel(&im, 0, im.height - 1);
        assert_true(corner[0] || corner[1] || corner[2]);
        if (im.width == 1200) assert_memory_equal(image_pixel(&im, 600, 450), "\0\0\0", 3);
        image_free(&im);
    }
}

DEVICE_TEST(the_api_finds_the_same_in_a_file_and_in_pixels, EVERY_DEVICE)
{
    enum { ROW_BYTES = 3 * TOY_SIDE + 5 };
    toy_write_model(1);
    darknet_options options = {test_device()->is_gpu ? "gpu" : "cpu",
                               .names = test_path("o.names")};
    darknet_error failure;
    darknet_detector *d =
        darknet_open(test_path("n.cfg"), test_path("w.weights"), &options, &failure);
    if (!d) test_fail("%s", failure.message);
    uint8_t rgb[TOY_SIDE][ROW_BYTES] = {[19][3 * 11 + 1] = 255};
    darknet_pixels pixels = {(const uint8_t *)rgb, TOY_SIDE, TOY_SIDE, ROW_BYTES};
    const char *path = toy_write_image("a.png", 1, 2, 1);
    for (int from_file = 0; from_file < 2; from_file++) {
        darknet_detections found;
        assert_true(from_file ? darknet_detect_file(d, path, 0.25f, &found, NULL)
                              : darknet_detect_pixels(d, &pixels, 0.25f, &found, NULL));
        assert_int_equal(found.count, 1);
        assert_string_equal(found.items->name, "jade");
        assert_near(found.items->score, TOY_SCORE, 1e-3);
        assert_near(found.items->left, 8, 1e-3);
        assert_near(found.items->top, 16, 1e-3);
        assert_near(found.items->width, 8, 1e-3);
    }
    darknet_close(d);
}

TEST(the_api_returns_its_errors)
{
    toy_write_model(1);
    darknet_options options = {.device = "cpu"};
    darknet_error failure;
    assert_null(darknet_open(test_path("n.cfg"), test_path("none.weights"), &options, &failure));
    assert_contains(failure.message, "none.weights");
    assert_null(darknet_open(test_path("n.cfg"), NULL, NULL, NULL));

    darknet_detector *d = darknet_open(test_path("n.cfg"), test_path("w.weights"), &options, NULL);
    darknet_detections found;
    assert_false(darknet_detect_file(d, "none.jpg", 0.25f, &found, &failure));
    assert_contains(failure.message, "none.jpg");
    assert_false(darknet_detect_file(d, toy_write_image("a.png", 0, 0, 0), 25, &found, &failure));
    assert_contains(failure.message, "from 0 to 1");
    assert_false(darknet_detect_pixels(d, &(darknet_pixels){0}, 0.25f, &found, &failure));
    assert_int_equal(found.count, 0);
    darknet_close(d);
}
