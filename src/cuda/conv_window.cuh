/* Phases as kernels take them, and the index arithmetic of a sliding window. */
#pragma once

#include "cuda/conv_phase.cuh"
#include "cuda/pack.cuh"

#include <climits>

/* A coordinate that no offset brings into an image. Two of them can be added. */
constexpr int FAR_OUTSIDE = INT_MIN / 4;

struct point {
    int n, y, x;
};

/* Numbers the points of images in row order. */
struct point_grid {
    divisor h, w;

    point_grid() = default;
    point_grid(int height, int width) : h(height), w(width)
    {
    }
    __host__ __device__ int count(int images) const
    {
        return images * (int)(h.value * w.value);
    }
    __device__ point at(uint32_t index) const
    {
        uint32_t row = w.quotient(index), n = h.quotient(row);
        return {(int)n, (int)(row - n * h.value), (int)(index - row * w.value)};
    }
};

/* Takes the lowest digit off a number in mixed radix. */
__device__ __forceinline__ int peel(uint32_t &number, const divisor &radix)
{
    uint32_t rest = radix.quotient(number), digit = number - rest * radix.value;
    number = rest;
    return (int)digit;
}

__device__ __forceinline__ bool is_below(int index, int count)
{
    return (unsigned)index < (unsigned)count;
}

__device__ __forceinline__ int pixel_index(const tensor &t, point p)
{
    return (p.n * t.h + p.y) * t.w + p.x;
}

/* Unlike a branch, a predicate leaves a thread's loads free to overlap. */
template <class T>
__device__ __forceinline__ pack<T> pack_fetch_or_zero(const T *from, bool exists)
{
    pack<T> raw = {};
#pragma unroll
    for (int i = 0; i < (int)sizeof raw / 16; i++) {
        uint4 &v = reinterpret_cast<uint4 *>(&raw)[i];
        asm volatile("{ .reg .pred exists; setp.ne.u32 exists, %5, 0;"
                     "@exists ld.global.v4.b32 {%0, %1, %2, %3}, [%4]; }"
                     : "+r"(v.x), "+r"(v.y), "+r"(v.z), "+r"(v.w)
                     : "l"(reinterpret_cast<const uint4 *>(from) + i), "r"((uint32_t)exists));
    }
    return raw;
}

struct kernel_phase : conv_phase {
    point_grid strips; /* runs of results along x, each the work of one thread or warp */
    divisor taps_across;
    int taps;

    kernel_phase() = default;
    kernel_phase(const conv_phase &phase, int strip)
        : conv_phase(phase), strips(y.count, DIVIDE_UP(x.count, strip)),
          taps_across(MAX(x.taps, 1)), taps(y.taps * x.taps)
    {
    }
    /* What the first tap of a result reads. */
    __device__ point source_of(point p) const
    {
        return {p.n, y.in_first + p.y * y.in_step, x.in_first + p.x * x.in_step};
    }
    __device__ point destination_of(point p) const
    {
        return {p.n, y.out_first + p.y * y.out_step, x.out_first + p.x * x.out_step};
    }
    /* How far from the first tap another reads, as x and y. Taps past the last read nothing. */
    __device__ int2 reach_of(uint32_t tap) const
    {
        bool exists = tap < (uint32_t)taps;
        int across = peel(tap, taps_across);
        return {exists ? across * x.in_dilation : FAR_OUTSIDE, (int)tap * y.in_dilation};
    }
    /* The row of `weights` that holds a tap's first input channel. */
    __device__ int weight_row(const tensor &weights, int down, int across) const
    {
        return pixel_index(weights,
                           {y.tap_first + down * y.tap_step, x.tap_first + across * x.tap_step, 0});
    }
};

/* Phases that share a launch. Their blocks alternate, so the source is read from memory once. */
struct phase_set {
    static constexpr int CAPACITY = 4;
    kernel_phase items[CAPACITY];
    divisor count;
};

template <class Launch>
void for_each_phase_set(const op &o, int strip, Launch launch)
{
    phase_set set = {};
    for (int index = 0, held = 0, total = conv_phase_count(o); index < total; index++) {
        conv_phase phase = conv_phase_at(o, index);
        if (phase.y.count > 0 && phase.x.count > 0) set.items[held++] = kernel_phase(phase, strip);
        if (held == phase_set::CAPACITY || (held > 0 && index == total - 1)) {
            set.count = divisor(held);
            launch(set);
            held = 0;
        }
    }
}
