/* Anchors for a set's boxes, by k-means with the distance 1 - IoU. */
#pragma once

#include "data/dataset.h"

typedef struct {
    float width, height;
} anchor;

typedef struct {
    anchor *items; /* by rising area, as fractions of the image */
    int count;
    double mean_iou; /* of each box with its nearest anchor */
} anchor_fit;

/* The same set always gives the same anchors. It must have a box. */
bool anchors_fit(anchor_fit *fit, arena *a, const dataset *set, int count, error *err);

/* Sets the mean_iou of anchors that come from elsewhere. */
bool anchors_measure(anchor_fit *fit, arena *a, const dataset *set, error *err);

/* "w,h, w,h", for an input of this size. Sizes are whole and at least 1, unless `fractional`. */
const char *anchors_format(arena *a, const anchor_fit *fit, int width, int height, bool fractional,
                           error *err);
