/* The augmentations beyond OP_SAMPLE's, from a cfg's keys to the pixels that the network gets. */
#include "support/network.h"
#include "support/storage.h"

#include "data/batch.h"

#include <stdlib.h>

enum { WIDTH = 40, HEIGHT = 32, AREA = WIDTH * HEIGHT, BATCH = 64, IMAGES = 3, SOURCE = 60 };

#define CLASSIFIER "[avgpool]\n[softmax]\n"
#define DETECTOR "[conv]\nfilters=8\n[yolo]\nclasses=3\nnum=1\nanchors=9,9\njitter=0\n"

typedef float painter(int index, int x, int y, int channel);

/* Image i has class i, and one box in its middle. */
static dataset *paint_set(painter *paint, int width, int height)
{
    dataset *set = test_alloc(1, sizeof *set);
    *set = (dataset){"painted", test_alloc(IMAGES, sizeof *set->items), IMAGES, .listed = IMAGES};
    for (int i = 0; i < IMAGES; i++) {
        image im = {test_alloc((size_t)width * height, IMAGE_PIXEL_BYTES), width, .height = height};
        for (int at = 0; at < width * height * 3; at++) {
            int x = at / 3 % width, y = at / 3 / width;
            image_pixel(&im, x, y)[at % 3] = (uint8_t)paint(i, x, y, at % 3);
        }
        labelled_box *b = test_alloc(1, sizeof *b);
        *b = (labelled_box){{0.5f, 0.5f, 0.6f, 0.75f}, i};
        set->items[i] = (dataset_item){"painted", i + 1, im, b, 1, .class_id = i};
    }
    return set;
}

typedef struct {
    const sample *samples;
    const float *pixels; /* [n][c][h][w] */
    class_rows classes;
    const labelled_box *boxes;
    int max_boxes;
} drawn;

static void close_cache(void *cache)
{
    image_cache_close(cache);
}

/* Takes a training step of a network whose first layer passes its input on. */
static drawn draw(const char *keys, const char *head, dataset *set)
{
    const char *text = test_format("[net]\nwidth=%d\nheight=%d\nchannels=3\nbatch=%d\n%s\n"
                                   "[maxpool]\nsize=1\nstride=1\n%s",
                                   WIDTH, HEIGHT, BATCH, keys, head);
    net *n = network_load(test_device(), test_write("n.cfg", text), NULL);
    cache_request keep = {3, .device_share = 0.1f};
    batch_source source = {set, image_cache_open(n->device, set, &keep, test_error()), &n->settings,
                           &n->detector, .seed = 5};
    assert_ok(source.images);
    test_defer(close_cache, source.images);
    plan_request request = network_request(n, test_type(), true);
    request.planar_input = false;
    request.max_boxes = batch_max_boxes(&source);
    request.taps = (const int[]){0};
    request.tap_count = 1;
    plan *p = network_plan(n, &request);
    const plan_ports *ports = plan_get_ports(p);
    sample *samples = plan_feed(p, ports->input);
    void *truth = plan_feed(p, ports->truth);
    drawn d = {samples, NULL, {truth, IMAGES, ports->truth.stride}, truth, request.max_boxes};
    assert_ok(
        net_task(n) == TASK_CLASSIFY
            ? batch_draw_classes(samples, d.classes, &source, 1, WIDTH, HEIGHT, test_error())
            : batch_draw(samples, truth, d.max_boxes, &source, 1, WIDTH, HEIGHT, test_error()));
    network_step(p, 1, 0);
    d.pixels = network_tap(p, 0, BATCH).values;
    return d;
}

static double pixel(const drawn *d, int n, int x, int y, int channel)
{
    return d->pixels[(n * 3 + channel) * AREA + y * WIDTH + x];
}

static double mean(const drawn *d, int n, int channel)
{
    double sum = 0;
    for (int at = 0; at < AREA; at++) sum += pixel(d, n, at % WIDTH, at / WIDTH, channel);
    return sum / AREA;
}

