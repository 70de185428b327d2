/* Flow files, lists of pairs, and their training batches. */
#include "portable/flow.h"

#include "support/network.h"

#include "data/batch.h"
#include "data/motion.h"
#include "data/pairs.h"

static const char *write_flo(const char *name, flow_field f)
{
    size_t size = 0;
    const void *bytes = flow_field_encode(&f, test_arena(), &size, test_error());
    assert_ok(bytes);
    return test_write_bytes(name, bytes, size);
}

static const char *write_still(const char *name, int width, int height)
{
    return write_flo(
        name, (flow_field){test_alloc((size_t)width * height, sizeof(flow_vector)), width, height});
}

static const char *write_frame(const char *name, int width, int height)
{
    image black = {test_alloc((size_t)width * height, IMAGE_PIXEL_BYTES), width, .height = height};
    assert_ok(image_write(&black, test_path(name), test_error()));
    return test_path(name);
}

static const char *refusal(const char *path)
{
    flow_field f;
    assert_false(flow_field_read(&f, test_arena(), path, test_error()));
    assert_contains(test_error()->message, path);
    assert_contains(test_error()->message, "\n  fix: ");
    return test_error()->message;
}

TEST(a_flo_file_is_read_back_with_its_unknown_pixels)
{
    flow_vector vectors[] = {{1.5f, -2}, {NAN, NAN}, {0, 3e9f}, {-INFINITY, 0}, {0, NAN}, {0, 7}};
    const char *path = write_flo("a.flo", (flow_field){vectors, 3, 2});
    assert_memory_equal(test_read(path, NULL), "PIEH\3\0\0\0\2\0\0\0\0\0\xC0\x3F\0\0\0\xC0", 20);
    flow_field f;
    assert_ok(flow_field_read(&f, test_arena(), path, test_error()));
    assert_true(f.width == 3 && f.height == 2);
    for (int i = 0; i < 6; i++) assert_int_equal(flow_is_known(f.vectors[i]), i == 0 || i == 5);
    assert_true(f.vectors[0].u == 1.5f && f.vectors[0].v == -2 && f.vectors[5].v == 7);
}

/* Two pixels: R, G, B = 32864, 32640, 1 and 40000, 1, 0. */
static const char KITTI_PNG[] =
    "\x89\x50\x4E\x47\x0D\x0A\x1A\x0A\x00\x00\x00\x0D\x49\x48\x44\x52\x00\x00\x00\x02\x00\x00"
    "\x00\x01\x10\x02\x00\x00\x00\x2B\xD0\x34\x9E\x00\x00\x00\x15\x49\x44\x41\x54\x78\x9C\x63"
    "\x68\x48\xA8\x6F\x60\x60\x9C\xE3\xC0\xC0\xC8\xC0\x00\x00\x18\x95\x02\xBE\x4D\xC6\xE9\xC3"
    "\x00\x00\x00\x00\x49\x45\x4E\x44\xAE\x42\x60\x82";

TEST(a_kitti_png_is_in_64ths_of_a_pixel)
{
    flow_field f;
    const char *path = test_write_bytes("a.png", KITTI_PNG, sizeof KITTI_PNG - 1);
    assert_ok(flow_field_read(&f, test_arena(), path, test_error()));
    assert_true(f.width == 2 && f.height == 1);
    assert_true(f.vectors[0].u == 1.5f && f.vectors[0].v == -2);
    assert_false(flow_is_known(f.vectors[1]));
}

TEST(bad_flow_files_are_named_with_their_fault)
{
    size_t size = 0;
    const char *whole = test_read(write_still("a.flo", 3, 2), &size);
    for (size_t cut = 0; cut < size; cut++) refusal(test_write_bytes("cut.flo", whole, cut));
    assert_contains(test_error()->message, "has 59 bytes, but a flow of 3 x 2 takes 60");
    assert_contains(refusal(test_write_bytes("long.flo", whole, size + 1)), "has 61 bytes");
    assert_contains(refusal(test_write("huge.flo", "PIEH~~~~~~~~")), "damaged header");
    assert_contains(refusal(test_write("a.flo.gz", "\x1F\x8B")), "gzip -d");
    assert_contains(refusal(test_write("a.txt", "0 1 2")), "neither a .flo file nor");
    assert_contains(refusal(write_frame("wheel.png", 3, 2)), "three channels of 16 bits");
    assert_contains(refusal(test_write_bytes("cut.png", KITTI_PNG, 50)), "truncated");
}

