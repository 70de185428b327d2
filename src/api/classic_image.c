/* Making and changing images. */
#include "api/classic_support.h"

#include <stdlib.h>

planar_image make_image(int w, int h, int c)
{
    error err = CLASSIC_ERROR;
    planar_image im;
    if (!planar_create(&im, w, h, c, &err)) classic_fail(&err);
    return im;
}

void free_image(planar_image im)
{
    free(im.data);
}

/* A black image with the channels of `im`, or an empty one if either is no image. */
static planar_image make_like(planar_image im, int w, int h, error *err)
{
    planar_image made = {0};
    if (!classic_check_image(im, err) || !planar_create(&made, w, h, im.c, err)) classic_fail(err);
    return made;
}

static planar_image fit(planar_image im, int w, int h, bool letter_box, error *err)
{
    planar_image fitted = make_like(im, w, h, err);
    if (fitted.data) planar_fit(fitted, im, letter_box);
    return fitted;
}

planar_image resize_image(planar_image im, int w, int h)
{
    return fit(im, w, h, false, &(error)CLASSIC_ERROR);
}

planar_image letterbox_image(planar_image im, int w, int h)
{
    return fit(im, w, h, true, &(error)CLASSIC_ERROR);
}

/* As in Darknet, an image that has the size already is returned itself, not copied. */
planar_image resize_min(planar_image im, int side)
{
    int least = MAX(MIN(im.w, im.h), 1);
    if (least == side) return im;
    int w = (int)MIN((int64_t)im.w * side / least, INT32_MAX),
        h = (int)MIN((int64_t)im.h * side / least, INT32_MAX);
    return fit(im, w, h, false, &(error)CLASSIC_ERROR);
}

planar_image load_image_color(const char *path, int w, int h)
{
    error err = CLASSIC_ERROR;
    planar_image im;
    if (!planar_read(&im, path ? path : "", 3, &err)) classic_fail(&err);
    if (!im.data || w == 0 || h == 0) return im;
    planar_image resized = fit(im, w, h, false, &err);
    free(im.data);
    return resized;
}

void copy_image_from_bytes(planar_image im, const uint8_t *bytes)
{
    if (im.data && bytes) planar_from_bytes(im, bytes, im.c);
}

static size_t within(int64_t position, int size)
{
    return (size_t)MIN(MAX(position, 0), size - 1);
}

/* Where the crop sticks out, the image's edge is repeated. */
planar_image crop_image(planar_image im, int left, int top, int w, int h)
{
    planar_image crop = make_like(im, w, h, &(error)CLASSIC_ERROR);
    float *out = crop.data;
    for (int64_t row = 0; out && row < (int64_t)crop.c * h; row++) {
        size_t source_row = (size_t)(row / h) * (size_t)im.h + within(top + row % h, im.h);
        for (int64_t x = 0; x < w; x++)
            *out++ = im.data[source_row * (size_t)im.w + within(left + x, im.w)];
    }
    return crop;
}

void rgbgr_image(planar_image im)
{
    size_t pixels = im.data && im.c >= 3 ? (size_t)im.w * (size_t)im.h : 0;
    for (size_t i = 0; i < pixels; i++) {
        float red = im.data[i];
        im.data[i] = im.data[2 * pixels + i];
        im.data[2 * pixels + i] = red;
    }
}
