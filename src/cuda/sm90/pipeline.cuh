/* The copy engine (TMA), the barriers that it signals, and rings of buffers built from the two.
 * Shared memory is addressed by 32-bit numbers throughout. */
#pragma once

#include "cuda/pack.cuh"

#include <cuda.h>

enum { WARP = 32, WARPGROUP = 128, WARPGROUP_WARPS = WARPGROUP / WARP };

/* The same in every lane, and known by the compiler to be so. */
__device__ __forceinline__ int warp_index()
{
    return __shfl_sync(~0U, (int)threadIdx.x / WARP, 0);
}

__device__ __forceinline__ int lane_index()
{
    return (int)threadIdx.x % WARP;
}

/* True in one lane of a converged warp. */
__device__ __forceinline__ bool lane_is_elected()
{
    uint32_t elected;
    asm volatile("{.reg .pred p; elect.sync _|p, ~0; selp.u32 %0, 1, 0, p;}" : "=r"(elected));
    return elected;
}

/* Aligned to the period of the widest swizzle. */
__device__ __forceinline__ uint32_t shared_start()
{
    extern __shared__ __align__(1024) char swizzled_memory[];
    return (uint32_t)__cvta_generic_to_shared(swizzled_memory);
}

template <int COUNT>
__device__ __forceinline__ void registers_shrink_to()
{
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(COUNT));
}

template <int COUNT>
__device__ __forceinline__ void registers_grow_to()
{
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(COUNT));
}

__device__ __forceinline__ void barrier_init(uint32_t barrier, int arrivals)
{
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

/* Makes the stores to shared memory that this thread has made, or waited for, visible to the copy
 * engine. */
__device__ __forceinline__ void fence_for_copy_engine()
{
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

__device__ __forceinline__ void barrier_arrive(uint32_t barrier)
{
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(barrier) : "memory");
}

__device__ __forceinline__ void barrier_arrive_as_warp(uint32_t barrier)
{
    if (lane_is_elected()) barrier_arrive(barrier);
}

/* Arrives, and keeps the barrier shut until copies have brought `bytes`. */
__device__ __forceinline__ void barrier_expect(uint32_t barrier, uint32_t bytes)
{
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
                 : "memory");
}

__device__ __forceinline__ void barrier_wait(uint32_t barrier, uint32_t parity)
{
    asm volatile("{.reg .pred open;\n"
                 "again: mbarrier.try_wait.parity.shared.b64 open, [%0], %1;\n"
                 "@!open bra again;}" ::"r"(barrier),
                 "r"(parity)
                 : "memory");
}

/* Whether barrier_wait would pass at once. */
__device__ __forceinline__ bool barrier_is_open(uint32_t barrier, uint32_t parity)
{
    uint32_t open;
    asm volatile("{.reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], %2;\n"
                 "selp.u32 %0, 1, 0, p;}"
                 : "=r"(open)
                 : "r"(barrier), "r"(parity)
                 : "memory");
    return open;
}

/* Buffers that are filled and emptied in turn, each with a barrier for either event. The offsets
 * count from shared_start(). */
struct ring {
    uint32_t barrier_offset, data_offset, slot_bytes;
    int slots;
};

enum { SLOT_BARRIER_BYTES = 16, BARRIER_AREA_BYTES = 1024, SWIZZLE_PERIOD = 1024 };

/* The first ring of a block; each of the others is placed after one. */
inline ring ring_first(int slots, uint32_t slot_bytes)
{
    return {0, BARRIER_AREA_BYTES, slot_bytes, slots};
}

inline uint32_t ring_end(const ring &r)
{
    return r.data_offset + r.slots * r.slot_bytes;
}

inline ring ring_after(const ring &r, int slots, uint32_t slot_bytes)
{
    return {r.barrier_offset + r.slots * SLOT_BARRIER_BYTES, ring_end(r), slot_bytes, slots};
}

struct ring_cursor {
    int slot = 0;
    uint32_t lap = 0; /* modulo 2 */

