/* Finding small objects in a large image, by looking at overlapping tiles as well as at the whole.
 */
#pragma once

#include "tasks/detect.h"

typedef struct {
    int width, height; /* in the image's pixels */
    float overlap;     /* the least share of a tile that its neighbour sees too; below 1 */
} tile_settings;

typedef struct {
    tile_settings tiles;
    detect_limits limits;
    int batch; /* the detector's */
} tiles_request;

/* The list is in `a`, in fractions of the whole image, and in no order. */
bool tiles_detect(detector *d, detection_list *found, arena *a, const image *on_device,
                  tiles_request request, error *err);
