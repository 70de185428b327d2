/* A 3 x 3 sweep's positions as the tiles of Winograd's F(4x4, 3x3), counted through all images. */
#pragma once

#include "cpu/sweep.h"

/* Rough cycles for a vector of channels. */
enum {
    TILE_PRODUCT_CYCLES = POINTS / 2,
    TILE_TRANSFORM_CYCLES = 180,
    FILTER_TRANSFORM_CYCLES = 70,
};

typedef struct {
    const sweep *sweep;
    int across, down, count;
} tiling;

/* Whether the transforms take this sweep, and round no worse than a long sum. */
bool tiling_fits(const sweep *s);
tiling tiling_of(const sweep *s);

/* The floats between the points of a block, given those of each tile. */
size_t tiles_point_pitch(int tiles, int floats);

/* The floats that tiles_transform_inputs fills. */
size_t tiles_input_floats(const tiling *t, const winograd_block *b);

/* Fills b->inputs with b->tiles tiles from `first` on, and b->channels channels from `channel` on.
 * `zeros` has that many, in whole packs. */
void tiles_transform_inputs(const tiling *t, const winograd_block *b, int first, int channel,
                            const float *zeros);

/* The target's pixels, in the order of tile_cell. Those past its edge are -1. */
void tile_pixels(ptrdiff_t pixels[TILE_CELLS], const tiling *t, int tile);