static double tolerance(void)
{
    return 3 * storage_rounding(test_type()) + 1e-5;
}

static float primary(int index, int x, int y, int channel)
{
    (void)x, (void)y;
    return channel == index ? 255 : 0;
}

DEVICE_TEST(a_mixed_samples_truth_is_what_it_shows, EVERY_TYPE)
{
    static const char *const mixes[] = {"mixup=1", "cutmix=1", "mosaic=1", "cutmix=1\nmosaic=1"};
    dataset *set = paint_set(primary, SOURCE, SOURCE);
    for (int m = 0; m < COUNT_OF(mixes); m++) {
        drawn d = draw(test_format("label_smooth_eps=.1\n%s", mixes[m]), CLASSIFIER, set);
        int overlaid = 0, cut = 0;
        for (int n = 0; n < BATCH; n++) {
            for (int c = 0; c < IMAGES; c++)
                assert_near(d.classes.values[n * d.classes.stride + c],
                            0.05 + 0.85 * mean(&d, n, c), tolerance());
            overlaid += d.samples[n].effects.overlay.share > 0;
            cut += d.samples[n].cut_x < WIDTH;
        }
        assert_in_range(overlaid + cut, BATCH / 4, 3 * BATCH / 4);
        assert_true((overlaid > 0) == (m != 2) && (cut > 0) == (m >= 2));
    }
}

/* Red and green give the position, and blue that it is inside the image. */
static float ramps(int index, int x, int y, int channel)
{
    (void)index;
    return channel == 0 ? 4.0f * (float)x : channel == 1 ? 4.0f * (float)y : 255;
}

/* How far the source moves for a step of (dx, dy) about the middle of the input. */
static void measure_step(double step[2], const drawn *d, int n, int dx, int dy)
{
    enum { X = WIDTH / 2, Y = HEIGHT / 2, REACH = 4 };
    for (int c = 0; c < 2; c++)
        step[c] = (pixel(d, n, X + REACH * dx, Y + REACH * dy, c) -
                   pixel(d, n, X - REACH * dx, Y - REACH * dy, c)) *
                  255 / 4 / (2 * REACH);
}

DEVICE_TEST(crops_are_turned_and_stretched_within_their_limits, EVERY_DEVICE)
{
    drawn d = draw("angle=30\naspect=1.25\nmin_crop=40\nmax_crop=60", CLASSIFIER,
                   paint_set(ramps, SOURCE, SOURCE));
    int mirrored = 0, padded = 0;
    double widest_turn = 0, widest_aspect = 1;
    for (int n = 0; n < BATCH; n++) {
        double across[2], down[2];
        measure_step(across, &d, n, 1, 0);
        measure_step(down, &d, n, 0, 1);
        assert_near(across[0] * down[0] + across[1] * down[1], 0, 1e-3);
        double step = hypot(down[0], down[1]) * (HEIGHT - 1) / (WIDTH - 1);
        double aspect = hypot(across[0], across[1]) / step;
        assert_near(SOURCE * fmin(1, aspect) / step, 50, 10.01);
        widest_turn = fmax(widest_turn, fabs(atan2(down[0], down[1])) * 180 / M_PI);
        widest_aspect = fmax(widest_aspect, fmax(aspect, 1 / aspect));
        mirrored += across[0] < 0;
        padded += mean(&d, n, 2) < 0.99;
    }
    assert_near(widest_turn, 28, 2.01);
    assert_near(widest_aspect, 1.23, 0.021);
    assert_in_range(mirrored, BATCH / 4, 3 * BATCH / 4);
    assert_in_range(padded, 1, BATCH - 1);
}

static float speckles(int index, int x, int y, int channel)
{
    (void)index;
    return 255 * random_unit_at((uint64_t)channel, (uint64_t)y * WIDTH + x);
}

