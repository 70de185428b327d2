/* From the callers' files and pixels to images on the device. */
#pragma once

#include "darknet.h"

#include "base/threads.h"
#include "data/stage.h"
#include "tasks/model.h"

typedef struct {
    image decoded;
    error note; /* the failure if `decoded` is empty, and otherwise any warning */
} loaded_file;

/* It starts zeroed but for the device and the network's channels. Its memory is kept from call to
 * call, as fresh pages cost more than filling them. */
typedef struct {
    device *device;
    int channels;
    image images[MODEL_MOST_IMAGES]; /* in `room` */
    loaded_file files[MODEL_MOST_IMAGES];
    uint8_t *room;
    size_t room_bytes;
    bool pinned;
    image_stage stage;
    thread_pool *pool;
} image_loader;

/* Fills the first `count` of loader->images, on the host. */
bool image_loader_read(image_loader *loader, const darknet_image *sources, int count, error *err);

/* Moves them on to the device. */
bool image_loader_stage(image_loader *loader, int count, error *err);

void image_loader_close(image_loader *loader);
