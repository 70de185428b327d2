/* Maths that a warp works through together. On the CPU a warp is one thread. */
#pragma once

#include "base/common.h"

/* Lane i % warp_lanes() takes item i, so it meets its own items again in a later loop. */
/* NOLINTNEXTLINE(bugprone-macro-parentheses): `i` is declared here */
#define WARP_FOR(i, count) for (int i = warp_lane(); (i) < (count); (i) += warp_lanes())

MATH_FN int warp_lanes(void)
{
#ifdef __CUDA_ARCH__
    return 32;
#else
    return 1;
#endif
}

MATH_FN int warp_lane(void)
{
#ifdef __CUDA_ARCH__
    return (int)threadIdx.x % 32;
#else
    return 0;
#endif
}

/* Makes what each lane has written visible to the others. */
MATH_FN void warp_sync(void)
{
#ifdef __CUDA_ARCH__
    __syncwarp();
#endif
}

MATH_FN bool warp_any(bool mine)
{
#ifdef __CUDA_ARCH__
    return __any_sync(~0U, mine);
#else
    return mine;
#endif
}

MATH_FN int warp_count(int mine)
{
#if __CUDA_ARCH__ >= 800
    mine = __reduce_add_sync(~0U, mine);
#elif defined(__CUDA_ARCH__)
    for (int apart = 16; apart > 0; apart /= 2) mine += __shfl_xor_sync(~0U, mine, apart);
#endif
    return mine;
}

MATH_FN float warp_sum(float mine)
{
#ifdef __CUDA_ARCH__
    for (int apart = 16; apart > 0; apart /= 2) mine += __shfl_xor_sync(~0U, mine, apart);
#endif
    return mine;
}

MATH_FN float warp_max(float mine)
{
#ifdef __CUDA_ARCH__
    for (int apart = 16; apart > 0; apart /= 2)
        mine = fmaxf(mine, __shfl_xor_sync(~0U, mine, apart));
#endif
    return mine;
}
