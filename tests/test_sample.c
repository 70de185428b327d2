/* OP_SAMPLE and the records that the host draws for it, on every device. */
#include "support/storage.h"
#include "test.h"

#include "base/random.h"
#include "data/batch.h"
#include "data/fit.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    tensor shape;
    const void *elements; /* on the host */
} inputs;

static double input_at(const inputs *in, int n, int x, int y, int c)
{
    size_t pixel = ((size_t)n * (size_t)in->shape.h + (size_t)y) * (size_t)in->shape.w + (size_t)x;
    return storage_get(in->elements, pixel * (size_t)in->shape.stride + (size_t)c, in->shape.type);
}

/* The output starts as NaN. */
static inputs run_samples(const sample *samples, tensor shape)
{
    device *d = test_device();
    shape.type = test_type();
    size_t bytes = tensor_span(shape), table_bytes = (size_t)shape.n * sizeof *samples;
    op o = {OP_SAMPLE, .out = shape,
            .table = {NULL, shape.n, 1, 1, sizeof *samples, sizeof *samples, .type = DTYPE_BYTE}};
    o.out.data = test_device_memory(ROUND_UP(bytes, 256) + table_bytes);
    o.table.data = (char *)o.out.data + ROUND_UP(bytes, 256);
    void *elements = memset(test_alloc(bytes, 1), 0xFF, bytes);
    d->upload(d, o.out.data, elements, bytes);
    d->upload(d, o.table.data, samples, table_bytes);
    device_program *program = d->compile(d, &o, 1, test_error());
    assert_ok(program);
    d->run(d, program);
    assert_ok(device_read(d, elements, o.out.data, bytes, test_error()));
    d->discard(d, program);
    return (inputs){shape, elements};
}

static image blank_image(int width, int height)
{
    image im = {.width = width, .height = height};
    im.pixels = test_alloc(image_bytes(&im), 1);
    return im;
}

static image noise_image(random_stream *r, int width, int height)
{
    image im = blank_image(width, height);
    for (size_t i = 0; i < image_bytes(&im); i++) im.pixels[i] = (uint8_t)random_below(r, 256);
    return im;
}

static double bilinear(const image *im, double x, double y, int c)
{
    double sum = 0;
    x = fmin(fmax(x, 0), im->width - 1);
    y = fmin(fmax(y, 0), im->height - 1);
    for (int j = (int)y; j <= ceil(y); j++)
        for (int i = (int)x; i <= ceil(x); i++)
            sum += (1 - fabs(x - i)) * (1 - fabs(y - j)) * image_pixel(im, i, j)[c];
    return sum / 255;
}

/* Darknet's resize and letterbox, as its documentation has them. */
static double fitted(const image *im, tensor out, bool letter_box, int x, int y, int c)
{
    int w = out.w, h = out.h;
    if (letter_box && out.w * im->height < out.h * im->width)
        h = MAX(1, im->height * out.w / im->width);
    else if (letter_box)
        w = MAX(1, im->width * out.h / im->height);
    x -= (out.w - w) / 2;
    y -= (out.h - h) / 2;
    if (x < 0 || x >= w || y < 0 || y >= h) return 0.5;
    return bilinear(im, x == w - 1 ? im->width : x * (im->width - 1.0) / (w - 1),
                    y == h - 1 ? im->height : y * (im->height - 1.0) / (h - 1), c);
}

DEVICE_TEST(inference_resize_is_darknets, EVERY_TYPE)
{
    static const struct {
        int from_width, from_height, width, height;
    } sizes[] = {{1, 1, 9, 7},      {37, 23, 37, 23}, {50, 240, 33, 416}, {97, 61, 32, 32},
                 {13, 29, 161, 40}, {400, 2, 32, 32}, {5, 7, 1, 1}};
    random_stream r = random_start(1, 0);
    image_stage stage = {.device = test_device()};
    for (int i = 0; i < 2 * COUNT_OF(sizes); i++) {
        image im = noise_image(&r, sizes[i / 2].from_width, sizes[i / 2].from_height), there;
        assert_ok(image_stage_put(&stage, &there, &im, 1, test_error()));
        tensor out = {NULL, 1, sizes[i / 2].height, sizes[i / 2].width, 3, .stride = PACK};
        sample s = fit_sample(&there, out.w, out.h, i % 2);
        inputs in = run_samples(&s, out);
        /* A position is a float, and noise can change by 1 from a pixel to the next. */
        double tolerance = storage_rounding(test_type()) + 0x1p-23 * (2 + im.width + im.height);
        for (int at = 0; at < out.h * out.w * 3; at++) {
            int c = at % 3, x = at / 3 % out.w, y = at / 3 / out.w;
            assert_near(input_at(&in, 0, x, y, c), fitted(&im, out, i % 2, x, y, c), tolerance);
        }
    }
    image_stage_free(&stage);
}

