/* A sweep as matrix products, without ever building the matrix.
 *
 * The element under tap t and channel k at position p is at position_offsets[p] + tap_offsets[t,
 * k], so two small tables stand for the matrix, and the weight gradient only swaps them. The
 * positions are cut into blocks. Where the window leaves the image, a thread first copies its
 * block's rows into a band with a border of zeros, in its own cache. */
#pragma once

#include "cpu/sweep.h"

typedef struct {
    const sweep *sweep;
    int fold; /* lines whose positions take turns: 2 brings each pooling window's together */
    int split_panels, splits; /* the panels that share a band, and how many such runs there are */

    bool in_place;  /* no band is needed */
    int image_rows; /* of the band, or of the source if in place; the same for the pitches */
    size_t pitch, row_pitch;
    ptrdiff_t *tap_offsets; /* go on to a multiple of PRODUCT_ROWS */

    int unit, units; /* a block is a number of units of so many positions */
    int block_positions, blocks;

    size_t band_floats, table_size; /* for each thread */
    float *memory;
    ptrdiff_t *tables;
} bands;

/* What a block's products read. The tables go on to a multiple of PRODUCT_ROWS. */
typedef struct {
    const float *source; /* at `first_channel` */
    int first_channel;
    int positions;
    const ptrdiff_t *position_offsets, *target_pixels;
} band;

/* Lays out bands that each serve up to `panels` panels. */
bands bands_plan(const sweep *s, int panels, int fold);

/* The units in a block of about `positions`, or fewer if its band would leave the cache. */
int bands_fitting_units(const bands *b, int positions);

/* Makes the blocks of that many units, takes the scratch memory, and fills tap_offsets. */
void bands_cut(bands *b, cpu_queue *q, int units);

/* Readies a block for the panels of one split, in the thread's own memory. */
void band_fill(const bands *b, int block, int split, int thread);
band band_of(const bands *b, int block, int split, int thread);
