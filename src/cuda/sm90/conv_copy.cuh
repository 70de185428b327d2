/* The warps of the convolution kernel that drive the copy engine. */
#pragma once

#include "cuda/sm90/conv_split.cuh"
#include "cuda/sm90/conv_tiles.cuh"

/* Fills a ring whose slots take several copies each. */
struct ring_filler {
    ring_cursor slot;
    int copies = 0;

    /* Returns where the next copy goes. */
    __device__ uint32_t open(const ring &r, int slot_copies, uint32_t copy_bytes) const
    {
        if (copies == 0) {
            slot.await_emptied(r);
            barrier_expect(slot.filled(r), slot_copies * copy_bytes);
        }
        return slot.data(r) + copies * copy_bytes;
    }
    __device__ void close(const ring &r, int slot_copies)
    {
        bool full = ++copies == slot_copies;
        copies = full ? 0 : copies;
        slot.advance(r, full);
    }
};

/* One thread. */
__device__ __forceinline__ void load_pixels(const conv_job &job)
{
    const ring &r = job.pixel_ring;
    map_prefetch(job.source);
    bool first = true;
    ring_filler filler;
    for (tile_cursor at; at.valid(job); at.advance(job)) {
        conv_phase_taps taps = job.phase[at.phase];
        if (taps.fetches == 0) continue;
        place origin = tile_place(job, at.tile, 0);
        origin.x = job.x.first + origin.x * job.x.step;
        origin.y = job.y.first + origin.y * job.y.step;
        origin.c = block_first_depth(job);
        for (int chunk = 0; chunk < job.chunks; chunk++, origin.c += job.chunk)
            for (int t = taps.first; t < taps.end; t = job.taps[t].fetch_end) {
                conv_tap tap = job.taps[t];
                place corner = {origin.c, origin.x + tap.dx, origin.y + tap.dy, origin.n};
                if (first) join_start(job);
                uint32_t to = filler.open(r, job.slot_fetches, job.fetch_bytes);
                uint32_t barrier = filler.slot.filled(r);
                if (first) await_previous_kernel();
                first = false;
                if (job.tiling.patches)
                    box_load(to, job.source, corner, barrier);
                else
                    run_load(to, job.source, origin, tap.dx, tap.dy, barrier);
                filler.close(r, job.slot_fetches);
            }
    }
}

/* One thread. The weights' map is [tap][input channel][output channel]. */
template <bool GRADIENT>
__device__ __forceinline__ void load_weights(const conv_job &job)
{
    const ring &r = job.weight_ring;
    int first_channel = block_first_channel(job), bands = job.tiling.bands();
    ring_filler filler;
    map_prefetch(job.weights);
    join_start(job);
    if (!job.settled_weights) await_previous_kernel();
    for (tile_cursor at; at.valid(job) && !(job.resident_weights && filler.slot.lap);
         at.advance(job)) {
        conv_phase_taps taps = job.phase[at.phase];
        for (int chunk = 0; chunk < job.chunks; chunk++)
            for (int t = taps.first; t < taps.end; t++) {
                int depth = block_first_depth(job) + chunk * job.chunk, tap = job.taps[t].weights;
                uint32_t to = filler.open(r, job.tiling.burst, job.weight_step_bytes);
#pragma unroll 1
                for (int band = 0; band < bands; band++) {
                    int channel = first_channel + band * WGMMA_ROWS;
                    place corner = {GRADIENT ? depth : channel, GRADIENT ? channel : depth, tap, 0};
                    box_load(to + band * job.band_bytes, job.weights, corner,
                             filler.slot.filled(r));
                }
                filler.close(r, job.tiling.burst);
            }
    }
}

/* The slabs of one consumer's results, in the order in which it makes them. */
struct slab_cursor {
    tile_cursor at;
    int pixel = 0;
    ring_cursor slot;

