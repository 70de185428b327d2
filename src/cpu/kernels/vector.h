/* What the kernels are written in. */
#pragma once

#include "cpu/kernels.h"

#define KERNEL static KERNEL_TARGET
#define KERNEL_INLINE static inline __attribute__((always_inline)) KERNEL_TARGET

/* A `wide` is a whole register. A `vec` is as much of one as never crosses the end of a pack. */
enum { VEC = MIN(VECTOR_LANES, PACK) };
typedef float wide __attribute__((vector_size(VECTOR_LANES * 4), aligned(4), may_alias));
typedef int32_t int_wide __attribute__((vector_size(VECTOR_LANES * 4), aligned(4), may_alias));
typedef float vec __attribute__((vector_size(VEC * 4), aligned(4), may_alias));
typedef int32_t int_vec __attribute__((vector_size(VEC * 4), aligned(4), may_alias));

#define WIDE_AT(address) (*(wide *)(address))
#define VEC_AT(address) (*(vec *)(address))

/* A VECTOR_LOOP has independent steps, which the compiler turns into vector code. This is how the
 * scalar functions of src/math are vectorised. Unrolling first would hide it from the vectoriser.
 * An UNROLLED loop has at most 16 steps, and their number is a constant once it is inlined. */
#ifdef __clang__
#define VECTOR_LOOP _Pragma("clang loop vectorize(assume_safety) unroll(disable)")
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define VECTOR_LOOP _Pragma("GCC ivdep") _Pragma("GCC unroll 1")
#define UNROLLED _Pragma("GCC unroll 16")
#endif

/* NOLINTNEXTLINE(bugprone-macro-parentheses): `i` is a name */
#define EACH(i, count) UNROLLED for (int i = 0; i < (count); i++)

KERNEL_INLINE vec vec_select(int_vec mask, vec chosen, vec otherwise)
{
    return (vec)((mask & (int_vec)chosen) | (~mask & (int_vec)otherwise));
}

static const int32_t lane_numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

/* Selects the first `count` lanes. */
KERNEL_INLINE int_vec vec_first(int count)
{
    return *(const int_vec *)lane_numbers < count;
}

KERNEL_INLINE vec vec_keep(int_vec mask, vec values)
{
    return (vec)(mask & (int_vec)values);
}

KERNEL_INLINE wide wide_keep_first(wide values, int count)
{
    return (wide)((*(const int_wide *)lane_numbers < count) & (int_wide)values);
}

/* These two leave out any pack that has none of the first `lanes`. */
KERNEL_INLINE wide wide_load_packs(const float *address, int lanes)
{
#if VECTOR_LANES > 8
    return VECTOR_LOAD_PACKS(address, lanes);
#else
    (void)lanes;
    return WIDE_AT(address);
#endif
}

KERNEL_INLINE void wide_store_packs(float *address, int lanes, wide values)
{
#if VECTOR_LANES > 8
    VECTOR_STORE_PACKS(address, lanes, values);
#else
    (void)lanes;
    WIDE_AT(address) = values;
#endif
}

/* `b` if either is NaN. */
KERNEL_INLINE wide wide_max(wide a, wide b)
{
#ifdef VECTOR_MAX
    return VECTOR_MAX(a, b);
#else
    int_wide greater = a > b;
    return (wide)((greater & (int_wide)a) | (~greater & (int_wide)b));
#endif
}

KERNEL_INLINE wide wide_max_or_nan(wide a, wide b)
{
    return (wide)((int_wide)wide_max(a, b) | (a != a)); /* NOLINT(misc-redundant-expression) */
}

/* For a value with several uses, which the compiler would otherwise load again for each. */
KERNEL_INLINE wide wide_load_once(const float *address)
{
    return *(const volatile wide *)address;
}

/* Brings memory into the second-level cache, a little at each step of a loop. */
typedef struct {
    uintptr_t next, stride;
} fetcher;

KERNEL_INLINE fetcher fetcher_start(const void *memory, size_t bytes, int steps)
{
    return (fetcher){(uintptr_t)memory, MIN(DIVIDE_UP(bytes, (size_t)MAX(steps, 1)), 64)};
}

KERNEL_INLINE void fetch_next(fetcher *f)
{
    __builtin_prefetch((const void *)f->next, 0, 2); /* NOLINT(performance-no-int-to-ptr) */
    f->next += f->stride;
}
