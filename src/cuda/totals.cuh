/* The last step of a per-channel reduction: partials[group][part][2][lanes] become two totals for
 * each group and channel, in double. A layer's next kernel waits for this, so all that counts is
 * latency: a block takes one pack of channels and loads all its parts at once. */
#pragma once

#include "cuda/pack.cuh"

enum { TOTAL_WARPS = 16, TOTAL_THREADS = 32 * TOTAL_WARPS };

/* A part's two packs are four float4s, so a warp reads 8 parts at a time. */
enum { TOTAL_QUADS = 4, PARTS_PER_WARP = 32 / TOTAL_QUADS };

/* Leaves in totals[2][PACK] the sums of parts first, first + step, ... for the warp's `first`s. */
__device__ __forceinline__ void total_in_warp(double *totals, const float *partials, int lanes,
                                              int first, int step, int parts)
{
    int quad = threadIdx.x % TOTAL_QUADS;
    const float *mine = partials + quad / 2 * lanes + quad % 2 * 4;
    double sums[4] = {};
    for (int part = first; part < parts; part += 4 * step) {
        float4 v[4];
#pragma unroll
        for (int i = 0; i < 4; i++)
            v[i] = part + i * step < parts ? *reinterpret_cast<const float4 *>(
                                                 mine + (size_t)(part + i * step) * 2 * lanes)
                                           : float4{};
        sums[0] += (v[0].x + v[1].x) + (v[2].x + v[3].x);
        sums[1] += (v[0].y + v[1].y) + (v[2].y + v[3].y);
        sums[2] += (v[0].z + v[1].z) + (v[2].z + v[3].z);
        sums[3] += (v[0].w + v[1].w) + (v[2].w + v[3].w);
    }
#pragma unroll
    for (int i = 0; i < 4; i++) {
#pragma unroll
        for (int distance = TOTAL_QUADS; distance < 32; distance *= 2)
            sums[i] += __shfl_xor_sync(~0U, sums[i], distance);
        if (threadIdx.x % 32 < TOTAL_QUADS) totals[4 * quad + i] = sums[i];
    }
}

/* The channel that a thread stands for once the parts are added. */
__device__ __forceinline__ int total_channel()
{
    return (int)(blockIdx.x * PACK + threadIdx.x % PACK);
}

/* Starts a row's way from memory. This is harmless before await_previous_kernel(). */
__device__ __forceinline__ void total_prefetch(const tensor &t)
{
    if (threadIdx.x < tensor_pixels(t))
        prefetch_to_l2(tensor_at<float>(t, threadIdx.x, blockIdx.x * PACK));
}

/* For all groups at once, a thread for each group and channel calls
 * work(group, fetch(group), first total, second total); `fetch` loads while the parts are added.
 * The first PACK threads then call gather(the float2 from `work`) for each group in order. */
template <class Fetch, class Work, class Gather>
__device__ __forceinline__ void total_each_group(const float *partials, int groups, int parts,
                                                 Fetch fetch, Work work, Gather gather)
{
    __shared__ double staged[TOTAL_WARPS][2 * PACK];
    __shared__ float2 results[TOTAL_WARPS][PACK];
    int at_once = min(groups, TOTAL_WARPS), team_bits = __clz(at_once - 1) - __clz(TOTAL_WARPS - 1);
    int warp = threadIdx.x / 32, team = 1 << team_bits, lanes = gridDim.x * PACK;
    int slot = threadIdx.x / PACK, lane = threadIdx.x % PACK;
    for (int first_group = 0; first_group < groups; first_group += at_once) {
        int count = min(at_once, groups - first_group);
        decltype(fetch(0)) fetched;
        if (slot < count) fetched = fetch(first_group + slot);
        if (warp >> team_bits < count) {
            size_t group = first_group + (warp >> team_bits);
            int first_part = (warp & (team - 1)) * PARTS_PER_WARP + threadIdx.x % 32 / TOTAL_QUADS;
            total_in_warp(staged[warp], partials + group * parts * 2 * lanes + blockIdx.x * PACK,
                          lanes, first_part, team * PARTS_PER_WARP, parts);
        }
        __syncthreads();
        if (slot < count) {
            double first = 0, second = 0;
#pragma unroll
            for (int member = 0; member < TOTAL_WARPS; member++) {
                if (member >= team) continue;
                first += staged[slot * team + member][lane];
                second += staged[slot * team + member][PACK + lane];
            }
            results[slot][lane] = work(first_group + slot, fetched, first, second);
        }
        __syncthreads();
        for (int i = 0; i < count && slot == 0; i++) gather(results[i][lane]);
    }
}