    __device__ slab_cursor(const conv_job &job, int consumer)
    {
        if (!job.tiling.abreast && consumer) at.advance(job);
    }
    __device__ int pixels(const conv_job &job) const
    {
        return min(job.own_pixels - pixel, SLAB_PIXELS);
    }
    __device__ void advance(const conv_job &job, const ring &r)
    {
        slot.advance(r);
        if ((pixel += SLAB_PIXELS) < job.own_pixels) return;
        pixel = 0;
        at.advance(job);
        if (!job.tiling.abreast) at.advance(job);
    }
};

/* Runs of a phase are not consecutive in memory, and need the im2col mode to be stored. */
__host__ __device__ inline bool results_are_runs(const conv_job &job)
{
    return !job.tiling.patches && job.phases > 1;
}

/* Which of the job's result maps a slab uses, and its place there. */
struct slab_target {
    int map;
    place at;
};

__device__ __forceinline__ slab_target target_of(const conv_job &job, const slab_cursor &slab,
                                                 int first_channel)
{
    int pixel = (int)blockIdx.z * job.own_pixels + slab.pixel;
    place at;
    if (job.tiling.patches || job.phases > 1) {
        at = tile_place(job, slab.at.tile, pixel);
    } else {
        group_place row = tile_in_group(job, slab.at.tile);
        at = {0, row.tile * job.tiling.pixels + pixel, row.group, 0};
    }
    at.c = first_channel;
    return {job.phases > 1 ? slab.at.phase : slab.pixels(job) < SLAB_PIXELS, at};
}

/* Hands the consumer a slot, with whatever its epilogue reads already on the way. */
__device__ __forceinline__ void offer_slab(const conv_job &job, const ring &r,
                                           const slab_cursor &slab, int first_channel, bool summed)
{
    uint32_t barrier = slab.slot.filled(r);
    if (!job.has_addend && !summed) return barrier_arrive(barrier);
    slab_target target = target_of(job, slab, first_channel);
    auto load = [&](uint32_t to, const slab_maps &from) {
        if (results_are_runs(job))
            run_load(to, from.map[target.map], target.at, 0, 0, barrier);
        else
            box_load(to, from.map[target.map], target.at, barrier);
    };
    barrier_expect(barrier, (job.has_addend + summed) * slab.pixels(job) * SLAB_LINE_BYTES);
    if (job.has_addend) load(slab.slot.data(r), job.addend);
    target.at.c -= job.first_summed;
    if (summed) load(slab.slot.data(r) + job.side_offset, job.side);
}

/* One thread for each consumer. A slot that the consumer has "emptied" holds its results. */
template <bool GRADIENT>
__device__ __forceinline__ void store_results(const conv_job &job, int consumer)
{
    const ring &r = job.slab_ring[consumer];
    int first_channel = consumer_first_channel(job, consumer);
    bool summed = GRADIENT && band_is_summed(job, first_channel);
    bool overlap_stores = r.slots > 2;
    slab_cursor offered(job, consumer), stored = offered;
    int lent = 0, storing = 0; /* slots */
    if (job.has_out) map_prefetch(job.out.map[consumer]);
    if (job.has_addend) map_prefetch(job.addend.map[consumer]);
    if (job.stats || job.pools) map_prefetch(job.side.map[consumer]);
    join_start(job);
    await_previous_kernel();
    while (stored.at.valid(job)) {
        for (; lent + storing < r.slots && offered.at.valid(job); lent++, offered.advance(job, r))
            offer_slab(job, r, offered, first_channel, summed);

        slab_target target = target_of(job, stored, first_channel);
        barrier_wait(stored.slot.emptied(r), stored.slot.lap);
        fence_for_copy_engine();
        if (results_are_runs(job))
            run_store(job.out.map[target.map], target.at, stored.slot.data(r));
        else if (job.has_out)
            box_store(job.out.map[target.map], target.at, stored.slot.data(r));
        if (!GRADIENT && job.pools)
            box_store(job.side.map[target.map],
                      {target.at.c, target.at.x / 2, target.at.y / 2, target.at.n},
                      stored.slot.data(r) + job.side_offset);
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
