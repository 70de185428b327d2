/* From a consumer's sums to slabs of results in shared memory. A thread holds two channels, so its
 * biases and its share of batch norm's sums are a few registers.
 *
 * With one or two warps to a scheduler nothing hides a branch, so each common case has a loop of
 * its own that runs straight through. */
#pragma once

#include "cuda/activation.cuh"
#include "cuda/sm90/conv_slab.cuh"
#include "cuda/sm90/conv_tiles.cuh"

/* The part of a tile that lies in the image and in the tile's group. */
struct tile_extent {
    int pixels, columns;
};

__device__ __forceinline__ tile_extent tile_extent_of(const conv_job &job, int tile)
{
    int pixels = job.tiling.pixels;
    if (!job.tiling.patches)
        return {min(pixels, job.group_pixels - tile_in_group(job, tile).tile * pixels),
                PATCH_WIDTH};
    place at = tile_place(job, tile, 0);
    return {min(pixels, (job.y.count - at.y) * PATCH_WIDTH), job.x.count - at.x};
}

__device__ __forceinline__ float sum_over_quad(float value)
{
    value += __shfl_xor_sync(~0U, value, 1);
    return value + __shfl_xor_sync(~0U, value, 2);
}

template <class T>
struct epilogue {
    const conv_job &job;
    const ring &slabs;
    ring_cursor slot;
    int consumer, first_channel;
    uint32_t lane_offset = slab_lane_offset();

    /* Of the thread's two channels. Batch norm's sums are of x and x x going forward, and of g and
     * g x going back, where g is the gradient at x * scale + shift. */
    float bias[2] = {}, sum[2] = {}, moment[2] = {}, scale[2] = {}, shift[2] = {}, mean[2] = {};
    int loaded_group = -1;

    __device__ __forceinline__ epilogue(const conv_job &of, int index)
        : job(of), slabs(of.slab_ring[index]), consumer(index),
          first_channel(consumer_first_channel(of, index))
    {
#pragma unroll
        for (int r = 0; r < 2; r++)
            if (job.bias && channel(r) < job.channels) bias[r] = job.bias[channel(r)];
    }

    __device__ __forceinline__ int channel(int r) const
    {
        return first_channel + thread_row() + 8 * r;
    }

    /* Where channel(r) is among the summed ones; out of range, as unsigned, if it is not. */
    __device__ __forceinline__ uint32_t summed_channel(int r) const
    {
        return channel(r) - job.first_summed;
    }

    /* For each slab: prepare(values, first pixel), then the addend, then finish(values, first
     * pixel, address of the slot), which stores them. */
    template <class Prepare, class Finish>
    __device__ __forceinline__ void each_slab(const tile_sums &sums, Prepare prepare, Finish finish)
    {
#pragma unroll 1
        for (int pixel = 0; pixel < job.own_pixels; pixel += SLAB_PIXELS, slot.advance(slabs)) {
            slab_values values;
            uint32_t address = slot.data(slabs) + lane_offset;
            bool offered = barrier_is_open(slot.filled(slabs), slot.lap);
            slab_take(values, sums, pixel / SLAB_PIXELS, bias);
            prepare(values, pixel);
            if (__builtin_expect(!offered, 0)) slot.await_filled(slabs);
            if (job.has_addend) slab_add<T>(values, address);
            finish(values, pixel, address);
            __syncwarp();
            barrier_arrive_as_warp(slot.emptied(slabs));
        }
    }

    template <class Prepare>
    __device__ __forceinline__ void store_slabs(const tile_sums &sums, Prepare prepare)
    {
        each_slab(sums, prepare, [](slab_values &values, int, uint32_t address) {
            slab_write<T>(address, values);
        });
    }

    __device__ __forceinline__ bool has_spare_lanes() const
    {
        return job.channels < job.lanes && job.channels - first_channel < WGMMA_ROWS;
    }

    /* A group's tiles are dealt round the walks, so those that a consumer takes are equal modulo
     * walk_parts, and every part has one writer. It writes when it leaves the group. */
    __device__ __forceinline__ void publish_sums(tile_cursor done)
    {
        group_place at = tile_in_group(job, done.tile);
        done.advance(job);
        if (!job.tiling.abreast) done.advance(job);
        if (tile_in_group(job, done.tile).group == at.group) return;

        int part =
            at.tile % job.walk_parts + (job.parts > job.walk_parts ? consumer * job.walk_parts : 0);
        float *rows = job.partials + ((size_t)at.group * job.parts + part) * 2 * job.summed_lanes;
#pragma unroll
        for (int r = 0; r < 2; r++) {
            float total = sum_over_quad(sum[r]),
                  centred = sum_over_quad(moment[r] - mean[r] * sum[r]);
            if (lane_index() % 4 == 0 && summed_channel(r) < job.summed_lanes) {
                rows[summed_channel(r)] = total;
                rows[job.summed_lanes + summed_channel(r)] = centred;
            }
            sum[r] = moment[r] = 0.0f;
        }
    }

