/* Maths that a team works through together: a whole warp on the GPU, and one thread on the CPU. */
#pragma once

#include "base/common.h"

/* Member i % team_size() takes item i, so it meets its own items again in a later loop. */
/* NOLINTNEXTLINE(bugprone-macro-parentheses): `i` is declared here */
#define TEAM_FOR(i, count) for (int i = team_member(); (i) < (count); (i) += team_size())

MATH_FN int team_size(void)
{
#ifdef __CUDA_ARCH__
    return 32;
#else
    return 1;
#endif
}

MATH_FN int team_member(void)
{
#ifdef __CUDA_ARCH__
    return (int)threadIdx.x % 32;
#else
    return 0;
#endif
}

/* Makes what each member has written visible to the others. */
MATH_FN void team_sync(void)
{
#ifdef __CUDA_ARCH__
    __syncwarp();
#endif
}

MATH_FN bool team_any(bool mine)
{
#ifdef __CUDA_ARCH__
    return __any_sync(~0U, mine);
#else
    return mine;
#endif
}

MATH_FN int team_count(int mine)
{
#if __CUDA_ARCH__ >= 800
    mine = __reduce_add_sync(~0U, mine);
#elif defined(__CUDA_ARCH__)
    for (int apart = 16; apart > 0; apart /= 2) mine += __shfl_xor_sync(~0U, mine, apart);
#endif
    return mine;
}

MATH_FN float team_sum(float mine)
{
#ifdef __CUDA_ARCH__
    for (int apart = 16; apart > 0; apart /= 2) mine += __shfl_xor_sync(~0U, mine, apart);
#endif
    return mine;
}

MATH_FN float team_max(float mine)
{
#ifdef __CUDA_ARCH__
    for (int apart = 16; apart > 0; apart /= 2)
        mine = fmaxf(mine, __shfl_xor_sync(~0U, mine, apart));
#endif
    return mine;
}
