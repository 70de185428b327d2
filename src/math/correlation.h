/* The geometry of a correlation. Each pixel of the first map, a query, is multiplied with a square
 * window of cells of the second. A cost volume gives those scores as they are. A lookup has a
 * window for each set of coordinates and each level, with one more cell a side, and blends each
 * output from four neighbouring scores. */
#pragma once

#include "math/scalar.h"

typedef struct {
    bool lookup;
    int radius;              /* in cells */
    int step;                /* pixels between cells; 1 in a lookup */
    int first_level, levels; /* positions are divided by 2^(first_level + level) */
    float scale;
    bool absolute;        /* the coordinates are positions, and not offsets from the query */
    bool coords_gradient; /* for the backward pass */
    int level;            /* that OP_CORRELATE_SECOND_GRAD is for */
} correlation_settings;

/* Outputs along a side of the window. */
MATH_FN int correlation_side(const correlation_settings *s)
{
    return 2 * s->radius + 1;
}

/* Cells along a side of the window. */
MATH_FN int correlation_cells(const correlation_settings *s)
{
    return correlation_side(s) + s->lookup;
}

/* The output of a window that is i cells across and j down. Each mode has the order that its
 * published networks were trained with. */
MATH_FN int correlation_channel(const correlation_settings *s, int i, int j)
{
    return s->lookup ? i * correlation_side(s) + j : j * correlation_side(s) + i;
}

MATH_FN int correlation_first_channel(const correlation_settings *s, int set, int level)
{
    return (set * s->levels + level) * correlation_side(s) * correlation_side(s);
}

/* The first cell, and how far the position lies past a whole cell, from 0 to 1. */
typedef struct {
    int x, y;
    float across, down;
} correlation_window;

/* A window that meets no map. */
MATH_FN correlation_window correlation_nowhere(void)
{
    correlation_window w = {-(1 << 30), -(1 << 30), 0.0f, 0.0f};
    return w;
}

/* The window of query (x, y), whose coordinates are (u, v). Whole pixels are added as integers, so
 * a fraction is as exact in a large map as in a small one. */
MATH_FN correlation_window correlation_place(const correlation_settings *s, int level, int x, int y,
                                             float u, float v)
{
    const float far = 536870912.0f;
    if (!(fabsf(u) < far && fabsf(v) < far)) return correlation_nowhere();
    float whole_u = floorf(u), whole_v = floorf(v);
    x = (s->absolute ? 0 : x) + (int)whole_u;
    y = (s->absolute ? 0 : y) + (int)whole_v;
    int shift = s->first_level + level, within = (1 << shift) - 1, reach = s->radius * s->step;
    float shrink = float_from_bits((uint32_t)(127 - shift) << 23);
    correlation_window w = {(x >> shift) - reach, (y >> shift) - reach,
                            ((float)(x & within) + (u - whole_u)) * shrink,
                            ((float)(y & within) + (v - whole_v)) * shrink};
    return w;
}

/* A value, and those one step across, one step down, and both. Forward they are scores and the
 * steps lead on. Backward they are the outputs' gradients and the steps lead back. */
typedef struct {
    float here, across, down, both;
} correlation_corners;

/* What each corner counts for in a blend. They add up to `scale`. */
MATH_FN correlation_corners correlation_shares(correlation_window w, float scale)
{
    float above = scale * (1.0f - w.down), below = scale * w.down;
    correlation_corners shares = {(1.0f - w.across) * above, w.across * above,
                                  (1.0f - w.across) * below, w.across * below};
    return shares;
}

MATH_FN float correlation_blend(correlation_corners shares, correlation_corners c)
{
    return shares.here * c.here + shares.across * c.across + shares.down * c.down +
           shares.both * c.both;
}

/* The blend's derivatives by w.across and by w.down. */
MATH_FN float correlation_slope_across(correlation_window w, correlation_corners c)
{
    return (1.0f - w.down) * (c.across - c.here) + w.down * (c.both - c.down);
}

MATH_FN float correlation_slope_down(correlation_window w, correlation_corners c)
{
    return (1.0f - w.across) * (c.down - c.here) + w.across * (c.both - c.across);
}

/* What turns those into derivatives by the coordinates. */
MATH_FN float correlation_slope_scale(const correlation_settings *s, int level)
{
    return s->scale / (float)(1 << (s->first_level + level));
}
