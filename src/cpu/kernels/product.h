/* The inner loops of every convolution. A tile of 6 or 8 rows by up to PANEL_VECTORS vectors stays
 * in registers for the whole depth. Each step loads one row of b and broadcasts one element of a
 * for each row, so the limit is the FMA units; by lane, it is the loads. */
#pragma once

#include "cpu/kernels/activation.h"

enum { PANEL_VECTORS = VECTOR_REGISTERS / 8, TALL_TILE = 8, SHORT_TILE = 6 };

_Static_assert(PRODUCT_ROWS % TALL_TILE == 0 && PRODUCT_ROWS % SHORT_TILE == 0, "whole tiles");

/* All but the first two arguments are constants. */
KERNEL_INLINE void multiply_tile(const product *p, int first, int rows, int vectors, bool by_lane)
{
    const size_t width = (size_t)vectors * VECTOR_LANES;
    const float *a[TALL_TILE];
    wide sums[TALL_TILE][PANEL_VECTORS];
    UNROLLED
    for (int r = 0; r < rows; r++) {
        a[r] = p->a + p->row_offsets[first + r];
        UNROLLED
        for (int v = 0; v < vectors; v++) sums[r][v] = (wide){0};
    }

    const float *b = p->b;
    for (const ptrdiff_t *step = p->step_offsets, *end = step + p->depth; step < end; step++) {
        UNROLLED
        for (int r = 0; r < rows; r++) {
            const float *from = a[r] + *step;
            UNROLLED
            for (ptrdiff_t v = 0; v < vectors; v++) {
                wide factor = WIDE_AT(b + v * VECTOR_LANES);
                sums[r][v] += by_lane ? factor * WIDE_AT(from + v * VECTOR_LANES) : factor * *from;
            }
        }
        b += width;
    }

    const size_t start_pitch = p->start_pitch;
    const float *start = p->start + first * start_pitch;
    float *to = p->sums + first * width;
    UNROLLED
    for (int r = 0; r < rows; r++, start += start_pitch, to += width) {
        UNROLLED
        for (ptrdiff_t v = 0; v < vectors; v++)
            WIDE_AT(to + v * VECTOR_LANES) = sums[r][v] + WIDE_AT(start + v * VECTOR_LANES);
    }
}

KERNEL_INLINE void multiply_panel(const product *p, int vectors)
{
    const int rows = 2 * vectors <= PANEL_VECTORS ? TALL_TILE : SHORT_TILE;
    if (p->by_lane)
        for (int r = 0; r < p->rows; r += rows) multiply_tile(p, r, rows, vectors, true);
    else
        for (int r = 0; r < p->rows; r += rows) multiply_tile(p, r, rows, vectors, false);
}

KERNEL void multiply(const product *p)
{
    int vectors = p->width / VECTOR_LANES;
    if (vectors == 1)
        multiply_panel(p, 1);
    else if (vectors == PANEL_VECTORS)
        multiply_panel(p, PANEL_VECTORS);
    else if (vectors == 2)
        multiply_panel(p, 2);
    else
        multiply_panel(p, PANEL_VECTORS - 1);
}

/* For the groups of a convolution that begin or end inside a pack. */
KERNEL void store_tile_by_element(const op *o, const result_tile *tile)
{
    int spare = tile->first + tile->count == o->out.c ? tensor_lanes(o->out) - o->out.c : 0;
    for (int r = 0; r < tile->rows; r++) {
        const float *sums = tile->sums + (size_t)r * tile->width;
        const float *addend =
            tensor_exists(o->addend) ? cpu_at(&o->addend, tile->pixels[r], tile->first) : NULL;
        float *out = cpu_at(&o->out, tile->pixels[r], tile->first);
        for (int j = 0; j < tile->count + spare; j++)
            out[j] = j >= tile->count ? 0.0f : addend ? sums[j] + addend[j] : sums[j];
    }
}

/* All but the first two arguments are constants. */
KERNEL_INLINE void store_packs(const op *o, const result_tile *tile, activation kind, bool adds)
{
    const result_tile t = *tile;
    const tensor out = o->out, addend = o->addend;
    for (int j = 0; j < ROUND_UP(t.count, PACK); j += VEC) {
        const int_vec real = vec_first(t.count - j);
        const float *sums = t.sums + MIN(j, t.width - VEC); /* spare lanes may have no sums */
        for (int r = 0; r < t.rows; r++, sums += t.width) {
            float activated[VEC];
            VECTOR_LOOP
            for (int i = 0; i < VEC; i++) activated[i] = activation_value(kind, sums[i]);
            vec values = VEC_AT(activated);
            if (adds) values += VEC_AT(cpu_at(&addend, t.pixels[r], t.first + j));
            VEC_AT(cpu_at(&out, t.pixels[r], t.first + j)) = vec_keep(real, values);
        }
    }
}

KERNEL void store_tile(const op *o, const result_tile *t)
{
    bool whole_packs =
        t->first % PACK == 0 && (t->count % PACK == 0 || t->first + t->count == o->out.c);
    bool adds = tensor_exists(o->addend);
    activation kind = o->kind == OP_CONV ? o->activation : ACTIVATION_LINEAR;
    /* The commonest activation is too cheap to be worth a pass of its own. */
    if (whole_packs && !adds && kind == ACTIVATION_LEAKY) {
        store_packs(o, t, ACTIVATION_LEAKY, false);
        return;
    }
    replace_by_values[kind](t->sums, t->rows * t->width);
    if (!whole_packs)
        store_tile_by_element(o, t);
    else if (adds)
        store_packs(o, t, ACTIVATION_LINEAR, true);
    else
        store_packs(o, t, ACTIVATION_LINEAR, false);
}