    __device__ __forceinline__ void finish_with_moments(const tile_sums &sums, tile_cursor at)
    {
        tile_extent extent = tile_extent_of(job, at.tile);
        store_slabs(sums, [&](slab_values &values, int pixel) {
            slab_clip(values, extent.pixels - pixel, extent.columns);
            if (has_spare_lanes()) slab_clear_spare(values, job.channels - first_channel);
#pragma unroll
            for (int i = 0; i < SLAB_VALUES; i++) {
                sum[value_row(i)] += values[i];
                moment[value_row(i)] += values[i] * values[i];
            }
        });
        publish_sums(at);
    }

    template <bool MAY_POOL>
    __device__ __forceinline__ void finish_activated(const tile_sums &sums, activation kind,
                                                     bool has_spare)
    {
        auto activate = [&](slab_values &values, int) {
            replace_by_values(kind, values);
            if (has_spare) slab_clear_spare(values, job.channels - first_channel);
        };
        uint32_t to_pooled = job.side_offset + pooled_lane_offset() - lane_offset;
        each_slab(sums, activate, [&](slab_values &values, int, uint32_t address) {
            if (!MAY_POOL || job.has_out) slab_write<T>(address, values);
            if (MAY_POOL && job.pools) slab_write_pooled<T>(address + to_pooled, values);
        });
    }

    __device__ __forceinline__ void finish_forward(const tile_sums &sums, tile_cursor at)
    {
        bool plain = !has_spare_lanes() && !job.pools;
        if (job.partials)
            finish_with_moments(sums, at);
        else if (job.activation == ACTIVATION_LEAKY && plain)
            finish_activated<false>(sums, ACTIVATION_LEAKY, false);
        else if (job.activation == ACTIVATION_MISH && plain)
            finish_activated<false>(sums, ACTIVATION_MISH, false);
        else if (job.activation == ACTIVATION_LEAKY && !has_spare_lanes())
            finish_activated<true>(sums, ACTIVATION_LEAKY, false);
        else
            finish_activated<true>(sums, job.activation, has_spare_lanes());
    }

    /* Called before a tile's products, which hide the loads. */
    __device__ __forceinline__ void load_stats(int tile)
    {
        int group = tile_in_group(job, tile).group;
        if (group == loaded_group) return;
        loaded_group = group;
#pragma unroll
        for (int r = 0; r < 2; r++) {
            if (summed_channel(r) >= job.summed_lanes) continue;
            const float *stats =
                job.stats + (size_t)group * STAT_ROWS * job.summed_lanes + summed_channel(r);
            scale[r] = stats[STAT_SCALE * job.summed_lanes];
            shift[r] = stats[STAT_SHIFT * job.summed_lanes];
            mean[r] = stats[STAT_MEAN * job.summed_lanes];
        }
    }

    __device__ __forceinline__ void finish_with_slopes(const tile_sums &sums, tile_cursor at,
                                                       activation kind)
    {
        tile_extent extent = tile_extent_of(job, at.tile);
        auto finish = [&](slab_values &values, int pixel, uint32_t address) {
            slab_pairs x;
            slab_read(x, address + job.side_offset);
            slab_write<T>(address, values);
            slab_clip(values, extent.pixels - pixel, extent.columns);
            if (extent.pixels - pixel < SLAB_PIXELS) slab_clip(x, extent.pixels - pixel);
            sum_slopes(values, x, kind);
        };
        each_slab(
            sums, [](slab_values &, int) {}, finish);
    }

    __device__ __forceinline__ void sum_slopes(const slab_values &gradients, const slab_pairs &x,
                                               activation kind)
    {
        enum { BATCH = SLAB_VALUES / 2 }; /* as many as there are registers for */
#pragma unroll
        for (int first = 0; first < SLAB_VALUES; first += BATCH) {
            float slopes[BATCH];
#pragma unroll
            for (int i = 0; i < BATCH; i++)
                slopes[i] = slab_value<T>(x, first + i) * scale[value_row(i)] + shift[value_row(i)];
            replace_by_slopes(kind, slopes);
#pragma unroll
            for (int i = 0; i < BATCH; i++) {
                float g = gradients[first + i] * slopes[i];
                sum[value_row(i)] += g;
                moment[value_row(i)] += g * slab_value<T>(x, first + i);
            }
        }
    }

    __device__ __forceinline__ void finish_gradient(const tile_sums &sums, tile_cursor at)
    {
        if (!band_is_summed(job, first_channel))
            return store_slabs(sums, [&](slab_values &values, int) {
                if (has_spare_lanes()) slab_clear_spare(values, job.channels - first_channel);
            });
        if (job.activation == ACTIVATION_LEAKY)
            finish_with_slopes(sums, at, ACTIVATION_LEAKY);
        else if (job.activation == ACTIVATION_MISH)
            finish_with_slopes(sums, at, ACTIVATION_MISH);
        else
            finish_with_slopes(sums, at, job.activation);
        publish_sums(at);
    }
};
