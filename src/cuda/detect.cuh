/* What the detector's kernels share. A warp works on a cell, whose entries it holds as a row of
 * floats in shared memory. */
#pragma once

#include "cuda/pack.cuh"
#include "graph/detect_views.h"

void gpu_detect_loss(gpu_queue *q, const op &o);
void gpu_detect_suppress(gpu_queue *q, const op &o);

enum { WARP = 32, CELL_WARPS = 8 };
static_assert((int)HEAD_MAX_SLOTS <= WARP, "a lane for each slot of a cell");
constexpr unsigned WHOLE_WARP = ~0U;

/* A head with thousands of classes gets fewer warps in a block, so that their rows fit. */
inline int cell_warps(size_t bytes_per_warp)
{
    constexpr size_t BUDGET = 32 << 10;
    return (int)MIN(MAX(BUDGET / bytes_per_warp, 1), CELL_WARPS);
}

/* Where even one warp's rows do not fit, as in YOLO9000 on most cards, they go to scratch memory.
 * Returns that, or null, for warp_rows. */
inline float *spill_rows(gpu_queue *q, launch_shape &shape)
{
    constexpr size_t OTHER_SHARED_BYTES = 4 << 10;
    size_t bytes = shape.shared_bytes;
    if (bytes + OTHER_SHARED_BYTES <= q->card.shared_bytes) return nullptr;
    shape.shared_bytes = 0;
    return queue_scratch<float>(q, (size_t)shape.grid.x * shape.grid.y * bytes / sizeof(float));
}

/* The `floats` that belong to this warp. A block that spills has one warp. */
__device__ __forceinline__ float *warp_rows(float *spilled, int floats)
{
    extern __shared__ __align__(16) float rows[];
    return spilled ? spilled + ((size_t)blockIdx.y * gridDim.x + blockIdx.x) * floats
                   : rows + threadIdx.x / WARP * floats;
}

/* A box that is kept as a float4 is one load. */
__device__ __forceinline__ box as_box(float4 v)
{
    return {v.x, v.y, v.z, v.w};
}

__device__ __forceinline__ float4 as_vector(box b)
{
    return {b.x, b.y, b.w, b.h};
}

/* Says whether every entry is finite. */
template <class T>
__device__ __forceinline__ bool cell_load(float *row, const tensor &in, size_t pixel)
{
    float poison = 0.0f;
    WARP_FOR (i, DIVIDE_UP(in.c, PACK)) {
        pack<float> values = pack_load(tensor_at<T>(in, pixel, i * PACK));
        pack_store(row + i * PACK, values);
#pragma unroll
        for (float value : values.lane) poison += 0.0f * value;
    }
    warp_sync();
    return !warp_any(isnan(poison));
}

template <class T>
__device__ __forceinline__ void cell_store(const tensor &out, size_t pixel, const float *row,
                                           float factor)
{
    WARP_FOR (i, DIVIDE_UP(out.c, PACK)) {
        pack<float> values = pack_load(row + i * PACK);
#pragma unroll
        for (float &value : values.lane) value *= factor;
        pack_clear_spare(values, out.c - i * PACK);
        pack_store(tensor_at<T>(out, pixel, i * PACK), values);
    }
}
