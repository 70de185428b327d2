#include "darknet.h"

#include "data/data_file.h"
#include "tasks/detect.h"
#include "tasks/model.h"

#include <stdio.h>
#include <stdlib.h>

struct darknet_detector {
    arena memory, results;
    error err;
    model model;
    detector *detector;
    const char **names;
};

/* Returns false. */
static bool hand_over(darknet_error *failure, const error *err)
{
    if (failure) snprintf(failure->message, sizeof failure->message, "%s", err->message);
    return false;
}

static bool load(darknet_detector *d, const char *cfg_path, const char *weights_path,
                 const darknet_options *o)
{
    model *m = &d->model;
    if (!cfg_path || !weights_path)
        return error_set(&d->err,
                         "darknet_open: a path is NULL\n  fix: give a cfg and its weights");
    if (!model_open_detector(m, (cfg_source){.path = cfg_path}, &d->err)) return false;
    d->names = names_read(&d->memory, o->names, m->net->detector.classes, cfg_path, &d->err);
    if (!d->names || !model_load(m, weights_path, o->device, o->precision, &d->err)) return false;
    detector_request request = {m->type, 1, .letter_box = m->net->settings.letter_box};
    d->detector = detector_open(m->net, &request, &d->err);
    return d->detector != NULL;
}

darknet_detector *darknet_open(const char *cfg_path, const char *weights_path,
                               const darknet_options *options, darknet_error *failure)
{
    darknet_options o = options ? *options : (darknet_options){0};
    arena memory = {0};
    error err = {.warn = o.warn, .warn_context = o.warn_context};
    darknet_detector *d = ARENA_NEW(&memory, darknet_detector, 1, &err);
    if (d) *d = (darknet_detector){.memory = memory, .err = err};
    if (d && load(d, cfg_path, weights_path, &o)) return d;
    hand_over(failure, d ? &d->err : &err);
    darknet_close(d);
    return NULL;
}

void darknet_close(darknet_detector *d)
{
    if (!d) return;
    detector_close(d->detector);
    model_close(&d->model);
    arena_free(&d->results);
    arena memory = d->memory; /* `d` is in it */
    arena_free(&memory);
}

static int stronger_first(const void *first, const void *second)
{
    const detection *a = first, *b = second;
    if (a->score != b->score) return a->score > b->score ? -1 : 1;
    return a->class_id != b->class_id ? a->class_id - b->class_id : a->slot - b->slot;
}

static bool detect(darknet_detector *d, const image *im, float threshold, darknet_detections *found)
{
    if (isnan(threshold) || threshold < 0 || threshold > 1)
        return error_set(&d->err, "the threshold cannot be %g\n  fix: give a number from 0 to 1",
                         threshold);
    detection_list list;
    if (!detector_run_one(d->detector, &list, im,
                          (detect_limits){threshold, .overlap = DETECT_OVERLAP}, &d->err))
        return false;
    qsort(list.items, (size_t)list.count, sizeof *list.items, stronger_first);

    arena_free(&d->results);
    darknet_detection *items = ARENA_NEW(&d->results, darknet_detection, list.count, &d->err);
    if (!items) return false;
    float width = (float)im->width, height = (float)im->height;
    for (int i = 0; i < list.count; i++) {
        const detection *each = &list.items[i];
        box b = each->bounds;
        items[i] = (darknet_detection){(b.x - b.w / 2) * width,
                                       (b.y - b.h / 2) * height,
                                       b.w * width,
                                       b.h * height,
                                       each->score,
                                       each->class_id,
                                       d->names[each->class_id]};
    }
    *found = (darknet_detections){items, list.count};
    return true;
}

bool darknet_detect_file(darknet_detector *d, const char *path, float threshold,
                         darknet_detections *found, darknet_error *failure)
{
    *found = (darknet_detections){0};
    image im = {0};
    bool done = image_read(&im, path, d->model.net->settings.channels, &d->err) &&
                detect(d, &im, threshold, found);
    image_free(&im);
    return done || hand_over(failure, &d->err);
}

static bool copy_pixels(image *im, const darknet_pixels *from, bool grey, error *err)
{
    size_t dense = 3 * (size_t)from->width, row_bytes = from->row_bytes ? from->row_bytes : dense;
    if (!from->rgb || from->width < 1 || from->height < 1 || row_bytes < dense)
        return error_set(err,
                         "darknet_detect_pixels: %d x %d pixels in rows of %zu bytes are no image\n"
                         "  fix: give the pixels, their size, and at least 3 bytes for each",
                         from->width, from->height, from->row_bytes);
    if (!image_create(im, from->width, from->height, err)) return false;
    for (int y = 0; y < im->height; y++) {
        const uint8_t *rgb = from->rgb + (size_t)y * row_bytes;
        for (int x = 0; x < im->width; x++, rgb += 3) {
            uint8_t *pixel = memcpy(image_pixel(im, x, y), rgb, 3);
            /* The weights that the image decoder has. */
            if (grey) memset(pixel, (77 * rgb[0] + 150 * rgb[1] + 29 * rgb[2]) >> 8, 3);
        }
    }
    return true;
}

bool darknet_detect_pixels(darknet_detector *d, const darknet_pixels *pixels, float threshold,
                           darknet_detections *found, darknet_error *failure)
{
    *found = (darknet_detections){0};
    image im = {0};
    bool done = copy_pixels(&im, pixels, d->model.net->settings.channels == 1, &d->err) &&
                detect(d, &im, threshold, found);
    image_free(&im);
    return done || hand_over(failure, &d->err);
}
