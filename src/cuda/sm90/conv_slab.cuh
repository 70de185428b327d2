/* A slab in a consumer's registers, and its way to and from shared memory. There each pixel is a
 * swizzled line of 64 channels, so the matrix loads and stores transpose. */
#pragma once

#include "cuda/sm90/conv_job.cuh"

enum { SLAB_VALUES = SLAB_PIXELS / 2 };
using slab_values = float[SLAB_VALUES];
using slab_pairs = uint32_t[SLAB_VALUES / 2];

/* A thread has two channels of a band, 8 apart. This is the first. */
__device__ __forceinline__ int thread_row()
{
    return (int)threadIdx.x % WARPGROUP / WARP * 16 + lane_index() / 4;
}

/* Which of a thread's two channels values[i] belongs to, and its pixel less the thread's first. */
constexpr __device__ int value_row(int i)
{
    return i / 2 % 2;
}

constexpr __device__ int value_pixel(int i)
{
    return i / 4 * 8 + i % 2;
}

/* Of the pack of channels that this lane names when its warp moves 16 lines. */
__device__ __forceinline__ uint32_t line_offset(uint32_t line)
{
    uint32_t pack_index = threadIdx.x % WARPGROUP / WARP * 2 + lane_index() / 8 % 2;
    return line * SLAB_LINE_BYTES + (pack_index ^ line % 8) * 16;
}

/* The 16 bytes that this lane names for the first 16 pixels of a slab. */
__device__ __forceinline__ uint32_t slab_lane_offset()
{
    return line_offset(lane_index() / 16 * 8 + lane_index() % 8);
}

__device__ __forceinline__ void slab_read(slab_pairs &pairs, uint32_t address)
{
#pragma unroll
    for (int i = 0; i < SLAB_VALUES / 2; i += 4, address += 16 * SLAB_LINE_BYTES)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(pairs[i]), "=r"(pairs[i + 1]), "=r"(pairs[i + 2]), "=r"(pairs[i + 3])
                     : "r"(address)
                     : "memory");
}

template <class T>
__device__ __forceinline__ float slab_value(const slab_pairs &pairs, int i)
{
    float2 pair = pair_widen<T>(pairs[i / 2]);
    return i % 2 ? pair.y : pair.x;
}

template <class T>
__device__ __forceinline__ void slab_add(slab_values &values, uint32_t address)
{
    slab_pairs pairs;
    slab_read(pairs, address);
#pragma unroll
    for (int i = 0; i < SLAB_VALUES; i++) values[i] += slab_value<T>(pairs, i);
}

/* Sixteen pixels. */
template <class T>
__device__ __forceinline__ void lines_write(uint32_t address, const float *v)
{
    asm volatile(
        "stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(address),
        "r"(pair_round<T>(v[0], v[1])), "r"(pair_round<T>(v[2], v[3])),
        "r"(pair_round<T>(v[4], v[5])), "r"(pair_round<T>(v[6], v[7]))
        : "memory");
}

template <class T>
__device__ __forceinline__ void slab_write(uint32_t address, const slab_values &values)
{
#pragma unroll
    for (int i = 0; i < SLAB_VALUES / 8; i++)
        lines_write<T>(address + i * 16 * SLAB_LINE_BYTES, values + 8 * i);
}

/* As slab_lane_offset, for the 4 x 4 pooled pixels. A lane's pair of values is two rows of it, at
 * the lane's column. */
__device__ __forceinline__ uint32_t pooled_lane_offset()
{
    uint32_t lane = lane_index();
    return line_offset(lane / 16 * 8 + lane % 2 * 4 + lane % 8 / 2);
}

/* Passes NaN on. */
__device__ __forceinline__ float larger(float a, float b)
{
    float result;
    asm("max.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
    return result;
}

/* A slab of a patch is 8 x 8 pixels, of which a thread has two columns: four whole windows. */
template <class T>
__device__ __forceinline__ void slab_write_pooled(uint32_t address, const slab_values &values)
{
    float pooled[SLAB_VALUES / POOL_CELLS];
#pragma unroll
    for (int i = 0; i < SLAB_VALUES / POOL_CELLS; i++) {
        const float *top = values + (i / 4 * 2 + i % 2) * 8 + value_row(i) * 2;
        pooled[i] = larger(larger(top[0], top[1]), larger(top[4], top[5]));
    }
    lines_write<T>(address, pooled);
}

/* Copying a slab's sums out lets the rest of an epilogue be a loop, small enough to stay in the
 * instruction cache. */
__device__ __forceinline__ void slab_take(slab_values &values, const tile_sums &sums, int slab,
                                          const float (&bias)[2])
{
    with_constant<0, WGMMA_MAX_COLUMNS / SLAB_PIXELS - 1, 1>(slab, [&](auto constant) {
#pragma unroll
        for (int i = 0; i < SLAB_VALUES; i++)
            asm volatile("add.f32 %0, %1, %2;"
                         : "=f"(values[i])
                         : "f"(sums[constant.value * SLAB_VALUES + i]), "f"(bias[value_row(i)]));
    });
}

/* Zeroes the band's channels from `channels` on. */
__device__ __forceinline__ void slab_clear_spare(slab_values &values, int channels)
{
#pragma unroll
    for (int i = 0; i < SLAB_VALUES; i++)
        if (thread_row() + 8 * value_row(i) >= channels) values[i] = 0.0f;
}

/* Zeroes the groups of 8 pixels that start at `pixels` or later: past the end of a tile, a slot
 * holds whatever was there before, which need not be a number. */
__device__ __forceinline__ void slab_clip(slab_pairs &pairs, int pixels)
{
#pragma unroll
    for (int i = 0; i < SLAB_VALUES / 2; i++)
        if (value_pixel(2 * i) >= pixels) pairs[i] = 0;
}

/* Zeroes the pixels from `pixels` on, and in each row of a patch those from `columns` on. */
__device__ __forceinline__ void slab_clip(slab_values &values, int pixels, int columns)
{
    if (pixels >= SLAB_PIXELS && columns >= PATCH_WIDTH) return;
    int column = lane_index() % 4 * 2;
    int limits[2] = {column < columns ? pixels - column : 0,
                     column + 1 < columns ? pixels - column : 0};
#pragma unroll
    for (int i = 0; i < SLAB_VALUES; i++)
        if (value_pixel(i) >= limits[i % 2]) values[i] = 0.0f;
}
