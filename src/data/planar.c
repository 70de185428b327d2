#include "data/planar.h"

#include "data/fit.h"
#include "math/augment.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

bool planar_create(planar_image *im, int w, int h, int c, error *err)
{
    *im = (planar_image){0};
    if (w < 1 || h < 1 || c < 1 || (double)w * h * c > INT_MAX)
        return error_set(err,
                         "an image cannot be %d x %d x %d\n  fix: give sizes above 0, with fewer "
                         "than 2^31 values in all",
                         w, h, c);
    float *data = calloc(planar_values((planar_image){w, h, c, NULL}), sizeof *data);
    if (!data)
        return error_set(err, "no memory for an image of %d x %d x %d\n  fix: scale it down", w, h,
                         c);
    *im = (planar_image){w, h, c, data};
    return true;
}

/* A run of pixels at a time, so that they stay in the cache from one channel to the next. */
void planar_from_bytes(planar_image to, const uint8_t *bytes, int pixel_bytes)
{
    enum { RUN = 4096 };
    float levels[256];
    for (int i = 0; i < COUNT_OF(levels); i++) levels[i] = (float)i * (1.0f / 255);
    size_t pixels = (size_t)to.w * (size_t)to.h;
    for (size_t first = 0; first < pixels; first += RUN)
        for (int c = 0; c < to.c; c++) {
            float *restrict plane = to.data + (size_t)c * pixels;
            const uint8_t *from = bytes + first * (size_t)pixel_bytes + c;
#pragma GCC unroll 8
            for (size_t i = first, end = MIN(first + RUN, pixels); i < end;
                 i++, from += pixel_bytes)
                plane[i] = levels[*from];
        }
}

bool planar_read(planar_image *im, const char *path, int channels, error *err)
{
    image decoded;
    *im = (planar_image){0};
    bool read = image_read(&decoded, path, channels, err) &&
                planar_create(im, decoded.width, decoded.height, channels, err);
    if (read) planar_from_bytes(*im, decoded.pixels, IMAGE_PIXEL_BYTES);
    image_free(&decoded);
    return read;
}

static float blend_row(const float *row, sample_taps x)
{
    return row[x.before] + x.fraction * (row[x.after] - row[x.before]);
}

/* A strip of columns at a time, whose taps then serve every row. */
void planar_fit(planar_image to, planar_image from, bool letter_box)
{
    enum { STRIP = 1024 };
    if (to.w == from.w && to.h == from.h) {
        memcpy(to.data, from.data, planar_values(to) * sizeof *to.data);
        return;
    }
    sample_tile tile =
        fit_sample(&(image){.width = from.w, .height = from.h}, to.w, to.h, letter_box).tiles[0];
    float fill = tile.fill[0] / 255;
    sample_taps columns[STRIP];
    for (int first = 0; first < to.w; first += STRIP) {
        int count = MIN(STRIP, to.w - first);
        for (int i = 0; i < count; i++) columns[i] = sample_locate(tile.x, from.w, first + i);
        for (int row = 0; row < to.c * to.h; row++) {
            sample_taps y = sample_locate(tile.y, from.h, row % to.h);
            const float *plane = from.data + (size_t)(row / to.h) * (size_t)from.h * (size_t)from.w;
            const float *above = plane + (size_t)y.before * (size_t)from.w,
                        *below = plane + (size_t)y.after * (size_t)from.w;
            float *out = to.data + (size_t)row * (size_t)to.w + first;
            for (int i = 0; i < count; i++) {
                float upper = blend_row(above, columns[i]), lower = blend_row(below, columns[i]);
                out[i] =
                    columns[i].inside * y.inside > 0 ? upper + y.fraction * (lower - upper) : fill;
            }
        }
    }
}
