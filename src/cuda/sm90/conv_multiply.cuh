/* A consumer's products. The tensor cores queue little more than one instruction, so whatever a
 * step has to do besides is put between its instructions, where it costs nothing. */
#pragma once

#include "cuda/sm90/conv_tiles.cuh"

struct operand_cursors {
    ring_cursor turn, pixels, weights;
};

/* Slices `first` to `end` of a step's depth. */
template <class T, bool GRADIENT, int PIXELS>
__device__ __forceinline__ void multiply_slices(tile_sums &sums, operand weights, operand pixels,
                                                int first, int end, bool keep = true)
{
    constexpr line_direction WEIGHT_LINES = GRADIENT ? ALONG_DEPTH : ACROSS_DEPTH;
    constexpr int PIXEL_SLICE = WGMMA_DEPTH * ELEMENT_BYTES;
    constexpr int WEIGHT_SLICE = GRADIENT ? PIXEL_SLICE : PIXEL_SLICE * WGMMA_ROWS;
#pragma unroll
    for (int slice = first; slice < end; slice++)
        wgmma<T, PIXELS, WEIGHT_LINES, ALONG_DEPTH>(sums, weights.after(slice * WEIGHT_SLICE),
                                                    pixels.after(slice * PIXEL_SLICE), keep);
}

/* All of a burst but its first two slices. */
template <class T, bool GRADIENT, int PIXELS>
__device__ __forceinline__ void multiply_rest(const conv_job &job, tile_sums &sums, operand weights,
                                              operand pixels)
{
#pragma unroll 1
    for (int steps = job.tiling.burst;;) {
        if (job.chunk == 64) {
            wgmma_begin();
            multiply_slices<T, GRADIENT, PIXELS>(sums, weights, pixels, 2, 4);
            wgmma_commit();
        }
        if (--steps == 0) return;
        weights = weights.after(job.weight_step_bytes);
        pixels = pixels.after(job.pixel_step_bytes);
        wgmma_begin();
        multiply_slices<T, GRADIENT, PIXELS>(sums, weights, pixels, 0, 2);
        wgmma_commit();
    }
}

template <class T, bool GRADIENT, int PIXELS>
__device__ __forceinline__ void multiply_tile(const conv_job &job, tile_sums &sums,
                                              operand_cursors &at, int phase, int consumer)
{
    const ring &pixel_ring = job.pixel_ring, &weight_ring = job.weight_ring;
    uint32_t own_weights = consumer_band(job, consumer) * job.band_bytes;
    operand first_pixels = operand_at(job.pixel_layout, ring_cursor{}.data(pixel_ring));
    operand first_weights =
        operand_at(job.weight_layout, ring_cursor{}.data(weight_ring) + own_weights);
    uint32_t weight_laps = !job.resident_weights; /* resident ones stay in their first */
    tap_step tap = job.taps[job.phase[phase].first].step;
    int bursts = job.phase[phase].bursts, lane = lane_index();
    bool in_turn = !job.tiling.abreast;
    auto await_operands = [&] {
        barrier_wait(at.weights.filled(weight_ring), at.weights.lap & weight_laps);
        at.pixels.await_filled(pixel_ring);
    };
    if (in_turn) at.turn.await_emptied(job.turns);
    at.turn.lap ^= 1;
    await_operands();

    /* Lane 0 releases the weights and lane 1 the pixels, both a burst late. Lane 2 passes the turn
     * as soon as the last burst is under way. */
    uint32_t held = 0,
             turn = in_turn && lane == 2 ? ring_cursor{1 - consumer}.emptied(job.turns) : 0;
#pragma unroll 1
    for (bool keep = false;; keep = true) {
        operand weights =
            first_weights.after_units(at.weights.slot * (weight_ring.slot_bytes / 16));
        operand pixels = first_pixels.after_units(at.pixels.slot * (pixel_ring.slot_bytes / 16) +
                                                  tap.shift_units());
        wgmma_begin();
        multiply_slices<T, GRADIENT, PIXELS>(sums, weights, pixels, 0, 1, keep);
        multiply_slices<T, GRADIENT, PIXELS>(sums, weights, pixels, 1, 2);
        wgmma_commit();

        uint32_t used = lane == 0 ? at.weights.emptied(weight_ring) : at.pixels.emptied(pixel_ring);
        if (lane > tap.closes_fetch()) used = 0;
        at.pixels.advance(pixel_ring, tap.closes_fetch());
        at.weights.advance(weight_ring);
        tap = job.taps[tap.next()].step;
        bool ready = barrier_is_open(at.weights.filled(weight_ring), at.weights.lap & weight_laps) &
                     barrier_is_open(at.pixels.filled(pixel_ring), at.pixels.lap);
        if (--bursts == 0) held |= turn;
        wgmma_await<1>();
        if (held) barrier_arrive(held);
        held = used;

        multiply_rest<T, GRADIENT, PIXELS>(job, sums, weights, pixels);
        if (bursts == 0) break;
        if (__builtin_expect(!ready, 0)) await_operands();
    }
    wgmma_await<0>();
    if (held) barrier_arrive(held);
}
