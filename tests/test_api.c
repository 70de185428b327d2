/* darknet.h: batches, threads and training. tests/test_package.py has the layouts of pixels. */
#include "support/toy_detector.h"

#include "darknet.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

static darknet_options target(void)
{
    return (darknet_options){.device = test_device()->is_gpu ? "gpu" : "cpu"};
}

enum { IMAGES = 23 };

/* Image i has colour i % 2 in column i % 4 and row i / 2 % 4. Every third is a file. */
static const darknet_image *toy_images(void)
{
    darknet_image *images = test_alloc(IMAGES, sizeof *images);
    for (int i = 0; i < IMAGES; i++) {
        images[i] = (darknet_image){.pixels = toy_image(i % 4, i / 2 % 4, i % 2).pixels,
                                    .width = TOY_SIDE,
                                    .height = TOY_SIDE,
                                    .pixel_step = IMAGE_PIXEL_BYTES};
        if (i % 3 == 0)
            images[i].path = toy_write_image(test_format("%d.png", i), i % 4, i / 2 % 4, i % 2);
    }
    return images;
}

typedef struct {
    const char *cfg, *weights;
    darknet_options options;
    const darknet_image *images;
    int first; /* image */
    int right; /* answers */
    darknet_error failure;
} detecting;

/* Asserts nothing, so that any thread may run it. */
static void *detect_in_all_batch_sizes(void *context)
{
    detecting *job = context;
    darknet_model *m = darknet_open(job->cfg, job->weights, &job->options, &job->failure);
    darknet_detections found[IMAGES];
    for (int count = 0; m && job->first + count <= IMAGES; count++) {
        if (!darknet_detect(m, job->images + job->first, count, 0.25f, DARKNET_OVERLAP, found,
                            &job->failure))
            break;
        for (int k = 0, i = job->first; k < count; k++, i++) {
            const darknet_detection *d = found[k].items;
            job->right += found[k].count == 1 && d->class_id == i % 2 &&
                          lroundf(d->left) == i % 4 * TOY_CELL &&
                          lroundf(d->top) == i / 2 % 4 * TOY_CELL;
        }
    }
    darknet_close(m);
    return NULL;
}

DEVICE_TEST(threads_with_a_model_each_get_their_own_boxes, EVERY_DEVICE)
{
    enum { THREADS = 4 };
    toy_write_model(1);
    detecting jobs[THREADS] = {
        {test_path("n.cfg"), test_path("w.weights"), target(), .images = toy_images()}};
    pthread_t threads[THREADS];
    for (int i = 1; i < THREADS; i++) {
        jobs[i] = jobs[0];
        jobs[i].first = i;
    }
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, detect_in_all_batch_sizes, &jobs[i]), 0);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < THREADS; i++) {
        assert_string_equal(jobs[i].failure.message, "");
        assert_int_equal(jobs[i].right, (IMAGES - i) * (IMAGES - i + 1) / 2);
    }
}

TEST(a_batch_names_its_first_bad_file_and_gives_nothing)
{
    toy_write_model(1);
    darknet_error failure;
    darknet_model *m = darknet_open(test_path("n.cfg"), test_path("w.weights"),
                                    &(darknet_options){.device = "cpu"}, &failure);
    darknet_image images[4] = {*toy_images(), {.path = "first.jpg"}, {.path = "second.jpg"}};
    images[3] = images[0];
    darknet_detections found[4];
    assert_false(darknet_detect(m, images, 4, 0.25f, DARKNET_OVERLAP, found, &failure));
    assert_contains(failure.message, "first.jpg");
    assert_int_equal(found[0].count, 0);
    assert_true(darknet_detect(m, images, 1, 0.25f, DARKNET_OVERLAP, found, &failure));
    assert_int_equal(found[0].count, 1);
    darknet_close(m);
}

typedef struct {
    darknet_training asked;
    darknet_options options;
    darknet_progress result;
    darknet_error failure;
} training;

static void *train(void *context)
{
    training *t = context;
    darknet_train("tests/samples/tiny.cfg", &t->asked, &t->options, &t->result, &t->failure);
    return NULL;
}

DEVICE_TEST(threads_that_train_give_the_bytes_of_the_command, EVERY_DEVICE)
{
    toy_write_set();
    const char *data = test_write("t.data", "classes=2\ntrain=train.txt\nvalid=valid.txt\n");
    const char *const changes[] = {"batch=2", NULL};
    training runs[2];
    pthread_t threads[2];
    for (int i = 0; i < 2; i++) {
        darknet_training asked = {data, .backup = test_path(test_format("run%d", i)), changes, 5,
                                  3};
        runs[i] = (training){asked, .options = target()};
        assert_int_equal(pthread_create(&threads[i], NULL, train, &runs[i]), 0);
    }
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
    DARKNET("train", "tests/samples/tiny.cfg", "--data", data, "--backup", test_folder(), "--set",
            changes[0], "--steps", "5", "--seed", "3", "--device", target().device);
    size_t size = 0;
    const char *expected = test_read(test_path("tiny_best.weights"), &size);
    for (int i = 0; i < 2; i++) {
        assert_string_equal(runs[i].failure.message, "");
        assert_int_equal(runs[i].result.step, 5);
        assert_memory_equal(test_read(runs[i].result.weights, NULL), expected, size);
    }
}