static double blurred_speckle(int x, int y, int channel, int radius)
{
    double deviation = 0.3 * (radius - 1) + 0.8, sum = 0, total = 0;
    for (int j = -radius; j <= radius; j++)
        for (int i = -radius; i <= radius; i++) {
            double weight = exp(-(i * i + j * j) / (2 * deviation * deviation));
            int from_x = WIDTH - 1 - abs(WIDTH - 1 - abs(x + i));
            int from_y = HEIGHT - 1 - abs(HEIGHT - 1 - abs(y + j));
            sum += weight * floorf(speckles(0, from_x, from_y, channel));
            total += weight;
        }
    return sum / total / 255;
}

DEVICE_TEST(a_detectors_blur_spares_boxes_or_is_limited_by_them, EVERY_TYPE)
{
    drawn d = draw("blur=9\nflip=0", DETECTOR, paint_set(speckles, WIDTH, HEIGHT));
    int radii[9] = {0};
    for (int n = 0; n < BATCH; n++) {
        int radius = d.samples[n].effects.blur_radius;
        assert_in_range(radius, 0, 8);
        radii[radius]++;
        for (int at = n % 7; at < AREA; at += 7) {
            int x = at % WIDTH, y = at / WIDTH;
            bool spared = radius == 8 && x >= 8 && x < 32 && y >= 4 && y < 28;
            assert_near(pixel(&d, n, x, y, at % 3),
                        blurred_speckle(x, y, at % 3, spared ? 0 : radius), tolerance());
        }
    }
    assert_int_equal(radii[0] + radii[1] + radii[8], BATCH); /* a box's side is 24 */
    assert_true(MIN(MIN(radii[0], radii[1]), radii[8]) > BATCH / 6);
}

DEVICE_TEST(a_classifier_blurs_a_quarter_of_its_samples, EVERY_DEVICE)
{
    dataset *set = paint_set(speckles, WIDTH, WIDTH);
    drawn sharp = draw("max_crop=40", CLASSIFIER, set),
          d = draw("max_crop=40\nblur=1", CLASSIFIER, set);
    int blurred = 0;
    for (int n = 0; n < BATCH; n++) {
        floats before = {sharp.pixels + (ptrdiff_t)n * 3 * AREA, AREA};
        floats after = {d.pixels + (ptrdiff_t)n * 3 * AREA, AREA};
        if (floats_largest_difference(before, after) == 0) continue;
        assert_true(floats_largest(after) < 0.7);
        blurred++;
    }
    assert_in_range(blurred, BATCH / 8, 3 * BATCH / 8);
}

DEVICE_TEST(noise_is_the_upper_half_of_a_normal, EVERY_TYPE)
{
    drawn d = draw("gaussian_noise=20", DETECTOR, paint_set(primary, WIDTH, HEIGHT));
    int noisy = 0;
    double total = 0;
    for (int n = 0; n < BATCH; n++) {
        int own = d.boxes[(ptrdiff_t)n * d.max_boxes].class_id;
        assert_near(mean(&d, n, own), 1, 1e-6);
        total += mean(&d, n, (own + 1) % 3);
        noisy += mean(&d, n, (own + 1) % 3) > 0;
    }
    assert_in_range(noisy, BATCH / 4, 3 * BATCH / 4);
    assert_near(255 * total / noisy, 20 / sqrt(2 * M_PI), 0.25);
}

DEVICE_TEST(a_detectors_mixup_keeps_the_boxes_of_both_images, EVERY_TYPE)
{
    drawn d = draw("mixup=1", DETECTOR, paint_set(primary, SOURCE, SOURCE));
    int mixed = 0;
    assert_int_equal(d.max_boxes, 2);
    for (int n = 0; n < BATCH; n++) {
        const labelled_box *row = d.boxes + (ptrdiff_t)n * d.max_boxes;
        int second = row[row[1].bounds.w > 0].class_id;
        mixed += row[1].bounds.w > 0;
        for (int c = 0; c < 3; c++)
            assert_near(mean(&d, n, c), ((c == row[0].class_id) + (c == second)) / 2.0,
                        tolerance());
    }
    assert_in_range(mixed, BATCH / 4, 3 * BATCH / 4);
}
