/* JPEG through libjpeg-turbo, which is loaded when it is needed. It is faster than stb, and
 * rounds differently. Any number of threads may use it at once. */
#pragma once

#include "data/image.h"

turbo *turbo_open(error *err);
void turbo_close(turbo *t); /* takes NULL */

/* Gives pixels of 1 byte for one channel, and of IMAGE_PIXEL_BYTES for three. It fails, without a
 * message, on all but a sound RGB or grey JPEG file. The caller has checked the image's size. */
bool turbo_decode(const turbo *t, image *im, const uint8_t *bytes, size_t size, int channels);

/* The bytes of a file, for the caller to free(); NULL for lack of memory. */
void *turbo_encode(const turbo *t, const image *im, int quality, size_t *size);
