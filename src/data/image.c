#include "data/image.h"

#include <stdlib.h>
#include <string.h>

bool image_create(image *im, int width, int height, error *err)
{
    *im = (image){.width = width, .height = height};
    im->pixels = calloc(image_bytes(im), 1);
    if (im->pixels) return true;
    error_set(err, "out of memory for an image of %d x %d pixels", width, height);
    err->out_of_memory = true;
    return false;
}

void image_free(image *im)
{
    if (!im->pinned) free(im->pixels);
    *im = (image){0};
}

bool image_crop(image *part, const image *im, image_region region, error *err)
{
    if (!image_create(part, region.width, region.height, err)) return false;
    for (int y = 0; y < region.height; y++)
        memcpy(image_pixel(part, 0, y), image_pixel(im, region.left, region.top + y),
               (size_t)region.width * IMAGE_PIXEL_BYTES);
    return true;
}

/* Where part `index` of `parts` nearly equal ones begins. */
static int part_start(int index, int parts, int size)
{
    return (int)(((int64_t)index * size + parts / 2) / parts);
}

static void average_block(uint8_t *mean, const image *im, int left, int top, int right, int bottom)
{
    uint64_t sums[IMAGE_PIXEL_BYTES] = {0};
    for (int y = top; y < bottom; y++)
        for (int x = left; x < right; x++)
            for (int c = 0; c < IMAGE_PIXEL_BYTES; c++) sums[c] += image_pixel(im, x, y)[c];
    double share = 1 / ((double)(right - left) * (bottom - top));
    for (int c = 0; c < IMAGE_PIXEL_BYTES; c++) mean[c] = (uint8_t)((double)sums[c] * share + 0.5);
}

bool image_reduce(image *smaller, const image *im, int factor, error *err)
{
    int width = MAX(1, im->width / factor), height = MAX(1, im->height / factor);
    if (!image_create(smaller, width, height, err)) return false;
    smaller->turned = im->turned;
    smaller->dim = im->dim;
    for (int y = 0; y < height; y++) {
        int top = part_start(y, height, im->height), bottom = part_start(y + 1, height, im->height);
        for (int x = 0, left = 0; x < width; x++) {
            int right = part_start(x + 1, width, im->width);
            average_block(image_pixel(smaller, x, y), im, left, top, right, bottom);
            left = right;
        }
    }
    return true;
}
