/* The records that OP_SAMPLE and OP_SAMPLE_PAIR read: how one network input is made from decoded
 * images. */
#pragma once

#include "math/flow.h"

/* Output position p reads the source at (p - first) * step + start, between its two nearest pixels,
 * if first <= p < end. Elsewhere it gets the fill colour. */
typedef struct {
    int first, end;
    float start, step; /* a negative step mirrors */
} sample_axis;

/* Saturation and exposure are factors. Hue is a shift, in turns. */
typedef struct {
    float hue, saturation, exposure;
} colour_change;

typedef struct {
    const uint8_t *pixels; /* on the device: dense rows of R, G, B and an unused byte */
    int width, height;
    sample_axis x, y;
    float fill[3]; /* 0 to 255 */
    colour_change colour;
} sample_tile;

enum { SAMPLE_TILES = 4 };

/* Turns a tile: its source's x gains `x` for each row of the output, and its y gains `y` for each
 * column. What then falls outside the image gets the fill colour. */
typedef struct {
    float x, y;
} sample_lean;

/* In this rectangle of the output, tile 1 has this share of each pixel. */
typedef struct {
    int left, top, right, bottom;
    float share;
} sample_overlay;

/* What OP_SAMPLE leaves to other ops. Zero means none. */
typedef struct {
    sample_lean leans[SAMPLE_TILES];
    sample_overlay overlay;
    int blur_radius;  /* of a Gaussian */
    bool sharp_boxes; /* the blur leaves out the image's true boxes */
    float noise;      /* the deviation of a normal variable whose positive values are added */
    uint64_t noise_key;
} sample_effects;

/* Output pixel (x, y) comes from tile (x >= cut_x) + 2 * (y >= cut_y). Outside a mosaic the cut is
 * at the output's far corner, and only tile 0 is read. */
typedef struct {
    int cut_x, cut_y;
    sample_tile tiles[SAMPLE_TILES];
    sample_effects effects;
} sample;

enum { PAIR_CHANNELS = 6 };

/* Two frames of one size, with the same axes. Outside those, a frame repeats its edge in place of
 * the fill colour, and the flow is unknown. */
typedef struct {
    sample_tile frames[2];
    const flow_vector *truth; /* on the device: one for each pixel of the first frame */
} sample_pair;
