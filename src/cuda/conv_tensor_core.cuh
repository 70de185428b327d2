/* The instructions of sm_80 that feed and run the tensor cores. Kernels that use them are compiled
 * to nothing for older cards, behind HAS_MMA, and never launched there. */
#pragma once

#include "cuda/pack.cuh"

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800
constexpr bool HAS_MMA = true;
#else
constexpr bool HAS_MMA = false;
#endif

constexpr int WARP = 32;

/* sums[16 x 8] += a[16 x 16] * b[16 x 8], across a warp. With g = lane / 4 and t = lane % 4, a lane
 * holds pairs of neighbours: of `a`, at (g, 2t), (g + 8, 2t), (g, 2t + 8) and (g + 8, 2t + 8); of
 * `b`, down from (2t, g) and (2t + 8, g); and of `sums`, at (g, 2t) and (g + 8, 2t). */
template <class T>
__device__ __forceinline__ void mma_16x8x16(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0,
                                            uint32_t b1)
{
#define MMA_OF(type)                                                                               \
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 "                    \
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                 \
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                      \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
    if constexpr (std::is_same_v<T, __half>)
        MMA_OF("f16");
    else
        MMA_OF("bf16");
#undef MMA_OF
}

/* The same for the 8 columns from 8 j on, where each row of `b` is one load_matrices of 16. */
template <class T, int N>
__device__ __forceinline__ void mma_column(float (&sums)[2 * N][4], const uint32_t (&a)[4],
                                           const uint32_t (&b)[N][4], int j)
{
    mma_16x8x16<T>(sums[j], a, b[j / 2][j % 2 * 2], b[j / 2][j % 2 * 2 + 1]);
}

__device__ __forceinline__ uint32_t shared_address(const void *pointer)
{
    return (uint32_t)__cvta_generic_to_shared(pointer);
}

/* The offset of a pack among lines of PACKS. They are permuted within a line, so that the same pack
 * of eight successive lines falls on eight different sets of banks. */
template <int PACKS>
__device__ __forceinline__ uint32_t swizzled(uint32_t line, uint32_t pack)
{
    static_assert(PACKS == 4 || PACKS % 8 == 0);
    return (line * PACKS + (pack ^ (PACKS == 4 ? line / 2 % 4 : line % 8))) * 16;
}

/* Four 8 x 8 matrices from shared memory. Lane l gives the address of row l % 8 of matrix l / 8. */
template <bool TRANSPOSE>
__device__ __forceinline__ void load_matrices(uint32_t (&to)[4], uint32_t address)
{
#define LOAD_MATRICES(option)                                                                      \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" option ".shared.b16 {%0, %1, %2, %3}, [%4];"      \
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])                              \
                 : "r"(address))
    if constexpr (TRANSPOSE)
        LOAD_MATRICES(".trans");
    else
        LOAD_MATRICES("");
#undef LOAD_MATRICES
}

/* Starts moving 8 or 16 bytes to shared memory, or zeros if they do not exist. */
template <int BYTES>
__device__ __forceinline__ void copy_async(uint32_t to, const void *from, bool exists)
{
#define COPY_ASYNC(cache)                                                                          \
    asm volatile("{ .reg .pred absent; setp.eq.u32 absent, %2, 0;"                                 \
                 "cp.async." cache ".shared.global.L2::128B [%0], [%1], %3, absent; }" ::"r"(to),  \
                 "l"(from), "r"((uint32_t)exists), "n"(BYTES))
    if constexpr (BYTES == 16)
        COPY_ASYNC("cg");
    else
        COPY_ASYNC("ca");
#undef COPY_ASYNC
}

static __device__ __forceinline__ void copies_commit()
{
    asm volatile("cp.async.commit_group;");
}

/* Waits for all but the latest PENDING commits. */
template <int PENDING>
__device__ __forceinline__ void copies_await()
{
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}
