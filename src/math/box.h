/* Boxes and their overlaps. */
#pragma once

#include "math/scalar.h"

/* Centre and size, as fractions of the image. */
typedef struct {
    float x, y, w, h;
} box;

/* An image's list of these ends at the first whose width is 0, or when its row is full. */
typedef struct {
    box bounds;
    int class_id;
} labelled_box;
