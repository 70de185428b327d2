/* The warps of the convolution kernel that drive the copy engine. */
#pragma once

#include "cuda/sm90/conv_tiles.cuh"

/* One thread. */
__device__ __forceinline__ void load_pixels(const conv_job &job)
{
    const ring &r = job.pixel_ring;
    ring_cursor slot;
    for (tile_cursor at(job); at.valid(job); at.advance(job)) {
        place origin = tile_place(job, at.tile, 0);
        origin.x = job.x.first + origin.x * job.x.step;
        origin.y = job.y.first + origin.y * job.y.step;
        for (origin.c = 0; origin.c < job.depth; origin.c += job.chunk)
            for (int t = job.phase[at.phase].first; t < job.phase[at.phase].end; t++) {
                conv_tap tap = job.taps[t];
                if (!tap.opens_fetch) continue;
                slot.await_emptied(r);
                barrier_expect(slot.filled(r), job.fetch_bytes);
                place corner = {origin.c, origin.x + tap.dx, origin.y + tap.dy, origin.n};
                if (job.tiling.patches)
                    box_load(slot.data(r), job.source, corner, slot.filled(r));
                else
                    run_load(slot.data(r), job.source, origin, tap.dx, tap.dy, slot.filled(r));
                slot.advance(r);
            }
    }
}

/* One thread. The weights' map is [tap][input channel][output channel]. */
template <bool GRADIENT>
__device__ __forceinline__ void load_weights(const conv_job &job)
{
    const ring &r = job.weight_ring;
    int first_channel = block_first_channel(job), bands = job_tile_bands(job);
    ring_cursor slot;
    for (tile_cursor at(job); at.valid(job); at.advance(job)) {
        if (job.resident_weights && slot.lap) return;
        for (int depth = 0; depth < job.depth; depth += job.chunk)
            for (int t = job.phase[at.phase].first; t < job.phase[at.phase].end; t++) {
                slot.await_emptied(r);
                barrier_expect(slot.filled(r), r.slot_bytes);
#pragma unroll 1
                for (int band = 0; band < bands; band++) {
                    int channel = first_channel + band * WGMMA_ROWS;
                    place corner = {GRADIENT ? depth : channel, GRADIENT ? channel : depth,
                                    job.taps[t].weights, 0};
                    box_load(slot.data(r) + band * job.band_bytes, job.weights, corner,
                             slot.filled(r));
                }
                slot.advance(r);
            }
    }
}

/* The slabs of one consumer's results, in the order in which it makes them. */
struct slab_cursor {
    tile_cursor at;
    int band = 0, pixel = 0;
    ring_cursor slot;

    __device__ slab_cursor(const conv_job &job, int consumer) : at(job)
    {
        if (!job.tiling.abreast && consumer) at.advance(job);
    }
    __device__ int pixels(const conv_job &job) const
    {
        return min(job.tiling.pixels - pixel, SLAB_PIXELS);
    }
    __device__ void advance(const conv_job &job, const ring &r)
    {
        slot.advance(r);
        if ((pixel += SLAB_PIXELS) < job.tiling.pixels) return;
        pixel = 0;
        if (++band < job.tiling.bands) return;
        band = 0;
        at.advance(job);
        if (!job.tiling.abreast) at.advance(job);
    }
};

/* Runs of a phase are not consecutive in memory, and need the im2col mode to be stored. */
__host__ __device__ inline bool results_are_runs(const conv_job &job)
{
    return !job.tiling.patches && job.phases > 1;
}

/* Calls copy(place in the result's map, address) for each copy that a slab takes. */
template <class Copy>
__device__ __forceinline__ void for_slab_copies(const conv_job &job, const ring &r,
                                                const slab_cursor &slab, int first_channel,
                                                Copy copy)
{
#pragma unroll 1
    for (int pixel = 0; pixel < slab.pixels(job); pixel += job.store_pixels) {
        place at;
        if (job.tiling.patches || job.phases > 1) {
            at = tile_place(job, slab.at.tile, slab.pixel + pixel);
        } else {
            group_place row = tile_in_group(job, slab.at.tile);
            at = {0, row.tile * job.tiling.pixels + slab.pixel + pixel, row.group, 0};
        }
        at.c = first_channel + slab.band * WGMMA_ROWS;
        copy(at, slab.slot.data(r) + pixel * SLAB_LINE_BYTES);
    }
}

/* Hands the consumer a slot, with the addend in it if there is one. */
__device__ __forceinline__ void offer_slab(const conv_job &job, const ring &r,
                                           const slab_cursor &slab, int first_channel)
{
    uint32_t barrier = slab.slot.filled(r);
    if (!job.has_addend) return barrier_arrive(barrier);
    barrier_expect(barrier, slab.pixels(job) * SLAB_LINE_BYTES);
    for_slab_copies(job, r, slab, first_channel, [&](place at, uint32_t to) {
        if (results_are_runs(job))
            run_load(to, job.addend[slab.at.phase], at, 0, 0, barrier);
        else
            box_load(to, job.addend[slab.at.phase], at, barrier);
    });
}

/* One thread for each consumer. A slot that the consumer has "emptied" holds its results. */
__device__ __forceinline__ void store_results(const conv_job &job, int consumer)
{
    const ring &r = job.slab_ring[consumer];
    int first_channel = block_first_channel(job) + consumer_first_band(job, consumer) * WGMMA_ROWS;
    bool overlap_stores = r.slots > 2;
    slab_cursor offered(job, consumer), stored = offered;
    int lent = 0, storing = 0; /* slots */
    while (stored.at.valid(job)) {
        for (; lent + storing < r.slots && offered.at.valid(job); lent++, offered.advance(job, r))
            offer_slab(job, r, offered, first_channel);

        barrier_wait(stored.slot.emptied(r), stored.slot.lap);
        for_slab_copies(job, r, stored, first_channel, [&](place at, uint32_t from) {
            if (results_are_runs(job))
                run_store(job.out[stored.at.phase], at, from);
            else
                box_store(job.out[stored.at.phase], at, from);
        });
        stores_commit();
        stored.advance(job, r);
        if (overlap_stores)
            stores_await_read<1>();
        else
            stores_await_read<0>();
        lent--;
        storing = overlap_stores;
    }
    stores_await_read<0>();
}
