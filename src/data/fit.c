#include "data/fit.h"

typedef struct {
    int width, height;
} extent;

static extent covered_extent(const image *im, int width, int height, bool letter_box)
{
    if (!letter_box) return (extent){width, height};
    if ((float)width / (float)im->width < (float)height / (float)im->height)
        return (extent){width, MAX(1, (int)((int64_t)im->height * width / im->width))};
    return (extent){MAX(1, (int)((int64_t)im->width * height / im->height)), height};
}

static sample_axis fit_axis(int source, int covered, int output)
{
    sample_axis axis = {.first = (output - covered) / 2};
    axis.end = axis.first + covered;
    if (covered > 1)
        axis.step = (float)(source - 1) / (float)(covered - 1);
    else
        axis.start = (float)(source - 1);
    return axis;
}

sample fit_sample(const image *on_device, int width, int height, bool letter_box)
{
    const float grey = 127.5f;
    extent covered = covered_extent(on_device, width, height, letter_box);
    sample_tile whole = {
        .pixels = on_device->pixels,
        .width = on_device->width,
        .height = on_device->height,
        .x = fit_axis(on_device->width, covered.width, width),
        .y = fit_axis(on_device->height, covered.height, height),
        .fill = {grey, grey, grey},
        .colour = {.saturation = 1, .exposure = 1},
    };
    return (sample){.cut_x = width, .cut_y = height, .tiles = {whole}};
}

sample fit_region(const image *on_device, image_region part, int width, int height, bool letter_box)
{
    sample s = fit_sample(&(image){on_device->pixels, part.width, .height = part.height}, width,
                          height, letter_box);
    s.tiles[0].width = on_device->width;
    s.tiles[0].height = on_device->height;
    s.tiles[0].x.start += (float)part.left;
    s.tiles[0].y.start += (float)part.top;
    return s;
}

/* A crop that sticks out repeats the edge. */
static sample_axis centre_axis(int source, int shorter, int least, int output)
{
    int64_t scaled = (int64_t)source * least / shorter, skipped = (scaled - output) / 2;
    if (scaled == 1) return (sample_axis){.end = output, .start = (float)(source - 1)};
    float step = (float)(source - 1) / (float)(scaled - 1);
    return (sample_axis){0, output, (float)skipped * step, step};
}

sample fit_centre(const image *on_device, int width, int height)
{
    sample s = fit_sample(on_device, width, height, false);
    int shorter = MIN(on_device->width, on_device->height);
    s.tiles[0].x = centre_axis(on_device->width, shorter, width, width);
    s.tiles[0].y = centre_axis(on_device->height, shorter, width, height);
    return s;
}

fit_frame fit_find_frame(const image *im, int width, int height, bool letter_box)
{
    extent covered = covered_extent(im, width, height, letter_box);
    float across = (float)covered.width / (float)width;
    float down = (float)covered.height / (float)height;
    return (fit_frame){(1 - across) / 2, (1 - down) / 2, across, down};
}
