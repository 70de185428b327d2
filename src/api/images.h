/* From the callers' files and pixels to our images. */
#pragma once

#include "darknet.h"

#include "base/threads.h"
#include "data/image.h"
#include "tasks/model.h"

/* It starts zeroed but for `channels`, which are the network's. */
typedef struct {
    int channels;
    image images[MODEL_MOST_IMAGES]; /* kept, as fresh memory costs more than filling it */
    error notes[MODEL_MOST_IMAGES];  /* from the threads that read files */
    thread_pool *pool;
} image_loader;

/* Fills the first `count` of loader->images. */
bool image_loader_read(image_loader *loader, const darknet_image *sources, int count, error *err);
void image_loader_close(image_loader *loader);
