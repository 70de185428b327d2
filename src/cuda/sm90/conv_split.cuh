/* A deep layer on a small map has few tiles, and narrow tiles are bound by reading their weights. A
 * cluster of blocks then shares the depth of one wide tile. Each block sends every other one the
 * sums of that one's run of the pixels, and adds up what it gets, in the order of the blocks. From
 * there on it is as if it had had a narrow tile.
 *
 * The sums go from a thread to the same thread of the other block, four at a time: 8 pixels. */
#pragma once

#include "cuda/sm90/conv_job.cuh"

enum { OCTET_BYTES = OCTET * PIXEL_SUMS_BYTES };

/* Called by a warp, before join_start. */
__device__ __forceinline__ void prepare_exchange(const conv_job &job)
{
    if (job.tiling.splits == 1 || !lane_is_elected()) return;
    uint32_t arrived = ring_cursor{}.filled(job.parts_ring);
    barrier_init(arrived, 1);
    barrier_expect(arrived, sent_bytes(job));
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

/* Waits for the block's rings, and tells the other blocks that they may send. */
__device__ __forceinline__ void join_start(const conv_job &job)
{
    await_rings();
    if (job.tiling.splits > 1) asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
}

/* The block's own go the short way. There are no branches, as nothing would hide them. */
__device__ __forceinline__ void send_octet(uint32_t block, uint32_t to, const float *v,
                                           uint32_t barrier)
{
    asm volatile("{.reg .pred own; .reg .u32 to, barrier;\n"
                 "setp.eq.u32 own, %0, %1;\n"
                 "mapa.shared::cluster.u32 to, %2, %0;\n"
                 "mapa.shared::cluster.u32 barrier, %3, %0;\n"
                 "@own st.shared.v4.f32 [%2], {%4, %5, %6, %7};\n"
                 "@!own st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 "
                 "[to], {%4, %5, %6, %7}, [barrier];}" ::"r"(block),
                 "r"(blockIdx.z), "r"(to), "r"(barrier), "f"(v[0]), "f"(v[1]), "f"(v[2]), "f"(v[3])
                 : "memory");
}

/* Leaves the totals of the block's own pixels at the start of `sums`. */
__device__ __forceinline__ void exchange_sums(const conv_job &job, tile_sums &sums)
{
    uint32_t arrived = ring_cursor{}.filled(job.parts_ring);
    uint32_t first = ring_cursor{}.data(job.parts_ring) + threadIdx.x % WARPGROUP * sizeof(float4);
    uint32_t part_bytes = job.own_pixels * PIXEL_SUMS_BYTES,
             own_part = first + blockIdx.z * part_bytes;
    asm volatile("barrier.cluster.wait;" ::: "memory");

#pragma unroll
    for (int i = 0; i < WGMMA_MAX_COLUMNS / OCTET; i++) {
        if (i * OCTET % PIXEL_STEP == 0 && i * OCTET == job.tiling.pixels) break;
        uint32_t owner = i, place = job.own_octets.split(owner);
        send_octet(owner, own_part + place * OCTET_BYTES, sums + 4 * i, arrived);
    }

#pragma unroll
    for (int i = 0; i < MAX_SPLIT_PIXELS / 2; i++) sums[i] = 0.0f;
    barrier_wait(arrived, 0);
#pragma unroll 1
    for (int part = 0; part < job.tiling.splits; part++, first += part_bytes) {
#pragma unroll
        for (int i = 0; i < MAX_SPLIT_PIXELS / OCTET; i++) {
            if (i * OCTET >= job.own_pixels) continue;
            float4 v = *static_cast<float4 *>(__cvta_shared_to_generic(first + i * OCTET_BYTES));
            sums[4 * i] += v.x;
            sums[4 * i + 1] += v.y;
            sums[4 * i + 2] += v.z;
            sums[4 * i + 3] += v.w;
        }
    }
}
