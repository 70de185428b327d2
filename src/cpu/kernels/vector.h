/* What the kernels are written in. */
#pragma once

#include "cpu/kernels.h"

#define KERNEL static KERNEL_TARGET
#define KERNEL_INLINE static inline __attribute__((always_inline)) KERNEL_TARGET

/* A `wide` is a whole register. A `vec` is as much of one as never crosses the end of a pack. */
enum { VEC = MIN(VECTOR_LANES, PACK) };
typedef float wide __attribute__((vector_size(VECTOR_LANES * 4), aligned(4), may_alias));
typedef float vec __attribute__((vector_size(VEC * 4), aligned(4), may_alias));
typedef int32_t int_vec __attribute__((vector_size(VEC * 4), aligned(4), may_alias));

#define WIDE_AT(address) (*(wide *)(address))
#define VEC_AT(address) (*(vec *)(address))

/* A VECTOR_LOOP has independent steps, which the compiler turns into vector code. This is how the
 * scalar functions of src/math are vectorised. Unrolling first would hide it from the vectoriser.
 * An UNROLLED loop has at most 8 steps, and their number is a constant once it is inlined. */
#ifdef __clang__
#define VECTOR_LOOP _Pragma("clang loop vectorize(assume_safety) unroll(disable)")
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define VECTOR_LOOP _Pragma("GCC ivdep") _Pragma("GCC unroll 1")
#define UNROLLED _Pragma("GCC unroll 8")
#endif

KERNEL_INLINE vec vec_select(int_vec mask, vec chosen, vec otherwise)
{
    return (vec)((mask & (int_vec)chosen) | (~mask & (int_vec)otherwise));
}

/* Selects the first `count` lanes. */
KERNEL_INLINE int_vec vec_first(int count)
{
    static const int32_t lanes[PACK] = {0, 1, 2, 3, 4, 5, 6, 7};
    return *(const int_vec *)lanes < count;
}

KERNEL_INLINE vec vec_keep(int_vec mask, vec values)
{
    return (vec)(mask & (int_vec)values);
}