/* The textbook way, by sectors of the hexagon. */
static void change_colour(double rgb[3], colour_change change)
{
    double r = rgb[0], g = rgb[1], b = rgb[2];
    double v = fmax(r, fmax(g, b)), chroma = v - fmin(r, fmin(g, b)), h = 0;
    if (chroma > 0)
        h = v == r ? (g - b) / chroma : v == g ? 2 + (b - r) / chroma : 4 + (r - g) / chroma;
    h = fmod(h + 6 * change.hue + 12, 6);
    double s = v > 0 ? fmin(1, change.saturation * chroma / v) : 0, f = h - floor(h);
    v = fmin(1, v * change.exposure);
    double p = v * (1 - s), q = v * (1 - s * f), t = v * (1 - s * (1 - f));
    const double sectors[6][3] = {{v, t, p}, {q, v, p}, {p, v, t}, {p, q, v}, {t, p, v}, {v, p, q}};
    memcpy(rgb, sectors[(int)h], sizeof sectors[0]);
}

static void expect_pixel(double rgb[3], const sample_tile *t, const image *im, int x, int y)
{
    bool inside = x >= t->x.first && x < t->x.end && y >= t->y.first && y < t->y.end;
    for (int c = 0; c < 3; c++)
        rgb[c] = inside ? bilinear(im, t->x.start + (x - t->x.first) * (double)t->x.step,
                                   t->y.start + (y - t->y.first) * (double)t->y.step, c)
                        : t->fill[c] / 255.0;
    change_colour(rgb, t->colour);
}

static sample_axis random_axis(random_stream *r, int source, int size)
{
    sample_axis axis = {.first = random_below(r, size / 3 + 1)};
    axis.end = size - random_below(r, size / 3 + 1);
    axis.start = random_between(r, -1, (float)source);
    axis.step = random_between(r, -1, 1) * (float)source / (float)size;
    return axis;
}

static sample_tile random_tile(random_stream *r, const image *there, tensor out)
{
    sample_tile tile = {there->pixels, there->width, .height = there->height};
    tile.x = random_axis(r, there->width, out.w);
    tile.y = random_axis(r, there->height, out.h);
    for (int c = 0; c < 3; c++) tile.fill[c] = random_between(r, 0, 255);
    tile.colour.hue = random_between(r, -1, 1);
    tile.colour.saturation = random_scale(r, 2);
    tile.colour.exposure = random_scale(r, 2);
    return tile;
}

static void assert_sample(const inputs *in, int n, const sample *s, const image *images)
{
    for (int y = 0; y < in->shape.h; y++)
        for (int x = 0; x < in->shape.w; x++) {
            int tile = (x >= s->cut_x) + 2 * (y >= s->cut_y);
            double rgb[3];
            expect_pixel(rgb, &s->tiles[tile], &images[tile], x, y);
            for (int c = 0; c < in->shape.c; c++)
                assert_near(input_at(in, n, x, y, c), rgb[c], storage_rounding(test_type()) + 5e-5);
            for (int c = in->shape.c; c < tensor_lanes(in->shape); c++)
                assert_near(input_at(in, n, x, y, c), 0, 0);
            for (int c = PACK; c < in->shape.stride && x == 0 && y == 0; c++)
                assert_true(isnan(input_at(in, n, x, y, c)));
        }
}

DEVICE_TEST(tiles_and_colours_match_a_plain_reference, EVERY_TYPE)
{
    enum { BATCH = 3 };
    static const int strides[] = {NARROW_PACK, PACK, 2 * PACK};
    random_stream r = random_start(2, 0);
    image_stage stage = {.device = test_device()};
    for (int trial = 0; trial < 18; trial++) {
        tensor out = {.n = BATCH, .c = trial % 2 ? 1 : 3, .stride = strides[trial % 3]};
        out.h = 1 + random_below(&r, 70);
        out.w = 2 + random_below(&r, 200);
        image images[SAMPLE_TILES], there[SAMPLE_TILES];
        for (int i = 0; i < SAMPLE_TILES; i++) images[i] = noise_image(&r, 1 + 9 * i, 1 + trial);
        assert_ok(image_stage_put(&stage, there, images, SAMPLE_TILES, test_error()));
        sample samples[BATCH];
        for (sample *s = samples; s < samples + BATCH; s++) {
            s->cut_x = random_below(&r, out.w + 1);
            s->cut_y = random_below(&r, out.h + 1);
            for (int i = 0; i < SAMPLE_TILES; i++) s->tiles[i] = random_tile(&r, &there[i], out);
        }
        inputs in = run_samples(samples, out);
        for (int n = 0; n < BATCH; n++) assert_sample(&in, n, &samples[n], images);
    }
    image_stage_free(&stage);
}

