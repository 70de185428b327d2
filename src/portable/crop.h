/* OP_CROP. Each pixel draws its image's few random numbers again, which is cheaper than a kernel to
 * store them. */
#pragma once

#include "math/augment.h"
#include "portable/item.h"

/* Bilinear, with zeros outside the image. */
MATH_FN float_pack crop_read(const tensor *in, uint32_t image, float y, float x, int channel)
{
    float top = floorf(y), left = floorf(x);
    float_pack sum = float_pack_of(0.0f);
    for (int tap = 0; tap < 4; tap++) {
        int row = (int)top + tap / 2, column = (int)left + tap % 2;
        float weight = (1.0f - fabsf(y - (float)row)) * (1.0f - fabsf(x - (float)column));
        if (weight == 0.0f || row < 0 || row >= in->h || column < 0 || column >= in->w) continue;
        size_t pixel = ((size_t)image * in->h + row) * in->w + column;
        sum = float_pack_add_scaled(sum, float_pack_load(in, pixel, channel), weight);
    }
    return sum;
}

MATH_FN float_pack crop_recolour(float_pack pixel, const crop_settings *s, random_stream *random)
{
    colour_change change = {0.0f, random_scale(random, s->saturation),
                            random_scale(random, s->exposure)};
    rgb colour = {pixel.lane[0], pixel.lane[1], pixel.lane[2]};
    if (colour_is_changed(change)) colour = colour_apply(colour, change);
    pixel.lane[0] = colour.r + s->shift * random_between(random, -0.5f, 0.5f);
    pixel.lane[1] = colour.g + s->shift * random_between(random, -0.5f, 0.5f);
    pixel.lane[2] = colour.b + s->shift * random_between(random, -0.5f, 0.5f);
    return pixel;
}

MATH_FN void crop_item(const op *o, work_item item)
{
    const tensor *in = &o->in, *out = &o->out;
    pixel_place at = pixel_locate(out, item.row);
    int row = (int)at.cell / out->w, column = (int)at.cell % out->w, channel = item.across * PACK;
    float spare_y = (float)(in->h - out->h), spare_x = (float)(in->w - out->w);
    if (!tensor_exists(o->state)) {
        work_finish_pack(o, item,
                         crop_read(in, at.image, (float)row + spare_y / 2,
                                   (float)column + spare_x / 2, channel));
        return;
    }
    random_stream random = image_random(o, o->crop.stream, at.image);
    if (random_below(&random, 2) && o->crop.flip) column = out->w - 1 - column;
    float centre_y = (float)in->h / 2, centre_x = (float)in->w / 2;
    float y = (float)row + random_between(&random, 0, spare_y) - centre_y;
    float x = (float)column + random_between(&random, 0, spare_x) - centre_x;
    float angle = random_between(&random, -o->crop.angle, o->crop.angle);
    float cosine = cosf(angle), sine = sinf(angle);
    float_pack pixel = crop_read(in, at.image, centre_y + sine * x + cosine * y,
                                 centre_x + cosine * x - sine * y, channel);
    work_finish_pack(o, item, in->c == 3 ? crop_recolour(pixel, &o->crop, &random) : pixel);
}
