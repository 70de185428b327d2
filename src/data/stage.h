/* Device memory for images that pass through. */
#pragma once

#include "data/image.h"
#include "graph/device.h"

/* It starts zeroed but for `device`. */
typedef struct {
    device *device;
    uint8_t *memory;
    size_t bytes;
} image_stage;

/* Queues copies of the images and points `on_device` at them. They serve the work that is queued
 * before the next call. The two arrays may be the same. */
bool image_stage_put(image_stage *stage, image *on_device, const image *images, int count,
                     error *err);

typedef struct {
    int first, end;
} row_span;

/* The same, but the copies hold anything outside each image's `rows`. NULL means all rows. */
bool image_stage_put_rows(image_stage *stage, image *on_device, const image *images,
                          const row_span *rows, int count, error *err);

void image_stage_free(image_stage *stage);
