/* The kinds of pooling, in a form that lets a window be built from parts and its gradient be handed
 * back through them. A cell, a row of a window and a whole window all have a `state`:
 *
 *   cell(x, position)   the state of one cell; positions rise in row order
 *   reach, then add     fold the parts into their parent, in two passes, starting from empty()
 *   value               a window's result
 *   seed                the `message` that carries a window's gradient down
 *   pull                adds a parent's message to that of one of its parts
 *   gradient            what a cell's message amounts to
 *
 * A cell outside the image may take part with the value ABSENT, which saves a branch. */
#pragma once

#include "cuda/pack.cuh"
#include "graph/windows.h"
#include "math/softpool.h"

#include <float.h>

/* A 16-bit value, widened to a float, leaves this many low bits free. */
enum { SPARE_BITS = 13 };

/* clang-format off */

/* The state is a key: the value's bits in an order that integers compare by, with NaN on top, and
 * below them the position, counting down. One integer maximum then finds the first largest cell. */
template <class Key>
struct max_pooling {
    using state = Key;
    using message = float;
    static constexpr bool WIDE = sizeof(Key) == 8, NEEDS_CELLS = true;
    static constexpr float ABSENT = -INFINITY;
    static constexpr uint32_t LAST_POSITION = WIDE ? ~0U : (1U << SPARE_BITS) - 1, SIGN = 1U << 31;

    static __device__ state empty() { return 0; }
    static __device__ state cell(float x, uint32_t position)
    {
        int bits = __float_as_int(x + 0.0f); /* which leaves one zero and one NaN */
        Key ordered = (uint32_t)bits ^ ((uint32_t)(bits >> 31) | SIGN);
        return (ordered << (WIDE ? 32 : 0) | LAST_POSITION) - position;
    }
    static __device__ void reach(state &parent, state part) { parent = max(parent, part); }
    static __device__ void add(state &, state) {}
    static __device__ float value(state window)
    {
        auto ordered = (uint32_t)(window >> (WIDE ? 32 : 0));
        uint32_t bits = ordered & SIGN ? ordered ^ SIGN : ~ordered;
        return __uint_as_float(WIDE ? bits : bits & ~LAST_POSITION);
    }
    static __device__ message seed(state, float gradient, bool) { return gradient; }
    static __device__ void pull(message &to, state part, state parent, message from)
    {
        if (part == parent) to += from;
    }
    static __device__ float gradient(message m) { return m; }
};

/* A message is moved from the maximum of a parent to that of its part. */
struct soft_pooling {
    using state = softpool_window;
    using message = softpool_pull;
    static constexpr bool NEEDS_CELLS = true;
    static constexpr float ABSENT = -INFINITY;
    static constexpr uint32_t LAST_POSITION = ~0U;

    /* The compiler may drop an addition of -0, but not one of 0. */
    static __device__ state empty() { return {-FLT_MAX, -0.0f, -0.0f}; }
    static __device__ state cell(float x, uint32_t) { return {x, 1.0f, -0.0f}; }
    static __device__ void reach(state &parent, state part) { parent.max = fmaxf(parent.max, part.max); }
    static __device__ void add(state &parent, state part) { softpool_merge(&parent, part); }
    static __device__ float value(state window) { return softpool_value(window); }
    static __device__ message seed(state window, float gradient, bool exact)
    {
        return softpool_pull_of(window, gradient, exact);
    }
    static __device__ void pull(message &to, state part, state parent, message from)
    {
        float d = softpool_distance(part.max, parent.max);
        to.base += softpool_pull_at(from, d);
        to.slope += fast_exp(d) * from.slope;
    }
    static __device__ float gradient(message m) { return m.base; }
};

/* Averages too: see pool_factor. */
struct sum_pooling {
    using state = float;
    using message = float;
    static constexpr bool NEEDS_CELLS = false; /* for the gradient */
    static constexpr float ABSENT = 0.0f;
    static constexpr uint32_t LAST_POSITION = ~0U;

    static __device__ state empty() { return 0.0f; }
    static __device__ state cell(float x, uint32_t) { return x; }
    static __device__ void reach(state &, state) {}
    static __device__ void add(state &parent, state part) { parent += part; }
    static __device__ float value(state window) { return window; }
    static __device__ message seed(state, float gradient, bool) { return gradient; }
    static __device__ void pull(message &to, state, state, message from) { to += from; }
    static __device__ float gradient(message m) { return m; }
};

/* clang-format on */

using wide_max_pooling = max_pooling<unsigned long long>;

/* Calls body(T{}, Kind{}). */
template <class Body>
void with_pooling(const op &o, Body body)
{
    with_element_type(o.out.type, [&](auto element) {
        if (o.pool.kind == POOL_SOFT)
            body(element, soft_pooling{});
        else if (o.pool.kind != POOL_MAX)
            body(element, sum_pooling{});
        else
            body(
                element,
                std::conditional_t<sizeof element == 2, max_pooling<uint32_t>, wide_max_pooling>{});
    });
}

/* One value for each of a thread's channels. */
template <class Value, int N>
struct alignas(16) lanes {
    Value lane[N];
};

/* Makes lanes from function(i). */
template <int N, class Function>
__device__ __forceinline__ auto lanes_from(Function function)
{
    lanes<decltype(function(0)), N> result;
#pragma unroll
    for (int i = 0; i < N; i++) result.lane[i] = function(i);
    return result;
}

/* each_part(visit) must call visit(states) for every part. */
template <class Kind, int N, class EachPart>
__device__ __forceinline__ lanes<typename Kind::state, N> pool_fold(EachPart each_part)
{
    auto parent = lanes_from<N>([](int) { return Kind::empty(); });
    each_part([&](const decltype(parent) &part) {
#pragma unroll
        for (int i = 0; i < N; i++) Kind::reach(parent.lane[i], part.lane[i]);
    });
    each_part([&](const decltype(parent) &part) {
#pragma unroll
        for (int i = 0; i < N; i++) Kind::add(parent.lane[i], part.lane[i]);
    });
    return parent;
}

/* What the value and the gradient of window (y, x) are multiplied by. */
__device__ __forceinline__ float pool_factor(const op &o, int y, int x)
{
    if (o.pool.kind != POOL_AVERAGE) return o.pool.scale;
    const tensor &cells = o.kind == OP_POOL ? o.in : o.out;
    return o.pool.scale / ((float)interval_count(cells_of_window(o.pool.window.y, y, cells.h)) *
                           (float)interval_count(cells_of_window(o.pool.window.x, x, cells.w)));
}
