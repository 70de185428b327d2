/* From a consumer's sums to slabs of results in shared memory. A thread holds two channels of each
 * band, so its biases and its share of the batch statistics are a few registers. */
#pragma once

#include "cuda/activation.cuh"
#include "cuda/sm90/conv_tiles.cuh"

enum { SLAB_VALUES = SLAB_PIXELS / 2 };

/* Which of a thread's two channels values[i] belongs to, and its pixel less the thread's first. */
constexpr __device__ int value_row(int i)
{
    return i / 2 % 2;
}

constexpr __device__ int value_pixel(int i)
{
    return i / 4 * 8 + i % 2;
}

/* An op has biases or statistics, never both, so they share registers. */
struct band_state {
    float first[2]; /* the bias, or the sum */
    float squares[2];
};

__device__ __forceinline__ int thread_row()
{
    return (int)threadIdx.x % WARPGROUP / WARP * 16 + lane_index() / 4;
}

__device__ __forceinline__ band_state band_start(const conv_job &job, int first_channel)
{
    band_state state = {};
#pragma unroll
    for (int r = 0; r < 2; r++) {
        int channel = first_channel + thread_row() + 8 * r;
        if (job.bias && channel < job.channels) state.first[r] = job.bias[channel];
    }
    return state;
}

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
    return {min(pixels, (job.height - at.y) * PATCH_WIDTH), job.width - at.x};
}

__device__ __forceinline__ void observe_slab(band_state &state, float (&values)[SLAB_VALUES],
                                             tile_extent extent, int first_pixel)
{
    if (first_pixel + SLAB_PIXELS > extent.pixels || extent.columns < PATCH_WIDTH) {
        int column = lane_index() % 4 * 2, remaining = extent.pixels - first_pixel - column;
        int limits[2] = {column < extent.columns ? remaining : 0,
                         column + 1 < extent.columns ? remaining : 0};
#pragma unroll
        for (int i = 0; i < SLAB_VALUES; i++)
            if (value_pixel(i) >= limits[i % 2]) values[i] = 0.0f;
    }
#pragma unroll
    for (int i = 0; i < SLAB_VALUES; i++) {
        state.first[value_row(i)] += values[i];
        state.squares[value_row(i)] += values[i] * values[i];
    }
}

__device__ __forceinline__ float sum_over_quad(float value)
{
    value += __shfl_xor_sync(~0U, value, 1);
    return value + __shfl_xor_sync(~0U, value, 2);
}

/* A group's tiles are dealt round the consumers of all walks, so the ones that a consumer takes are
 * equal modulo `parts`, and every part has one writer. */
__device__ __forceinline__ void publish_moments(const conv_job &job, band_state &state, int tile,
                                                int first_channel)
{
    group_place at = tile_in_group(job, tile);
    float *part =
        job.partials + ((size_t)at.group * job.parts + at.tile % job.parts) * 2 * job.lanes;
#pragma unroll
    for (int r = 0; r < 2; r++) {
        int channel = first_channel + thread_row() + 8 * r;
        float sum = sum_over_quad(state.first[r]), squares = sum_over_quad(state.squares[r]);
        if (lane_index() % 4 == 0 && channel < job.lanes) {
            part[channel] = sum;
            part[job.lanes + channel] = squares;
        }
    }
    state = {};
}

/* The 16 bytes of a slab that this lane names when its warp moves the first 16 pixels. */
__device__ __forceinline__ uint32_t slab_lane_offset()
{
    uint32_t lane = lane_index(), line = lane / 16 * 8 + lane % 8;
    uint32_t pack_index = threadIdx.x % WARPGROUP / WARP * 2 + lane / 8 % 2;
    return line * SLAB_LINE_BYTES + (pack_index ^ lane % 8) * 16;
}

template <class T>
__device__ __forceinline__ void add_slab(float (&values)[SLAB_VALUES], uint32_t address)
{
#pragma unroll
    for (int i = 0; i < SLAB_VALUES; i += 8, address += 16 * SLAB_LINE_BYTES) {
        uint32_t pairs[4];
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                     : "r"(address)
                     : "memory");
#pragma unroll
        for (int j = 0; j < 4; j++) {
            float2 pair = pair_widen<T>(pairs[j]);
            values[i + 2 * j] += pair.x;
            values[i + 2 * j + 1] += pair.y;
        }
    }
}

template <class T>
__device__ __forceinline__ void write_slab(uint32_t address, const float (&values)[SLAB_VALUES])
{
#pragma unroll
    for (int i = 0; i < SLAB_VALUES; i += 8, address += 16 * SLAB_LINE_BYTES) {
        const float *v = values + i;
        asm volatile(
            "stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(address),
            "r"(pair_round<T>(v[0], v[1])), "r"(pair_round<T>(v[2], v[3])),
            "r"(pair_round<T>(v[4], v[5])), "r"(pair_round<T>(v[6], v[7]))
            : "memory");
    }
}

__device__ __forceinline__ void clear_spare_lanes(float (&values)[SLAB_VALUES], int remaining)
{
#pragma unroll
    for (int i = 0; i < SLAB_VALUES; i++)
        if (thread_row() + 8 * value_row(i) >= remaining) values[i] = 0.0f;
}

/* Copying a slab's sums out lets the rest of the epilogue be a loop, and so stay small. */
template <int COUNT>
__device__ __forceinline__ void take_slab(float (&values)[SLAB_VALUES], const float (&sums)[COUNT],
                                          int slab)
{
    with_constant<0, (COUNT - 1) / SLAB_VALUES, 1>(slab, [&](auto constant) {
#pragma unroll
        for (int i = 0; i < SLAB_VALUES; i++) {
            int from = MIN(constant.value * SLAB_VALUES + i, COUNT - 1);
            asm volatile("mov.f32 %0, %1;" : "=f"(values[i]) : "f"(sums[from]));
        }
    });
}

template <class T, bool GRADIENT, int COUNT>
__device__ __forceinline__ void finish_band(const conv_job &job, const float (&sums)[COUNT],
                                            band_state &state, int tile, int first_channel,
                                            const ring &r, ring_cursor &slot)
{
    bool observes = !GRADIENT && job.partials;
    tile_extent extent = observes ? tile_extent_of(job, tile) : tile_extent{};
    int remaining = job.channels - first_channel;
#pragma unroll 1
    for (int pixel = 0; pixel < job.tiling.pixels; pixel += SLAB_PIXELS) {
        float values[SLAB_VALUES];
        take_slab(values, sums, pixel / SLAB_PIXELS);
        if (observes) {
            observe_slab(state, values, extent, pixel);
        } else if (!GRADIENT) {
#pragma unroll
            for (int i = 0; i < SLAB_VALUES; i++) values[i] += state.first[value_row(i)];
            replace_by_values(job.activation, values);
        }
        if (remaining < WGMMA_ROWS && remaining % PACK) clear_spare_lanes(values, remaining);

        uint32_t address = slot.data(r) + slab_lane_offset();
        slot.await_filled(r);
        if (job.has_addend) add_slab<T>(values, address);
        write_slab<T>(address, values);
        fence_for_copy_engine();
        __syncwarp();
        barrier_arrive_as_warp(slot.emptied(r));
        slot.advance(r);
    }
    if (!observes) return;
    int next = tile + job.walks * (job.tiling.abreast ? 1 : CONSUMERS);
    if (job.group_tiles.quotient(next) != job.group_tiles.quotient(tile))
        publish_moments(job, state, tile, first_channel);
}
