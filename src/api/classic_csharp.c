/* The one detector that the C# wrappers use. Their calls return -1 when they fail. */
#include "api/classic_support.h"

#include "cuda/gpu.h"
#include "tasks/detect.h"

#include <stdlib.h>
#include <string.h>

static const detect_limits LIMITS = {.threshold = 0.2f, .overlap = 0.4f, .in_pixels = true};

static struct {
    model model;
    detector *detector;
} current;

static int fail(const error *err)
{
    classic_fail(err);
    return -1;
}

int dispose(void)
{
    detector_close(current.detector);
    current.detector = NULL;
    model_close(&current.model);
    return 1;
}

/* Only one image is ever given at a time, and older wrappers pass no `batch` at all. */
int init(const char *cfg, const char *weights, int gpu, int batch)
{
    (void)batch;
    error err = CLASSIC_ERROR;
    dispose();
    if (classic_load(&current.model, cfg, weights, gpu, &err)) {
        detector_request request = {current.model.type, .batch = 1, .plain_iou = true};
        current.detector = detector_open(current.model.net, &request, &err);
    }
    if (current.detector) return 1;
    dispose();
    return fail(&err);
}

static int stronger_first(const void *first, const void *second)
{
    const classic_record *a = first, *b = second;
    return (a->prob < b->prob) - (a->prob > b->prob);
}

static uint32_t whole_pixels(float length)
{
    return (uint32_t)clamp(length, 0, 1e9f);
}

/* Each box once, with its best class, and the strongest first. */
static int detect(image *im, classic_record *container, error *err)
{
    detection_list found = {0};
    bool ran = detector_run_one(current.detector, &found, im, LIMITS, err);
    image_free(im);
    arena memory = {0};
    classic_record *records = ran ? ARENA_NEW(&memory, classic_record, found.count, err) : NULL;
    if (!records) return fail(err);
    detections_order_by_box(found);
    size_t count = 0;
    for (int i = 0; i < found.count; i++) {
        box b = found.items[i].bounds;
        if (detection_starts_box(found, i))
            records[count++] = (classic_record){whole_pixels(b.x - b.w / 2),
                                                whole_pixels(b.y - b.h / 2),
                                                whole_pixels(b.w),
                                                whole_pixels(b.h),
                                                found.items[i].score,
                                                (uint32_t)found.items[i].class_id,
                                                .x_3d = NAN,
                                                NAN,
                                                NAN};
    }
    qsort(records, count, sizeof *records, stronger_first);
    count = MIN(count, CLASSIC_RECORDS);
    memcpy(container, records, count * sizeof *records);
    arena_free(&memory);
    return (int)count;
}

static bool check_call(const void *source, const classic_record *container, error *err)
{
    if (!current.detector)
        return error_set(err, "there is no detector\n  fix: first make init succeed");
    return (source && container) ||
           error_set(err, "an argument is NULL\n  fix: give an image and a container");
}

int detect_image(const char *path, classic_record *container)
{
    error err = CLASSIC_ERROR;
    image im;
    bool read = check_call(path, container, &err) &&
                image_read(&im, path, current.model.net->settings.channels, &err);
    return read ? detect(&im, container, &err) : fail(&err);
}

int detect_mat(const uint8_t *encoded, size_t size, classic_record *container)
{
    error err = CLASSIC_ERROR;
    image im;
    bool read =
        check_call(encoded, container, &err) &&
        image_decode(&im, encoded, size, "the image", current.model.net->settings.channels, &err);
    return read ? detect(&im, container, &err) : fail(&err);
}

int get_device_count(void)
{
    return gpu_built_in() ? gpu_count() : -1;
}

int get_device_name(int gpu, char *name)
{
    error err = CLASSIC_ERROR;
    device *d = gpu_open(gpu, TIER_BEST, &err);
    if (!d) return fail(&err);
    memcpy(name, d->name, strlen(d->name) + 1);
    d->close(d);
    return 1;
}

bool built_with_cuda(void)
{
    return gpu_built_in();
}

bool built_with_cudnn(void)
{
    return false;
}

/* Wrappers ask this to learn whether detect_mat works. */
bool built_with_opencv(void)
{
    return true;
}
