#include "cli/check_boxes.h"

#include "base/tally.h"
#include "cli/command.h"
#include "data/anchors.h"
#include "layers/head.h"
#include "tasks/draw.h"

#include <math.h>
#include <string.h>

enum { SMALLEST_SIDE = 3, SHEET_COLUMNS = 4, SHEET_SAMPLES = 16, SHEET_GAP = 4 };

static bool print_classes(const net *n, const train_task *task, const char *const *names, arena *a,
                          error *err)
{
    int classes = n->detector.classes;
    const int *training = dataset_count_boxes(&task->training, a, classes, err);
    const int *validation = dataset_count_boxes(&task->validation, a, classes, err);
    if (!training || !validation) return false;
    tally absent = {0};
    puts("class  training  validation  name");
    for (int c = 0; c < classes; c++) {
        printf("%5d  %8d  %10d  ", c, training[c], validation[c]);
        cli_print_text(stdout, names[c]);
        putchar('\n');
        if (!training[c] || !validation[c]) tally_add(&absent, "  %d: %s", c, names[c]);
    }
    tally_warn(&absent, n->path, "classes with no box in training or in validation", err);
    return true;
}

static void warn_of_small_boxes(const net *n, const batch_source *source, error *err)
{
    tally small = {0};
    for (int i = 0; i < source->set->count; i++) {
        const dataset_item *item = &source->set->items[i];
        const image_summary *im = image_cache_summary(source->images, i);
        float width = (float)n->settings.width, height = (float)n->settings.height;
        if (n->settings.letter_box) {
            width = fminf(width, height * (float)im->width / (float)im->height);
            height = width * (float)im->height / (float)im->width;
        }
        for (int b = 0; b < item->box_count; b++) {
            float w = item->boxes[b].bounds.w * width, h = item->boxes[b].bounds.h * height;
            if (fminf(w, h) < SMALLEST_SIDE)
                tally_add(&small, "  %s: %.1f x %.1f", item->path, w, h);
        }
    }
    tally_warn(&small, source->set->path,
               "boxes under 3 pixels at the input's size, which a larger input would help to find",
               err);
}

/* Compares the last head's list, which all heads share, with the best list of that length. */
static bool print_anchors(const net *n, const dataset *set, arena *a, error *err)
{
    const double worth_changing = 0.1;
    const graph_head *head = &n->heads[n->head_count - 1];
    if (head->loss != OP_YOLO_LOSS) return true;
    const head_keys *keys = n->layers[head->layer].keys;
    int count = MIN(keys->num, keys->anchors.count / 2);
    if (count == 0) return true;
    bool in_cells = head->outputs.yolo.kind == HEAD_REGION;
    int width = in_cells ? head->outputs.in.w : n->settings.width;
    int height = in_cells ? head->outputs.in.h : n->settings.height;
    anchor_fit given = {ARENA_NEW(a, anchor, count, err), .count = count}, best;
    for (size_t i = 0; given.items && i < (size_t)count; i++)
        given.items[i] = (anchor){keys->anchors.items[2 * i] / (float)width,
                                  keys->anchors.items[2 * i + 1] / (float)height};
    if (!given.items || !anchors_measure(&given, a, set, err)) return false;
    printf("A box overlaps its nearest anchor by %.2f on average.\n", given.mean_iou);

    if (!anchors_fit(&best, a, set, count, err)) return false;
    const char *text = anchors_format(a, &best, width, height, in_cells, err);
    if (text && best.mean_iou > given.mean_iou + worth_changing)
        printf("These would give %.2f: anchors=%s\n", best.mean_iou, text);
    return text != NULL;
}

bool check_boxes(const net *n, const train_task *task, const char *const *names, arena *a,
                 error *err)
{
    warn_of_small_boxes(n, &task->source, err);
    return print_classes(n, task, names, a, err) &&
           (dataset_most_boxes(&task->training) == 0 || print_anchors(n, &task->training, a, err));
}

