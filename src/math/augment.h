/* One pixel of a network's input, from a sample's tile. There are no branches on the position, so
 * that loops along a row vectorise. */
#pragma once

#include "graph/op_sample.h"
#include "math/scalar.h"

typedef struct {
    float r, g, b;
} rgb;

/* The two source pixels on either side of a position. They exist even where it is not inside. */
typedef struct {
    int before, after;
    float fraction;
    float inside; /* 1 or 0 */
} sample_taps;

MATH_FN sample_taps sample_locate(sample_axis axis, int size, int position)
{
    float at = (float)(position - axis.first) * axis.step + axis.start;
    at = lesser(greater(at, 0), (float)(size - 1));
    sample_taps taps;
    taps.before = (int)at;
    taps.after = MIN(taps.before + 1, size - 1);
    taps.fraction = at - (float)taps.before;
    taps.inside = (float)((position >= axis.first) & (position < axis.end));
    return taps;
}

/* 2^23 + one byte of a pixel. This is exact, and cheaper on a GPU than a conversion. */
MATH_FN float raised_channel(uint32_t pixel, int channel)
{
    const uint32_t raised = 0x4B000000U;
#ifdef __CUDA_ARCH__
    return float_from_bits(__byte_perm(pixel, raised, 0x7440 + channel));
#else
    return float_from_bits(raised | ((pixel >> (8 * channel)) & 0xFFU));
#endif
}

MATH_FN float blend_pair(uint32_t left, uint32_t right, int channel, float fraction)
{
    float from = raised_channel(left, channel), to = raised_channel(right, channel);
    return (from - 8388608.0f) + fraction * (to - from);
}

typedef struct {
    uint32_t upper_left, upper_right, lower_left, lower_right;
} sample_corners;

MATH_FN sample_corners sample_fetch(const sample_tile *tile, int left, int right, sample_taps y)
{
    const uint32_t *pixels = (const uint32_t *)tile->pixels;
    int upper = y.before * tile->width, lower = y.after * tile->width;
    sample_corners corners = {pixels[upper + left], pixels[upper + right], pixels[lower + left],
                              pixels[lower + right]};
    return corners;
}

MATH_FN float blend_square(sample_corners corners, int channel, float across, float down)
{
    float upper = blend_pair(corners.upper_left, corners.upper_right, channel, across);
    float lower = blend_pair(corners.lower_left, corners.lower_right, channel, across);
    return upper + down * (lower - upper);
}

/* From 0 to 1, before the colour change. */
MATH_FN rgb sample_blend(const sample_tile *tile, sample_corners corners, sample_taps x,
                         sample_taps y)
{
    float r = blend_square(corners, 0, x.fraction, y.fraction);
    float g = blend_square(corners, 1, x.fraction, y.fraction);
    float b = blend_square(corners, 2, x.fraction, y.fraction);
    const float unit = 1.0f / 255;
    float shown = unit * x.inside * y.inside, filled = unit - shown;
    rgb colour = {shown * r + filled * tile->fill[0], shown * g + filled * tile->fill[1],
                  shown * b + filled * tile->fill[2]};
    return colour;
}

MATH_FN bool colour_is_changed(colour_change change)
{
    return change.hue != 0 || change.saturation != 1 || change.exposure != 1;
}

/* The share of the chroma that a primary lacks at a hue `turns` away from its own, within a turn.
 */
MATH_FN float hue_lack(float turns)
{
    return saturated(2 - 6 * fabsf(fabsf(turns) - 0.5f));
}

/* Through hue, saturation and value and back. Saturation and value stop at 1, and hue wraps. */
MATH_FN rgb colour_apply(rgb in, colour_change change)
{
    const float tiny = 1e-9f, rounder = 12582912.0f; /* adding 1.5 * 2^23 drops the fraction */
    float high = greater(in.g, in.b), low = lesser(in.g, in.b);
    float value = greater(in.r, high), chroma = value - lesser(in.r, low);

    bool reddest = in.r >= high, greener = in.g >= in.b;
    float centre = reddest ? 0.0f : greener ? 1.0f / 3 : -1.0f / 3;
    float lean = (reddest   ? in.g
                  : greener ? in.b
                            : in.r) -
                 (reddest   ? in.b
                  : greener ? in.r
                            : in.g);
    float hue = centre + change.hue + lean * fast_reciprocal(6 * chroma + tiny);
    hue -= (hue + rounder) - rounder;

    float saturation = saturated(change.saturation * chroma * fast_reciprocal(value + tiny));
    value = saturated(change.exposure * value);
    chroma = value * saturation;
    rgb out = {value - chroma * hue_lack(hue), value - chroma * hue_lack(hue - 1.0f / 3),
               value - chroma * hue_lack(hue + 1.0f / 3)};
    return out;
}
