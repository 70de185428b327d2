/* Fitting a whole image to a network's input, as Darknet does for inference. */
#pragma once

#include "data/image.h"
#include "graph/op_sample.h"

/* A corner-aligned bilinear stretch to width x height, or a letterbox on grey. */
sample fit_sample(const image *on_device, int width, int height, bool letter_box);

/* The same for a part of the image. */
sample fit_region(const image *on_device, image_region part, int width, int height,
                  bool letter_box);

/* As for a classifier: the shorter side is scaled to `width`, and the middle is cut out. */
sample fit_centre(const image *on_device, int width, int height);

/* The part of the input that the image covers, as fractions: a point at x in the input is at
 * (x - left) / width in the image. As in Darknet, the margins are not rounded to pixels. */
typedef struct {
    float left, top, width, height;
} fit_frame;

fit_frame fit_find_frame(const image *im, int width, int height, bool letter_box);

/* The frame that measures the image in pixels instead. */
static inline fit_frame fit_frame_in_pixels(fit_frame f, const image *im)
{
    return (fit_frame){f.left, f.top, f.width / (float)im->width, f.height / (float)im->height};
}
