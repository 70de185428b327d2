/* The augmentations that OP_SAMPLE's kernels leave out, for speed: see sample_effects. */
#pragma once

#include "base/random.h"
#include "math/augment.h"
#include "math/box.h"
#include "portable/item.h"

typedef struct {
    const sample *record;
    int image, x, y;
} sample_pixel;

MATH_FN sample_pixel sample_pixel_of(const op *o, work_item item)
{
    pixel_place place = pixel_locate(&o->out, item.row);
    sample_pixel p = {(const sample *)o->table.data + place.image, (int)place.image,
                      (int)place.cell % o->out.w, (int)place.cell / o->out.w};
    return p;
}

/* sample_locate() on an axis that is moved by `shift`, and so may leave the image anywhere. */
MATH_FN sample_taps locate_shifted(sample_axis axis, float shift, int size, int position)
{
    axis.start += shift;
    float at = (float)(position - axis.first) * axis.step + axis.start;
    sample_taps taps = sample_locate(axis, size, position);
    if (at < -0.5f || at > (float)size - 0.5f) taps.inside = 0;
    return taps;
}

MATH_FN float_pack tile_colour(sample_pixel p, int index, float share)
{
    const sample_tile *tile = &p.record->tiles[index];
    sample_lean lean = p.record->effects.leans[index];
    sample_taps x = locate_shifted(tile->x, lean.x * (float)p.y, tile->width, p.x);
    sample_taps y = locate_shifted(tile->y, lean.y * (float)p.x, tile->height, p.y);
    rgb colour = sample_blend(tile, sample_fetch(tile, x.before, x.after, y), x, y);
    if (colour_is_changed(tile->colour)) colour = colour_apply(colour, tile->colour);
    float_pack values = {{share * colour.r, share * colour.g, share * colour.b}};
    return values;
}

MATH_FN void sample_mix_item(const op *o, work_item item)
{
    sample_pixel p = sample_pixel_of(o, item);
    sample_overlay over = p.record->effects.overlay;
    bool covered = p.x >= over.left && p.x < over.right && p.y >= over.top && p.y < over.bottom;
    int under = (p.x >= p.record->cut_x) + 2 * (p.y >= p.record->cut_y);
    float_pack values = tile_colour(p, under, covered ? 1 - over.share : 1);
    if (covered) values = float_pack_plus(values, tile_colour(p, 1, over.share));
    float_pack_store_image(&o->out, item.row, 0, values);
}

/* Mirrors a position into 0 .. size - 1, without repeating the ends. */
MATH_FN int mirror_inside(int position, int size)
{
    int mirrored = position < 0 ? -position : position < size ? position : 2 * size - 2 - position;
    return MIN(MAX(mirrored, 0), size - 1);
}

/* Along the line of `size` pixels, `pitch` apart, in which `pixel` has `position`. The deviation
 * follows from the radius as in OpenCV. */
MATH_FN float_pack blur_along(const tensor *in, size_t pixel, int position, int size, int pitch,
                              int radius)
{
    float_pack sum = float_pack_load(in, pixel, 0);
    if (radius == 0) return sum;
    float deviation = 0.3f * (float)radius + 0.5f, fall = expf(-0.5f / (deviation * deviation));
    float weight = 1, ratio = fall, total = 1;
    size_t first = pixel - (size_t)position * pitch;
    for (int tap = 1; tap <= radius; tap++) {
        weight *= ratio;
        ratio *= fall * fall;
        total += 2 * weight;
        float_pack pair = float_pack_plus(
            float_pack_load(in, first + (size_t)mirror_inside(position - tap, size) * pitch, 0),
            float_pack_load(in, first + (size_t)mirror_inside(position + tap, size) * pitch, 0));
        sum = float_pack_plus(sum, float_pack_times(pair, float_pack_of(weight)));
    }
    return float_pack_times(sum, float_pack_of(1 / total));
}

MATH_FN void blur_rows_item(const op *o, work_item item)
{
    sample_pixel p = sample_pixel_of(o, item);
    int radius = p.record->effects.blur_radius;
    float_pack_store(&o->out, item.row, 0, blur_along(&o->in, item.row, p.x, o->in.w, 1, radius));
}

MATH_FN bool is_in_a_box(const op *o, sample_pixel p)
{
    const labelled_box *row = (const labelled_box *)o->truth.data + (size_t)p.image * o->truth.w;
    float x = ((float)p.x + 0.5f) / (float)o->out.w, y = ((float)p.y + 0.5f) / (float)o->out.h;
    for (int i = 0; i < o->truth.w && row[i].bounds.w > 0; i++) {
        box b = row[i].bounds;
        if (fabsf(x - b.x) < b.w / 2 && fabsf(y - b.y) < b.h / 2) return true;
    }
    return false;
}

/* A normal variable, by Box and Muller's method, or 0 where that is negative. */
MATH_FN float positive_noise(uint64_t key, uint64_t position)
{
    float length = sqrtf(-2 * logf(1 - random_unit_at(key, 2 * position)));
    return length * fmaxf(0, cosf(6.2831853f * random_unit_at(key, 2 * position + 1)));
}

MATH_FN void degrade_item(const op *o, work_item item)
{
    sample_pixel p = sample_pixel_of(o, item);
    const sample_effects *e = &p.record->effects;
    float_pack values = e->sharp_boxes && is_in_a_box(o, p)
                            ? float_pack_load(&o->other, item.row, 0)
                            : blur_along(&o->in, item.row, p.y, o->in.h, o->in.w, e->blur_radius);
    uint64_t position = 3 * ((uint64_t)p.y * o->out.w + p.x);
    for (int c = 0; c < 3 && e->noise > 0; c++)
        values.lane[c] =
            fminf(1, values.lane[c] + e->noise * positive_noise(e->noise_key, position + c));
    float_pack_store_image(&o->out, item.row, 0, values);
}