enum { WIDTH = 96, HEIGHT = 64, BATCH = 48, MARKED_IMAGES = 9 };

/* Black images, each with one small rectangle of the primary colour that is its class. */
static dataset marked_set(void)
{
    random_stream r = random_start(3, 0);
    dataset set = {"marked", test_alloc(MARKED_IMAGES, sizeof *set.items), .count = MARKED_IMAGES,
                   .listed = MARKED_IMAGES};
    for (int i = 0; i < set.count; i++) {
        image im = blank_image(150 + 20 * i, 310 - 20 * i);
        int w = im.width / 3, h = im.height / 4;
        int left = random_below(&r, im.width - w), top = random_below(&r, im.height - h);
        for (int at = 0; at < w * h; at++)
            image_pixel(&im, left + at % w, top + at / w)[i % 3] = 255;
        labelled_box *b = test_alloc(1, sizeof *b);
        float width = (float)im.width, height = (float)im.height;
        *b = (labelled_box){{(float)(2 * left + w) / 2 / width, (float)(2 * top + h) / 2 / height,
                             (float)w / width, (float)h / height},
                            i % 3};
        set.items[i] = (dataset_item){"marked", i + 1, im, b, .box_count = 1};
    }
    return set;
}

typedef struct {
    sample samples[BATCH];
    labelled_box truth[BATCH * SAMPLE_TILES];
    int max_boxes;
    inputs in;
    cache_census kept;
} drawn_batch;

static drawn_batch *draw(net_settings settings, detector_traits detector, float device_share,
                         float host_share, int64_t step)
{
    dataset set = marked_set();
    cache_request keep = {.channels = 3, .device_share = device_share, .host_share = host_share};
    settings.batch = BATCH;
    batch_source source = {&set, image_cache_open(test_device(), &set, &keep, test_error()),
                           &settings, &detector, .seed = 7};
    assert_ok(source.images);
    drawn_batch *b = test_alloc(1, sizeof *b);
    b->max_boxes = batch_max_boxes(&source);
    assert_ok(
        batch_draw(b->samples, b->truth, b->max_boxes, &source, step, WIDTH, HEIGHT, test_error()));
    b->in = run_samples(b->samples, (tensor){NULL, BATCH, HEIGHT, WIDTH, 3, .stride = PACK});
    b->kept = image_cache_census(source.images);
    image_cache_close(source.images);
    return b;
}

/* How far a pixel's centre is inside the nearest box of the class; negative outside. */
static double depth_in_boxes(const drawn_batch *b, int n, int x, int y, int class_id)
{
    double depth = -INFINITY;
    const labelled_box *row = b->truth + (ptrdiff_t)n * b->max_boxes;
    for (int i = 0; i < b->max_boxes && row[i].bounds.w > 0; i++) {
        box t = row[i].bounds;
        if (row[i].class_id == class_id)
            depth = fmax(depth, fmin(t.w * WIDTH / 2 - fabs(x + 0.5 - t.x * WIDTH),
                                     t.h * HEIGHT / 2 - fabs(y + 0.5 - t.y * HEIGHT)));
    }
    return depth;
}

static bool is_on_a_tile_edge(const sample *s, int x, int y)
{
    return x == 0 || x == WIDTH - 1 || x == s->cut_x || x == s->cut_x - 1 || y == 0 ||
           y == HEIGHT - 1 || y == s->cut_y || y == s->cut_y - 1;
}

/* Slivers under a pixel wide have no box, and can lie only along the edge of a tile. */
static void assert_pixels_follow_boxes(const drawn_batch *b, bool boxes_end_at_the_cut)
{
    const double blur = 0.4, lit = 0.3;
    int marked = 0;
    for (int n = 0; n < BATCH; n++)
        for (int at = 0; at < HEIGHT * WIDTH * 3; at++) {
            int c = at % 3, x = at / 3 % WIDTH, y = at / 3 / WIDTH;
            double depth = depth_in_boxes(b, n, x, y, c), value = input_at(&b->in, n, x, y, c);
            marked += depth > blur;
            if (depth > blur && boxes_end_at_the_cut) assert_true(value > lit);
            if (depth < -blur && !is_on_a_tile_edge(&b->samples[n], x, y)) assert_true(value < lit);
        }
    assert_true(marked > BATCH * 50);
}

