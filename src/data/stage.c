#include "data/stage.h"

bool image_stage_put(image_stage *stage, image *on_device, const image *images, int count,
                     error *err)
{
    return image_stage_put_rows(stage, on_device, images, NULL, count, err);
}

bool image_stage_put_rows(image_stage *stage, image *on_device, const image *images,
                          const row_span *rows, int count, error *err)
{
    device *d = stage->device;
    size_t bytes = 0;
    for (int i = 0; i < count; i++) bytes += image_bytes(&images[i]);
    if (bytes > stage->bytes) {
        /* Growing waits for the device, so a stage that has to leaves room to spare. */
        size_t capacity = stage->bytes ? bytes + bytes / 4 : bytes;
        image_stage_free(stage);
        stage->memory = d->alloc(d, capacity, err);
        if (!stage->memory) return false;
        stage->bytes = capacity;
    }
    uint8_t *next = stage->memory;
    for (int i = 0; i < count; i++) {
        row_span span = rows ? rows[i] : (row_span){0, images[i].height};
        size_t pitch = (size_t)images[i].width * IMAGE_PIXEL_BYTES,
               skipped = pitch * (size_t)span.first;
        (images[i].pinned ? d->upload_pinned : d->upload)(
            d, next + skipped, images[i].pixels + skipped, pitch * (size_t)(span.end - span.first));
        on_device[i] = images[i];
        on_device[i].pixels = next;
        next += image_bytes(&images[i]);
    }
    return true;
}

void image_stage_free(image_stage *stage)
{
    if (stage->memory) stage->device->release(stage->device, stage->memory);
    *stage = (image_stage){.device = stage->device};
}
