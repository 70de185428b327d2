/* Boxes, and the ways to measure their overlap. */
#pragma once

#include "math/scalar.h"

/* Centre and size, as fractions of the image. */
typedef struct {
    float x, y, w, h;
} box;

/* A box in pixels, from its top left corner. */
typedef struct {
    double left, top, width, height;
} pixel_box;

/* An image's list of these ends at the first whose width is 0, or when its row is full. */
typedef struct {
    box bounds;
    int class_id;
} labelled_box;

typedef enum { OVERLAP_IOU, OVERLAP_GIOU, OVERLAP_DIOU, OVERLAP_CIOU } overlap_kind;

/* How non-maximum suppression measures overlap: IoU, less separation^power if `by_distance`. */
typedef struct {
    bool by_distance;
    float power;
} suppression_rule;
