/* Decoded images, and their files. */
#pragma once

#include "base/arena.h"

enum { IMAGE_PIXEL_BYTES = 4 };

/* Dense rows of R, G, B and an unused byte, so that a pixel is one load. Grey has R = G = B. */
typedef struct {
    uint8_t *pixels;
    int width, height;
    bool turned; /* it was stored sideways or mirrored, as its EXIF data said */
    bool dim;    /* a 16-bit file that uses only the bottom of its range */
    bool pinned; /* its pixels are lent, from a device's pin() */
} image;

static inline size_t image_bytes(const image *im)
{
    return (size_t)im->width * (size_t)im->height * IMAGE_PIXEL_BYTES;
}

static inline uint8_t *image_pixel(const image *im, int x, int y)
{
    return im->pixels + ((size_t)y * (size_t)im->width + (size_t)x) * IMAGE_PIXEL_BYTES;
}

/* A rectangle of pixels. */
typedef struct {
    int left, top, width, height;
} image_region;

/* Black. */
bool image_create(image *im, int width, int height, error *err);
void image_free(image *im); /* takes a zeroed image, and leaves one */

/* Goes by the contents, not the name, and turns the picture upright. `channels` is the network's:
 * 3, or 1 for grey. Any thread may call it. */
bool image_read(image *im, const char *path, int channels, error *err);

/* The same, with the JPEG decoder of turbo.h unless `t` is NULL. */
typedef struct turbo turbo;
bool image_read_with(image *im, const char *path, int channels, const turbo *t, error *err);

/* The same for a file's bytes. `path` is what messages call them. */
bool image_decode(image *im, const uint8_t *bytes, size_t size, const char *path, int channels,
                  error *err);

/* Dense rows of R, G and B, of 16 bits each. */
typedef struct {
    uint16_t *rgb;
    int width, height;
} deep_image;

/* From the bytes of a file, which must have that depth and three channels. */
bool deep_image_decode(deep_image *im, arena *a, const void *bytes, size_t size, const char *path,
                       error *err);

/* Averages squares of `factor` pixels a side, as nearly as the size allows. */
bool image_reduce(image *smaller, const image *im, int factor, error *err);

/* The region lies within the image. */
bool image_crop(image *part, const image *im, image_region region, error *err);

/* PNG if the name ends in .png, else JPEG. The write is atomic. */
bool image_write(const image *im, const char *path, error *err);

/* The bytes of a JPEG file, for the caller to free(). `t` may be NULL. */
void *image_encode_jpeg(const image *im, const turbo *t, size_t *size, error *err);
