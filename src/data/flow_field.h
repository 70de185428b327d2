/* The flow of a whole frame, and its files. */
#pragma once

#include "base/arena.h"
#include "data/image.h"
#include "math/flow.h"

typedef struct {
    flow_vector *vectors; /* dense rows */
    int width, height;
} flow_field;

static inline size_t flow_field_pixels(const flow_field *f)
{
    return (size_t)f->width * (size_t)f->height;
}

bool flow_field_create(flow_field *f, arena *a, int width, int height, error *err);

/* A .flo file or one of KITTI's 16-bit PNGs, by the contents. Any thread may call it. */
bool flow_field_read(flow_field *f, arena *a, const char *path, error *err);

/* The bytes of a .flo file. */
void *flow_field_encode(const flow_field *f, arena *a, size_t *size, error *err);

float flow_field_longest(const flow_field *f);

/* Middlebury's colour wheel: the hue is the direction, no motion is white, the longest vector has
 * full colour, and unknown pixels are black. */
bool flow_field_draw(image *picture, const flow_field *f, error *err);
