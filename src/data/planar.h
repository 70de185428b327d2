/* Images as Darknet holds them: a plane of floats from 0 to 1 for each channel. */
#pragma once

#include "data/image.h"

/* The layout is that of `image` in Darknet's library. */
typedef struct {
    int w, h, c;
    float *data;
} planar_image;

static inline size_t planar_values(planar_image im)
{
    return (size_t)im.w * (size_t)im.h * (size_t)im.c;
}

/* Black. free() releases its data. */
bool planar_create(planar_image *im, int w, int h, int c, error *err);

/* Fills `to` from dense rows of pixels, `pixel_bytes` apart, that start with its channels. */
void planar_from_bytes(planar_image to, const uint8_t *bytes, int pixel_bytes);

/* image_read, into a new planar image. */
bool planar_read(planar_image *im, const char *path, int channels, error *err);

/* Fills `to` as fit_sample fills a network's input. Both have the same channels. */
void planar_fit(planar_image to, planar_image from, bool letter_box);