    __device__ uint32_t filled(const ring &r) const
    {
        return shared_start() + r.barrier_offset + slot * SLOT_BARRIER_BYTES;
    }
    __device__ uint32_t emptied(const ring &r) const
    {
        return filled(r) + SLOT_BARRIER_BYTES / 2;
    }
    __device__ uint32_t data(const ring &r) const
    {
        return shared_start() + r.data_offset + slot * r.slot_bytes;
    }
    __device__ void await_filled(const ring &r) const
    {
        barrier_wait(filled(r), lap);
    }
    /* Passes at once on the first lap. */
    __device__ void await_emptied(const ring &r) const
    {
        barrier_wait(emptied(r), lap ^ 1);
    }
    /* By 0 or 1. */
    __device__ void advance(const ring &r, int count = 1)
    {
        bool wraps = (slot += count) == r.slots;
        slot = wraps ? 0 : slot;
        lap ^= wraps;
    }
    __device__ void skip(const ring &r, int count)
    {
        for (slot += count; slot >= r.slots; slot -= r.slots) lap ^= 1;
    }
};

/* `writers` threads fill a slot, and `readers` warps empty it. A warp sets up one barrier after
 * another, and slowly, so `warps` of them share the work; this one is number `own`. They then call
 * fence_for_copy_engine. */
__device__ __forceinline__ void ring_init(const ring &r, int writers, int readers, int own = 0,
                                          int warps = 1)
{
    if (!lane_is_elected()) return;
#pragma unroll 1
    for (ring_cursor at = {own}; at.slot < r.slots; at.slot += warps) {
        barrier_init(at.filled(r), writers);
        barrier_init(at.emptied(r), readers);
    }
}

/* Every warp calls this once, whole or as its one remaining lane, before it uses a ring. */
__device__ __forceinline__ void await_rings()
{
    asm volatile("barrier.sync 0;" ::: "memory");
}

/* Coordinates in a tensor map, the fastest first. */
struct place {
    int c, x, y, n;
};

/* Splits an index into [n][rows][columns]. */
__device__ __forceinline__ place place_of_index(uint32_t index, divisor columns, divisor rows)
{
    uint32_t row = columns.quotient(index), image = rows.quotient(row);
    return {0, (int)(index - row * columns.value), (int)(row - image * rows.value), (int)image};
}

__device__ __forceinline__ void map_prefetch(const CUtensorMap &map)
{
    asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

__device__ __forceinline__ void box_load(uint32_t to, const CUtensorMap &map, place at,
                                         uint32_t barrier)
{
    asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes "
                 "[%0], [%1, {%2, %3, %4, %5}], [%6];" ::"r"(to),
                 "l"(&map), "r"(at.c), "r"(at.x), "r"(at.y), "r"(at.n), "r"(barrier)
                 : "memory");
}

__device__ __forceinline__ void box_store(const CUtensorMap &map, place at, uint32_t from)
{
    asm volatile("cp.async.bulk.tensor.4d.global.shared::cta.bulk_group "
                 "[%0, {%1, %2, %3, %4}], [%5];" ::"l"(&map),
                 "r"(at.c), "r"(at.x), "r"(at.y), "r"(at.n), "r"(from)
                 : "memory");
}

/* Loads the pixels that lie (dx, dy) from those of the run that starts at `at`. */
__device__ __forceinline__ void run_load(uint32_t to, const CUtensorMap &map, place at, uint16_t dx,
                                         uint16_t dy, uint32_t barrier)
{
    asm volatile(
        "cp.async.bulk.tensor.4d.shared::cluster.global.im2col."
        "mbarrier::complete_tx::bytes [%0], [%1, {%2, %3, %4, %5}], [%6], {%7, %8};" ::"r"(to),
        "l"(&map), "r"(at.c), "r"(at.x), "r"(at.y), "r"(at.n), "r"(barrier), "h"(dx), "h"(dy)
        : "memory");
}

__device__ __forceinline__ void run_store(const CUtensorMap &map, place at, uint32_t from)
{
    asm volatile("cp.async.bulk.tensor.4d.global.shared::cta.im2col_no_offs.bulk_group "
                 "[%0, {%1, %2, %3, %4}], [%5];" ::"l"(&map),
                 "r"(at.c), "r"(at.x), "r"(at.y), "r"(at.n), "r"(from)
                 : "memory");
}

__device__ __forceinline__ void stores_commit()
{
    asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}

/* Waits until all but the last PENDING commits have been read out of shared memory. */
template <int PENDING>
__device__ __forceinline__ void stores_await_read()
{
    asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(PENDING) : "memory");
}