DEVICE_TEST(pixels_follow_their_boxes_under_every_augmentation, EVERY_DEVICE)
{
    test_skip_if_quick();
    for (int options = 0; options < 48; options++) {
        net_settings settings = {.flip = options & 1,
                                 .letter_box = options & 2,
                                 .mosaic = options >= 16,
                                 .mosaic_bound = options >= 32,
                                 .hue = 0.02f,
                                 .saturation = 1.1f,
                                 .exposure = 1.5f};
        detector_traits detector = {.jitter = options & 4 ? 0.2f : 0,
                                    .resize = options & 8 ? 1.3f : 1};
        assert_pixels_follow_boxes(draw(settings, detector, 0.1f, 0, 1 + options),
                                   !settings.mosaic || settings.mosaic_bound);
    }
}

static const net_settings everything = {
    .flip = true, .mosaic = true, .hue = 0.1f, .saturation = 1.5f, .exposure = 1.5f};
static const detector_traits jittered = {.jitter = 0.3f, .resize = 1.5f};

static bool same_batch(const drawn_batch *a, const drawn_batch *b)
{
    return memcmp(a->in.elements, b->in.elements, tensor_span(a->in.shape)) == 0 &&
           memcmp((const char *)a->truth, (const char *)b->truth, sizeof a->truth) == 0;
}

DEVICE_TEST(a_batch_depends_on_the_step_and_not_on_where_images_are_kept, EVERY_DEVICE)
{
    float for_three_images = 7e5f / (float)test_device()->free_bytes(test_device());
    drawn_batch *resident = draw(everything, jittered, 0.1f, 0, 5);
    drawn_batch *streamed = draw(everything, jittered, 0, 0, 5);
    drawn_batch *mixed = draw(everything, jittered, for_three_images, 0.1f, 5);
    assert_int_equal(resident->kept.on_device, MARKED_IMAGES);
    assert_int_equal(streamed->kept.streamed, MARKED_IMAGES);
    assert_in_range(mixed->kept.on_device, 1, MARKED_IMAGES - 1);
    assert_int_equal(mixed->kept.on_host > 0, test_device()->is_gpu);
    assert_true(same_batch(resident, streamed));
    assert_true(same_batch(resident, mixed));
    assert_false(same_batch(resident, draw(everything, jittered, 0.1f, 0, 6)));
}

DEVICE_TEST(max_limits_the_boxes_and_leaves_the_pixels, CPU_ONLY)
{
    detector_traits limited = jittered;
    limited.max_boxes = 1;
    drawn_batch *all = draw(everything, jittered, 0.1f, 0, 5),
                *few = draw(everything, limited, 0.1f, 0, 5);
    assert_int_equal(all->max_boxes, SAMPLE_TILES);
    assert_int_equal(few->max_boxes, 1);
    assert_memory_equal(all->in.elements, few->in.elements, tensor_span(all->in.shape));
    for (ptrdiff_t n = 0; n < BATCH; n++)
        assert_int_equal(few->truth[n].bounds.w > 0, all->truth[n * SAMPLE_TILES].bounds.w > 0);
}

DEVICE_TEST(draws_have_darknets_distributions, CPU_ONLY)
{
    enum { STEPS = 25, COUNT = STEPS * BATCH };
    double mosaics = 0, mirrored = 0, brighter = 0, crop = 0, crop_squares = 0;
    for (int step = 1; step <= STEPS; step++) {
        const drawn_batch *b = draw(everything, jittered, 0.1f, 0, step);
        for (const sample *s = b->samples; s < b->samples + BATCH; s++) {
            const sample_tile *t = &s->tiles[0];
            double share = (double)t->y.step * HEIGHT / t->height;
            mosaics += s->cut_x < WIDTH;
            mirrored += t->x.step < 0;
            brighter += t->colour.exposure > 1;
            crop += share;
            crop_squares += share * share;
            assert_true(s->cut_x == WIDTH || abs(s->cut_x - WIDTH / 2) <= 0.3 * WIDTH + 1);
            assert_near(logf(t->colour.saturation), 0, log(1.5) + 1e-6);
            assert_near(t->colour.hue, 0, everything.hue);
        }
    }
    assert_near(mosaics / COUNT, 0.5, 0.05);
    assert_near(mirrored / COUNT, 0.5, 0.05);
    assert_near(brighter / COUNT, 0.5, 0.05);
    /* Each of two insets is uniform in -0.3 .. 0.3, plus uniform in -1/4 .. 1/6. */
    double mean = crop / COUNT, variance = 2 * (0.6 * 0.6 + 25.0 / 144) / 12;
    assert_near(mean, 1 + 1.0 / 12, 0.03);
    assert_near(crop_squares / COUNT - mean * mean, variance, 0.012);
}