TEST(the_wheel_shows_direction_as_hue_and_length_as_strength)
{
    flow_vector vectors[] = {{0, 0}, {4, 0}, {2, 0}, {NAN, NAN}, {-4, 0}, {0, 4}, {0, -4}};
    const uint8_t expected[][3] = {{255, 255, 255}, {255, 0, 0},   {255, 128, 128}, {0, 0, 0},
                                   {0, 197, 255},   {255, 234, 0}, {103, 0, 255}};
    image picture;
    assert_ok(
        flow_field_draw(&picture, &(flow_field){vectors, COUNT_OF(vectors), 1}, test_error()));
    for (int x = 0; x < picture.width; x++)
        assert_memory_equal(image_pixel(&picture, x, 0), expected[x], 3);
    image_free(&picture);
}

static const char *list_refusal(const char *text)
{
    dataset set;
    assert_false(pairs_read(&set, test_arena(), test_write("list.txt", text), NULL, test_error()));
    assert_contains(test_error()->message, "\n  fix: ");
    return test_error()->message;
}

TEST(a_line_is_three_paths)
{
    write_frame("a b.png", 3, 2);
    write_frame("c.png", 3, 2);
    write_still("it's.flo", 3, 2);
    dataset set;
    const char *list = test_write("list.txt", "\n\"a b.png\"\t c.png it's.flo\r\n");
    assert_ok(pairs_read(&set, test_arena(), list, NULL, test_error()));
    assert_true(set.count == 1 && set.items->line == 2);
    assert_string_equal(set.items->path, test_path("a b.png"));
    assert_string_equal(set.items->second_path, test_path("c.png"));
    assert_string_equal(set.items->flow_path, test_path("it's.flo"));

    assert_contains(list_refusal(""), "lists no pair");
    assert_contains(list_refusal("c.png c.png it's.flo\nc.png"), "list.txt:2: has 1 path, not 3");
    assert_contains(list_refusal("a b.png c.png it's.flo"), "list.txt:1: has 4 paths");
    assert_contains(list_refusal("c.png d.png it's.flo"), "list.txt:1: there is no file d.png");
}

