/* The end of every convolution: the activation, the addend and the pooling, and the store. */
#pragma once

#include "cpu/kernels/activation.h"

KERNEL_INLINE wide outlet_activate(const outlet *to, wide x)
{
    return wide_max(x * to->slope, x);
}

/* These take the vector that starts at channel `lane`. Only one that `may_end` has spare lanes. */
KERNEL_INLINE wide outlet_addend(const outlet *to, size_t pixel, int lane, bool may_end)
{
    const float *addend = to->addend + pixel * to->addend_stride + lane;
    return may_end ? wide_load_packs(addend, to->count - lane) : WIDE_AT(addend);
}

KERNEL_INLINE void outlet_store(const outlet *to, size_t pixel, int lane, wide x, bool may_end)
{
    float *out = to->out + pixel * to->stride + lane;
    if (may_end)
        wide_store_packs(out, to->count - lane, wide_keep_first(x, to->count - lane));
    else
        WIDE_AT(out) = x;
}

KERNEL_INLINE void outlet_finish(const outlet *to, size_t pixel, int lane, wide x, bool may_end)
{
    x = outlet_activate(to, x);
    if (to->addend) x += outlet_addend(to, pixel, lane, may_end);
    outlet_store(to, pixel, lane, x, may_end);
}

/* For the groups of a convolution that begin or end inside a pack. */
KERNEL void store_by_element(const outlet *to, const result_tile *t, int spare)
{
    for (int r = 0; r < t->rows; r++) {
        const size_t pixel = (size_t)t->pixels[r];
        float *out = to->out + pixel * to->stride;
        for (int j = 0; j < to->count; j++) {
            float x = outlet_activate(to, (wide){t->sums[(size_t)r * t->width + j]})[0];
            out[j] = to->addend ? x + to->addend[pixel * to->addend_stride + j] : x;
        }
        for (int j = 0; j < spare; j++) out[to->count + j] = 0.0f;
    }
}

KERNEL_INLINE void store_rows(outlet to, result_tile t)
{
    for (int lane = 0; lane < ROUND_UP(to.count, PACK); lane += VECTOR_LANES) {
        const float *sums = t.sums + lane;
        for (int r = 0; r < t.rows; r++, sums += t.width)
            if (t.pixels[r] >= 0)
                outlet_finish(&to, (size_t)t.pixels[r], lane, WIDE_AT(sums), true);
    }
}

/* An outlet's activation never falls, so it may follow the maximum. */
KERNEL_INLINE void store_maxima(outlet to, uint32_t row_pixels, result_tile t)
{
    const size_t width = (size_t)t.width;
    for (int r = 0; r < t.rows; r += 4, t.sums += 4 * width) {
        if (t.pixels[r] < 0) continue;
        const uint32_t corner = (uint32_t)t.pixels[r], pixel = (corner + corner % row_pixels) / 4;
        for (int lane = 0; lane < ROUND_UP(to.count, PACK); lane += VECTOR_LANES) {
            const float *x = t.sums + lane;
            wide left = wide_max_or_nan(WIDE_AT(x), WIDE_AT(x + width));
            wide right = wide_max_or_nan(WIDE_AT(x + 2 * width), WIDE_AT(x + 3 * width));
            outlet_store(&to, pixel, lane, outlet_activate(&to, wide_max_or_nan(left, right)),
                         true);
        }
    }
}

/* A few rows at a time, so that their places in `out` are fetched meanwhile. */
KERNEL_INLINE void activate_tile(const result_store *store, const result_tile *t)
{
    const int run = DIVIDE_UP(32 * VECTOR_LANES, t->width);
    for (int r = 0; r < t->rows; r += run) {
        const int rows = MIN(run, t->rows - r);
        outlet_fetch(&store->to, t->pixels + r, rows);
        replace_by_values[store->activation](t->sums + (size_t)r * t->width, rows * t->width);
    }
}

KERNEL void store_tile(const result_store *store, const result_tile *t)
{
    if (store->activation != ACTIVATION_LINEAR) activate_tile(store, t);
    if (store->pooled.out) store_maxima(store->pooled, (uint32_t)store->row_pixels, *t);
    if (store->to.out && store->whole_packs)
        store_rows(store->to, *t);
    else if (store->to.out)
        store_by_element(&store->to, t, store->spare_lanes);
}
