/* The inner loops of a direct convolution. A tile of 6 or 8 rows by up to PANEL_VECTORS vectors
 * stays in registers for the whole depth. Each step loads one row of b and broadcasts one element
 * of a for each row, so the limit is the FMA units; by lane, it is the loads. */
#pragma once

#include "cpu/kernels/store.h"

enum { PANEL_VECTORS = VECTOR_REGISTERS / 8, TALL_TILE = 8, SHORT_TILE = 6 };

_Static_assert(PRODUCT_ROWS % TALL_TILE == 0 && PRODUCT_ROWS % SHORT_TILE == 0, "whole tiles");

/* All constants. */
typedef struct {
    int rows, vectors;
    bool by_lane;
} tile_shape;

typedef wide tile_sums[TALL_TILE][PANEL_VECTORS];

KERNEL_INLINE bool may_end(tile_shape t, int v)
{
    return v >= t.vectors - PACK / VEC;
}

/* Every addend is read first, since it may be `out`, and the last pixel may come twice. */
KERNEL_INLINE void send_tile(const outlet *to, const ptrdiff_t *pixels, tile_shape t,
                             tile_sums sums)
{
    if (to->slope != 1) {
        EACH (r, t.rows)
            EACH (v, t.vectors) sums[r][v] = outlet_activate(to, sums[r][v]);
    }
    if (to->addend) {
        EACH (r, t.rows)
            EACH (v, t.vectors)
                sums[r][v] += outlet_addend(to, (size_t)pixels[r], v * VECTOR_LANES, may_end(t, v));
    }
    EACH (r, t.rows) {
        const size_t pixel = (size_t)pixels[r];
        EACH (v, t.vectors) outlet_store(to, pixel, v * VECTOR_LANES, sums[r][v], may_end(t, v));
    }
}

KERNEL_INLINE void multiply_tiles(const product *whole, tile_shape t)
{
    const product p = *whole;
    const outlet to = p.outlet ? *p.outlet : (outlet){0};
    fetcher ahead = fetcher_start(p.ahead, p.ahead_bytes, DIVIDE_UP(p.rows, t.rows) * p.depth);
    for (int first = 0; first < p.rows; first += t.rows) {
        const float *a[TALL_TILE], *b = p.b;
        tile_sums sums;
        EACH (r, t.rows) a[r] = p.a + p.row_offsets[first + r];
        EACH (r, t.rows)
            EACH (v, t.vectors) sums[r][v] = (wide){0};
        for (const ptrdiff_t *step = p.step_offsets, *end = step + p.depth; step < end; step++) {
            if (t.rows == SHORT_TILE) fetch_next(&ahead); /* a tall one has no register to spare */
            EACH (r, t.rows)
                EACH (v, t.vectors) {
                    const wide factor = ((const wide *)b)[v];
                    const float *from = a[r] + *step;
                    sums[r][v] += t.by_lane ? factor * ((const wide *)from)[v] : factor * *from;
                }
            b += p.b_pitch;
        }
        const float *start = p.start + first * p.start_pitch;
        EACH (r, t.rows)
            EACH (v, t.vectors) sums[r][v] += ((const wide *)(start + r * p.start_pitch))[v];
        if (p.outlet) {
            send_tile(&to, p.pixels + first, t, sums);
        } else {
            wide *dense = (wide *)p.sums + (size_t)first * t.vectors;
            EACH (r, t.rows)
                EACH (v, t.vectors) dense[r * t.vectors + v] = sums[r][v];
        }
    }
}

KERNEL_INLINE void multiply_panel(const product *p, int vectors)
{
    const int rows = 2 * vectors <= PANEL_VECTORS ? TALL_TILE : SHORT_TILE;
    if (vectors * VECTOR_LANES % PACK || vectors > PANEL_VECTORS) return; /* no panel is so wide */
    if (p->by_lane)
        multiply_tiles(p, (tile_shape){rows, vectors, true});
    else
        multiply_tiles(p, (tile_shape){rows, vectors, false});
}

KERNEL void multiply(const product *p)
{
    switch (p->width / VECTOR_LANES) {
    case 1: multiply_panel(p, 1); break;
    case 2: multiply_panel(p, 2); break;
    case 3: multiply_panel(p, 3); break;
    default: multiply_panel(p, 4);
    }
}
