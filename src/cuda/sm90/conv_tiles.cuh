/* Which tiles a block works on, and where they lie. */
#pragma once

#include "cuda/sm90/conv_job.cuh"

__device__ __forceinline__ int block_first_channel(const conv_job &job)
{
    return (int)blockIdx.x * job.tiling.bands() * WGMMA_ROWS;
}

/* The first of the source's channels that the block reads. */
__device__ __forceinline__ int block_first_depth(const conv_job &job)
{
    return (int)blockIdx.z * job.chunks * job.chunk;
}

__device__ __forceinline__ int consumer_band(const conv_job &job, int consumer)
{
    return job.tiling.abreast ? consumer : 0;
}

__device__ __forceinline__ int consumer_first_channel(const conv_job &job, int consumer)
{
    return block_first_channel(job) + consumer_band(job, consumer) * WGMMA_ROWS;
}

/* Whether batch norm's sums cover any of the band that starts at `first_channel`. */
__device__ __forceinline__ bool band_is_summed(const conv_job &job, int first_channel)
{
    return first_channel < job.first_summed + job.summed_lanes &&
           first_channel + WGMMA_ROWS > job.first_summed;
}

/* A block does every phase of a tile before it moves on, so that the source stays in L2. */
struct tile_cursor {
    int tile = (int)blockIdx.y, phase = 0;

    __device__ bool valid(const conv_job &job) const
    {
        return tile < job.tiles;
    }
    __device__ void advance(const conv_job &job)
    {
        if (++phase < job.phases) return;
        phase = 0;
        tile += job.walks;
    }
};

struct group_place {
    int group, tile;
};

__device__ __forceinline__ group_place tile_in_group(const conv_job &job, int tile)
{
    int group = (int)job.group_tiles.quotient(tile);
    return {group, tile - group * (int)job.group_tiles.value};
}

/* Where a tile's pixel lies among the results of a phase. In a patch it must start a row. */
__device__ __forceinline__ place tile_place(const conv_job &job, int tile, int pixel)
{
    if (job.tiling.patches) {
        place at = place_of_index(tile, job.columns, job.rows);
        return {0, at.x * PATCH_WIDTH, (at.y * job.tiling.pixels + pixel) / PATCH_WIDTH, at.n};
    }
    group_place at = tile_in_group(job, tile);
    return place_of_index(at.group * job.group_pixels + at.tile * job.tiling.pixels + pixel,
                          job.columns, job.rows);
}
