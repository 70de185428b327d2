/* Running a model on the caller's images. */
#include "api/model.h"

#include <stdlib.h>

static bool check_call(darknet_model *m, darknet_task task, const darknet_image *images, int count)
{
    static const char *const calls[] = {
        [DARKNET_DETECTOR] = "detect", [DARKNET_CLASSIFIER] = "classify", [DARKNET_FLOW] = "flow"};
    arena_free(&m->results);
    if (m->info.task != task)
        return error_set(&m->err, "%s: is no network for %s\n  fix: call %s", m->model.net->path,
                         calls[task], calls[m->info.task]);
    return count == 0 || (count > 0 && images) ||
           error_set(&m->err,
                     "the images are NULL, or fewer than 0\n  fix: give an array and its length");
}

/* Puts the next batch of `left` images on the device. Returns its index among the sizes, or -1. */
static int stage_batch(darknet_model *m, const darknet_image *images, int left)
{
    int size = api_plan_batch(m, left);
    bool staged = size >= 0 && image_loader_read(&m->images, images, 1 << size, &m->err) &&
                  image_loader_stage(&m->images, 1 << size, &m->err);
    return staged ? size : -1;
}

static int stronger_first(const void *first, const void *second)
{
    const detection *a = first, *b = second;
    if (a->score != b->score) return a->score > b->score ? -1 : 1;
    return a->class_id != b->class_id ? a->class_id - b->class_id : a->slot - b->slot;
}

static bool hand_over(darknet_model *m, darknet_detections *found, detection_list list,
                      const image *im)
{
    qsort(list.items, (size_t)list.count, sizeof *list.items, stronger_first);
    darknet_detection *items = ARENA_NEW(&m->results, darknet_detection, list.count, &m->err);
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
                                       m->info.names[each->class_id]};
    }
    *found = (darknet_detections){items, list.count};
    return true;
}

static bool check_fraction(const char *name, float value, error *err)
{
    return (value >= 0 && value <= 1) ||
           error_set(err, "the %s cannot be %g\n  fix: give a number from 0 to 1", name, value);
}

static bool detect(darknet_model *m, const darknet_image *images, int count, detect_limits limits,
                   darknet_detections *found)
{
    const image *on_device = m->images.images;
    detection_list lists[MODEL_MOST_IMAGES];
    for (int done = 0; done < count;) {
        int size = stage_batch(m, images + done, count - done);
        if (size < 0 ||
            !detector_run(m->detectors[size], lists, on_device, 1 << size, limits, &m->err))
            return false;
        for (int i = 0; i < 1 << size; i++)
            if (!hand_over(m, &found[done++], lists[i], &on_device[i])) return false;
    }
    return true;
}

bool darknet_detect(darknet_model *m, const darknet_image *images, int count, float threshold,
                    float overlap, darknet_detections *found, darknet_error *failure)
{
    if (check_call(m, DARKNET_DETECTOR, images, count) &&
        check_fraction("threshold", threshold, &m->err) &&
        check_fraction("overlap", overlap, &m->err) &&
        detect(m, images, count, (detect_limits){threshold, .overlap = overlap}, found))
        return true;
    for (int i = 0; i < count; i++) found[i] = (darknet_detections){0};
    return api_fail(failure, &m->err);
}

bool darknet_detect_file(darknet_model *m, const char *path, float threshold,
                         darknet_detections *found, darknet_error *failure)
{
    return darknet_detect(m, &(darknet_image){.path = path}, 1, threshold, DARKNET_OVERLAP, found,
                          failure);
}

bool darknet_detect_pixels(darknet_model *m, const darknet_pixels *pixels, float threshold,
                           darknet_detections *found, darknet_error *failure)
{
    bool rows_fit = !pixels->row_bytes || pixels->row_bytes >= 3 * (size_t)pixels->width;
    darknet_image im = {.pixels = pixels->rgb,
                        .width = pixels->width,
                        .height = pixels->height,
                        .row_step = (ptrdiff_t)pixels->row_bytes};
    if (rows_fit) return darknet_detect(m, &im, 1, threshold, DARKNET_OVERLAP, found, failure);
    *found = (darknet_detections){0};
    error_set(&m->err, "rows of %zu bytes cannot hold %d pixels\n  fix: give 3 bytes for each",
              pixels->row_bytes, pixels->width);
    return api_fail(failure, &m->err);
}

static bool classify(darknet_model *m, const darknet_image *images, int count, float *probabilities)
{
    const image *on_device = m->images.images;
    size_t classes = (size_t)m->info.classes;
    for (int done = 0; done < count;) {
        int size = stage_batch(m, images + done, count - done);
        const float *rows =
            size < 0 ? NULL : classifier_run(m->classifiers[size], on_device, 1 << size, &m->err);
        if (!rows) return false;
        memcpy(probabilities + done * classes, rows, (classes << size) * sizeof *rows);
        done += 1 << size;
    }
    return true;
}

bool darknet_classify(darknet_model *m, const darknet_image *images, int count,
                      float *probabilities, darknet_error *failure)
{
    return (check_call(m, DARKNET_CLASSIFIER, images, count) &&
            classify(m, images, count, probabilities)) ||
           api_fail(failure, &m->err);
}

static bool check_frames(const image frames[2], error *err)
{
    return (frames[0].width == frames[1].width && frames[0].height == frames[1].height) ||
           error_set(err, "the frames are %d x %d and %d x %d\n  fix: give two of one size",
                     frames[0].width, frames[0].height, frames[1].width, frames[1].height);
}

bool darknet_flow(darknet_model *m, const darknet_image frames[2], darknet_flow_field *found,
                  darknet_error *failure)
{
    _Static_assert(sizeof(flow_vector) == 2 * sizeof(float), "the vectors are handed over as is");
    flow_field field;
    bool done = check_call(m, DARKNET_FLOW, frames, 2) &&
                image_loader_read(&m->images, frames, 2, &m->err) &&
                check_frames(m->images.images, &m->err) &&
                flow_find(&m->flow, &field, &m->results, m->images.images, &m->err);
    *found = done ? (darknet_flow_field){&field.vectors->u, field.width, field.height}
                  : (darknet_flow_field){0};
    return done || api_fail(failure, &m->err);
}
