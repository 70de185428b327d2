/* Brings decoded images to a device. */
#pragma once

#include "data/dataset.h"
#include "data/stage.h"

/* The images of a data set, each decoded once if memory allows: on the device while there is room,
 * then on the host. The rest are decoded again, on all cores, whenever they are fetched. Where an
 * image is kept never changes its pixels. */
typedef struct image_cache image_cache;

typedef struct {
    int channels;
    /* If not 0, a large image is reduced by a whole factor that leaves it at least this size. */
    int min_width, min_height;
    /* The shares of the device's and the host's free memory that it may fill, from 0 to 1. Open the
     * plans first. */
    float device_share, host_share;
    /* Decodes an item that is more than one image file, on any thread. May be NULL. */
    bool (*read)(image *im, const dataset_item *item, error *err);
    /* That open the cache together, or NULL. Each decodes only its share of the set at first, and
     * any other image when it first fetches it. */
    rank_group *ranks;
} cache_request;

/* Decodes every image. Unreadable ones are dropped from `set` with a warning, unless they are more
 * than half. `set` must outlive the cache. */
image_cache *image_cache_open(device *d, dataset *set, const cache_request *request, error *err);
void image_cache_close(image_cache *cache); /* takes NULL */

/* Points `on_device` at the images with these indices in the set. They serve the work that is
 * queued before the next fetch. */
bool image_cache_fetch(image_cache *cache, image *on_device, const int *indices, int count,
                       error *err);

/* The same for work that reads only some rows of each image. NULL means all rows. */
bool image_cache_fetch_rows(image_cache *cache, image *on_device, const int *indices,
                            const row_span *rows, int count, error *err);

/* What is known of an image wherever it is kept. */
typedef struct {
    int width, height;
    float mean[3]; /* R, G and B, from 0 to 255 */
} image_summary;

const image_summary *image_cache_summary(const image_cache *cache, int index);

typedef struct {
    int on_device, on_host, streamed;
} cache_census;

/* Where the images are, or will be once each has been fetched. */
cache_census image_cache_census(const image_cache *cache);
