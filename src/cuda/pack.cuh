/* A pack of 8 channels in registers: loaded and stored 16 bytes at a time, worked on as floats. */
#pragma once

#include "cuda/queue.cuh"

/* 16-bit lanes stay in pairs, or the compiler would take each loaded register apart. Kernels that
 * are short of registers use half a pack. */
template <class T, int N = PACK>
struct alignas(N * sizeof(T)) pack {
    uint32_t pair[N / 2];
};

template <int N>
struct alignas(16) pack<float, N> {
    float lane[N];
};

/* Two 16-bit elements in one register, the first in the low half. */
template <class T>
__device__ __forceinline__ uint32_t pair_round(float first, float second)
{
    uint32_t bits;
    if constexpr (std::is_same_v<T, __half>)
        reinterpret_cast<__half2 &>(bits) = __floats2half2_rn(first, second);
    else
        reinterpret_cast<__nv_bfloat162 &>(bits) = __floats2bfloat162_rn(first, second);
    return bits;
}

template <class T>
__device__ __forceinline__ float2 pair_widen(uint32_t bits)
{
    if constexpr (std::is_same_v<T, __half>)
        return __half22float2(reinterpret_cast<__half2 &>(bits));
    else
        return make_float2(__uint_as_float(bits << 16), __uint_as_float(bits & 0xFFFF0000U));
}

/* The vector that one instruction moves of a pack. */
template <class T, int N>
using pack_piece = std::conditional_t<sizeof(pack<T, N>) == 8, uint2, uint4>;

template <int N = PACK, class T>
__device__ __forceinline__ pack<T, N> pack_fetch(const T *from)
{
    using piece = pack_piece<T, N>;
    pack<T, N> raw;
#pragma unroll
    for (int i = 0; i < (int)(sizeof raw / sizeof(piece)); i++)
        reinterpret_cast<piece *>(&raw)[i] = reinterpret_cast<const piece *>(from)[i];
    return raw;
}

template <class T, int N>
__device__ __forceinline__ pack<float, N> pack_widen(const pack<T, N> &raw)
{
    if constexpr (std::is_same_v<T, float>) {
        return raw;
    } else {
        pack<float, N> wide;
#pragma unroll
        for (int i = 0; i < N / 2; i++) {
            float2 pair = pair_widen<T>(raw.pair[i]);
            wide.lane[2 * i] = pair.x;
            wide.lane[2 * i + 1] = pair.y;
        }
        return wide;
    }
}

template <class T, int N>
__device__ __forceinline__ pack<T, N> pack_round(const pack<float, N> &values)
{
    if constexpr (std::is_same_v<T, float>) {
        return values;
    } else {
        pack<T, N> raw;
#pragma unroll
        for (int i = 0; i < N / 2; i++)
            raw.pair[i] = pair_round<T>(values.lane[2 * i], values.lane[2 * i + 1]);
        return raw;
    }
}

template <class T, int N = PACK>
__device__ __forceinline__ pack<T, N> pack_of(float value)
{
    pack<float, N> values;
#pragma unroll
    for (float &lane : values.lane) lane = value;
    return pack_round<T>(values);
}

template <int N = PACK, class T>
__device__ __forceinline__ pack<float, N> pack_load(const T *from)
{
    return pack_widen(pack_fetch<N>(from));
}

template <class T, int N>
__device__ __forceinline__ void pack_store(T *to, const pack<float, N> &values)
{
    using piece = pack_piece<T, N>;
    pack<T, N> raw = pack_round<T>(values);
#pragma unroll
    for (int i = 0; i < (int)(sizeof raw / sizeof(piece)); i++)
        reinterpret_cast<piece *>(to)[i] = reinterpret_cast<const piece *>(&raw)[i];
}

/* Zeroes the lanes past a tensor's last channel; `remaining` counts from this pack's first. */
template <int N>
__device__ __forceinline__ void pack_clear_spare(pack<float, N> &values, int remaining)
{
    if (remaining >= N) return;
#pragma unroll
    for (int i = 0; i < N; i++)
        if (i >= remaining) values.lane[i] = 0.0f;
}

template <class T>
__device__ __forceinline__ T *tensor_at(const tensor &t, size_t pixel, int channel)
{
    /* In this form, a loop over 32-bit pixels takes one instruction for each address. */
    auto *first = reinterpret_cast<char *>(static_cast<std::remove_const_t<T> *>(t.data) + channel);
    return reinterpret_cast<T *>(first + pixel * (uint32_t)(t.stride * (int)sizeof(T)));
}

/* `pixels` may be negative. Left to itself, the compiler takes four instructions over this. */
template <class T>
__device__ __forceinline__ T *pixels_after(T *first, int pixels, int stride)
{
    T *address;
    asm("mad.wide.s32 %0, %1, %2, %3;"
        : "=l"(address)
        : "r"(pixels), "r"(stride * (int)sizeof(T)), "l"(first));
    __builtin_assume(__isGlobal(address));
    return address;
}

/* A tensor from one channel on, so that finding a pixel is one instruction. */
template <class T>
struct channel_run {
    T *first;
    int stride;
    int lanes; /* that are left */

    __device__ channel_run(const tensor &t, int channel)
        : first(static_cast<T *>(t.data) + channel), stride(t.stride),
          lanes(tensor_lanes(t) - channel)
    {
        asm("" : "+l"(first));
    }
    __device__ T *at(int pixel) const
    {
        return pixels_after(first, pixel, stride);
    }
};

__device__ __forceinline__ void prefetch_to_l2(const void *line)
{
    asm volatile("prefetch.global.L2 [%0];" ::"l"(line));
}

/* Zeros if the operand is absent. */
template <class T>
__device__ __forceinline__ pack<T> pack_fetch_optional(const tensor &t, size_t pixel, int channel)
{
    return tensor_exists(t) ? pack_fetch(tensor_at<T>(t, pixel, channel)) : pack<T>{};
}

template <int N>
__device__ __forceinline__ void pack_add(pack<float, N> &total, const pack<float, N> &values)
{
#pragma unroll
    for (int i = 0; i < N; i++) total.lane[i] += values.lane[i];
}

template <int N>
__device__ __forceinline__ void pack_add_product(pack<float, N> &sum, const pack<float, N> &a,
                                                 const pack<float, N> &b)
{
#pragma unroll
    for (int i = 0; i < N; i++) sum.lane[i] += a.lane[i] * b.lane[i];
}

/* out = values + [addend], with zeros in the spare lanes. */
template <class T, int N>
__device__ __forceinline__ void pack_store_result(const op &o, size_t pixel, int channel,
                                                  pack<float, N> values)
{
    if (tensor_exists(o.addend))
        pack_add(values, pack_load<N>(tensor_at<T>(o.addend, pixel, channel)));
    pack_clear_spare(values, o.out.c - channel);
    pack_store(tensor_at<T>(o.out, pixel, channel), values);
}

/* Division of numbers below 2^31 by a constant, as a multiplication and a shift. */
struct divisor {
    uint32_t value, multiplier, shift;

    divisor() = default;
    explicit divisor(uint32_t d) : value(d), shift(0)
    {
        while ((1ULL << shift) < d) shift++;
        multiplier = (uint32_t)((((1ULL << shift) - d) << 32) / d + 1);
    }
    __device__ uint32_t quotient(uint32_t n) const
    {
        return (__umulhi(n, multiplier) + n) >> shift;
    }
    /* Leaves the quotient in `n` and returns the remainder. */
    __device__ uint32_t split(uint32_t &n) const
    {
        uint32_t whole = n;
        n = quotient(whole);
        return whole - n * value;
    }
};