/* Fills `pixels`, which is laid out like `inputs`, by the op that training uses. */
static bool run_samples(float *pixels, device *d, tensor inputs, const sample *samples, error *err)
{
    tensor table = {NULL, inputs.n, 1, 1, sizeof *samples, sizeof *samples, .type = DTYPE_BYTE};
    table.data = d->alloc(d, tensor_span(table), err);
    inputs.data = table.data ? d->alloc(d, tensor_span(inputs), err) : NULL;
    op draw = {OP_SAMPLE, .out = inputs, .table = table};
    device_program *program = inputs.data ? d->compile(d, &draw, 1, err) : NULL;
    if (program) {
        d->upload(d, table.data, samples, tensor_span(table));
        d->run(d, program);
    }
    bool done = program && device_read(d, pixels, inputs.data, tensor_span(inputs), err);
    if (program) d->discard(d, program);
    d->release(d, inputs.data);
    d->release(d, table.data);
    return done;
}

static void fill_picture(image *picture, const float *pixels, int channels)
{
    for (size_t i = 0; i < image_bytes(picture); i++) {
        int channel = MIN((int)(i % IMAGE_PIXEL_BYTES), channels - 1);
        float value = pixels[i / IMAGE_PIXEL_BYTES * PACK + (size_t)channel];
        picture->pixels[i] = (uint8_t)lroundf(255 * clamp(value, 0, 1));
    }
}

static detection_list list_truth(detection *room, const labelled_box *truth, int max_boxes)
{
    int count = 0;
    for (; count < max_boxes && truth[count].bounds.w > 0; count++)
        room[count] = (detection){truth[count].bounds, -1, truth[count].class_id, count};
    detection_list list = {room, count};
    detections_order_by_box(list);
    return list;
}

static void paste(image *sheet, const image *picture, int place)
{
    int left = place % SHEET_COLUMNS * (picture->width + SHEET_GAP);
    int top = place / SHEET_COLUMNS * (picture->height + SHEET_GAP);
    for (int y = 0; y < picture->height; y++)
        memcpy(image_pixel(sheet, left, top + y), image_pixel(picture, 0, y),
               (size_t)picture->width * IMAGE_PIXEL_BYTES);
}

static image blank_image(arena *a, int width, int height, error *err)
{
    return (image){arena_alloc(a, (size_t)width * (size_t)height, IMAGE_PIXEL_BYTES, err), width,
                   .height = height};
}

bool check_draw_batch(const net *n, const train_task *task, const char *const *names,
                      const char *path, arena *a, error *err)
{
    net_settings s = n->settings;
    s.batch = MIN(s.batch, SHEET_SAMPLES);
    batch_source source = task->source;
    source.settings = &s;
    tensor inputs = {NULL, s.batch, s.height, s.width, s.channels, PACK, .type = DTYPE_F32};
    sample *samples = ARENA_NEW(a, sample, s.batch, err);
    labelled_box *truth = ARENA_NEW(a, labelled_box, (size_t)s.batch * task->max_boxes, err);
    detection *boxes = ARENA_NEW(a, detection, task->max_boxes, err);
    float *pixels = arena_alloc(a, tensor_span(inputs), 1, err);
    image picture = blank_image(a, s.width, s.height, err);
    image sheet =
        blank_image(a, MIN(s.batch, SHEET_COLUMNS) * (s.width + SHEET_GAP) - SHEET_GAP,
                    DIVIDE_UP(s.batch, SHEET_COLUMNS) * (s.height + SHEET_GAP) - SHEET_GAP, err);
    if (!samples || !truth || !boxes || !pixels || !picture.pixels || !sheet.pixels ||
        !batch_draw(samples, truth, task->max_boxes, &source, 1, s.width, s.height, err) ||
        !run_samples(pixels, n->device, inputs, samples, err))
        return false;
    for (size_t i = 0; i < (size_t)s.batch; i++) {
        fill_picture(&picture, pixels + i * s.width * s.height * PACK, s.channels);
        draw_detections(&picture, list_truth(boxes, truth + i * task->max_boxes, task->max_boxes),
                        names);
        paste(&sheet, &picture, (int)i);
    }
    return image_write(&sheet, path, err);
}