TEST(the_parts_of_a_pair_must_agree)
{
    const char *frame = write_frame("a.png", 2, 1), *tall = write_frame("b.png", 1, 2);
    const char *still = write_still("a.flo", 2, 1);
    flow_vector unknown[] = {{NAN, NAN}, {NAN, NAN}};
    const struct {
        const char *second, *flow, *message;
    } cases[] = {
        {tall, still, "b.png: is 1 x 2, but"},
        {frame, write_still("b.flo", 2, 2), "b.flo: is 2 x 2, but"},
        {frame, write_flo("c.flo", (flow_field){unknown, 2, 1}),
         "has no pixel whose flow is known"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        image stack;
        dataset_item item = {frame, .second_path = cases[i].second, .flow_path = cases[i].flow};
        assert_false(pair_read_stack(&stack, &item, test_error()));
        assert_contains(test_error()->message, cases[i].message);
    }
}

static void close_cache(void *cache)
{
    image_cache_close(cache);
}

enum { BATCH = 64, WIDTH = 72, HEIGHT = 56, AREA = WIDTH * HEIGHT };

/* `share` is that of the device which may keep the pairs. */
static sample_pair *draw(const char *keys, int width, int height, float share, net **n)
{
    *n = network_load(
        test_device(),
        test_write(
            "n.cfg",
            test_format(
                "[net]\nwidth=%d\nheight=%d\nchannels=6\nbatch=%d\n%s\n"
                "[route]\nlayers=image\n[route]\nlayers=image\ncount=2\n[flow]\nresize=1.5\n",
                WIDTH, HEIGHT, BATCH, keys)),
        NULL);
    dataset *set = test_alloc(1, sizeof *set);
    assert_ok(motion_create(set, test_arena(), 4, width, height, test_error()));
    batch_source source = {set, .settings = &(*n)->settings, .detector = &(*n)->detector,
                           .seed = 3};
    source.images =
        image_cache_open(test_device(), set, &(cache_request){.device_share = share}, test_error());
    assert_ok(source.images);
    test_defer(close_cache, source.images);
    sample_pair *pairs = test_alloc(BATCH, sizeof *pairs);
    assert_ok(batch_draw_pairs(pairs, &source, 1, WIDTH, HEIGHT, test_error()));
    return pairs;
}

static floats make_inputs(net *n, const sample_pair *pairs)
{
    plan_request request = network_request(n, test_type(), false);
    request.planar_input = false;
    request.taps = &(int){0};
    request.tap_count = 1;
    plan *p = network_plan(n, &request);
    memcpy(plan_feed(p, plan_get_ports(p)->input), pairs, BATCH * sizeof *pairs);
    network_run(p);
    return network_tap(p, 0, BATCH);
}

/* The mean difference between the first frame and the second, where `gain` times the truth leads.
 */
static double warping_error(const sample_pair *pair, const float *planes, float gain)
{
    double sum = 0, count = 0;
    for (int at = 0; at < AREA; at++) {
        int x = at % WIDTH, y = at / WIDTH;
        flow_vector truth = pair_truth(pair, x, y);
        assert_true(flow_is_known(truth));
        long to_x = x + lroundf(gain * truth.u), to_y = y + lroundf(gain * truth.v);
        if (to_x < 0 || to_x >= WIDTH || to_y < 0 || to_y >= HEIGHT) continue;
        for (long c = 0; c < 3; c++)
            sum += fabsf(planes[c * AREA + at] - planes[(c + 3) * AREA + to_y * WIDTH + to_x]);
        count += 3;
    }
    return sum / count;
}

DEVICE_TEST(the_truth_follows_crops_zooms_and_flips, CPU_ONLY)
{
    const int sizes[][2] = {{160, 120}, {60, 64}};
    for (int s = 0; s < COUNT_OF(sizes); s++) {
        net *n = NULL;
        const sample_pair *pairs = draw("", sizes[s][0], sizes[s][1], 0.1f, &n);
        const float *inputs = make_inputs(n, pairs).values;
        enum { UPRIGHT, MIRRORED, UPSIDE_DOWN, POSES, GAINS = 3 };
        double errors[POSES][GAINS] = {0};
        for (int i = 0; i < BATCH; i++) {
            const sample_tile *frame = pairs[i].frames;
            int pose = frame->y.step < 0 ? UPSIDE_DOWN : frame->x.step < 0 ? MIRRORED : UPRIGHT;
            for (int gain = 0; gain < GAINS; gain++)
                errors[pose][gain] +=
                    warping_error(&pairs[i], inputs + (size_t)i * PAIR_CHANNELS * AREA,
                                  0.85f + 0.15f * (float)gain);
        }
        for (int pose = 0; pose < POSES; pose++)
            assert_true(errors[pose][1] < fmin(errors[pose][0], errors[pose][2]));
    }
}

DEVICE_TEST(inputs_do_not_depend_on_where_pairs_are_kept, EVERY_TYPE)
{
    static const char colours[] = "hue=0.3\nsaturation=1.5\nexposure=1.5";
    floats inputs[3];
    for (int i = 0; i < 3; i++) {
        net *n = NULL;
        const sample_pair *pairs = draw(i < 2 ? colours : "", 90, 70, i ? 0.1f : 0, &n);
        inputs[i] = make_inputs(n, pairs);
    }
    assert_near(floats_largest_difference(inputs[0], inputs[1]), 0, 0);
    assert_true(floats_largest_difference(inputs[1], inputs[2]) > 0.1);
}
