#include "data/shapes.h"

#include <stdio.h>

enum { SIDE = 192 };

static void paint_item(dataset_item *item, uint64_t key)
{
    item->box_count = scene_paint(&item->contents, item->boxes, key);
}

bool shapes_create(dataset *set, arena *a, int count, int width, int height, int classes,
                   error *err)
{
    if (!generated_create(set, a, count, width, height, err)) return false;
    for (int i = 0; i < count; i++)
        if (!(set->items[i].boxes = ARENA_NEW(a, labelled_box, SCENE_MAX_SHAPES, err)))
            return false;
    if (!generated_paint(set, paint_item, err)) return false;
    for (int i = 0; i < count; i++)
        for (int b = 0; b < set->items[i].box_count; b++)
            set->items[i].boxes[b].class_id %= MAX(1, classes);
    return true;
}

static bool write_labels(generated_item item, const labelled_box *boxes, int count)
{
    enum { ROW_BYTES = 64 };
    char text[SCENE_MAX_SHAPES * ROW_BYTES];
    size_t size = 0;
    for (int i = 0; i < count; i++) {
        box b = boxes[i].bounds;
        size += (size_t)snprintf(text + size, ROW_BYTES, "%d %.4f %.4f %.4f %.4f\n",
                                 boxes[i].class_id, b.x, b.y, b.w, b.h);
    }
    return generated_write_file(item, ".txt", text, size);
}

static bool write_scene(generated_item item, uint64_t key)
{
    image im;
    labelled_box boxes[SCENE_MAX_SHAPES];
    if (!image_create(&im, SIDE, SIDE, &(error){0})) return false;
    int count = scene_paint(&im, boxes, key);
    bool written = generated_write_jpeg(item, ".jpg", &im) && write_labels(item, boxes, count);
    image_free(&im);
    return written;
}

const generator shapes_generator = {2000, 200, {".jpg"}, .write = write_scene};
