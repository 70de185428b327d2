/* A pack of 8 channels in registers: loaded and stored 16 bytes at a time, worked on as floats. */
#pragma once

#include "cuda/queue.cuh"

/* 16-bit lanes stay in pairs, or the compiler would take each loaded register apart. */
template <class T>
struct alignas(16) pack {
    uint32_t pair[PACK / 2];
};

template <>
struct alignas(16) pack<float> {
    float lane[PACK];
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

template <class T>
__device__ __forceinline__ pack<T> pack_fetch(const T *from)
{
    pack<T> raw;
#pragma unroll
    for (int i = 0; i < (int)sizeof raw / 16; i++)
        reinterpret_cast<uint4 *>(&raw)[i] = reinterpret_cast<const uint4 *>(from)[i];
    return raw;
}

template <class T>
__device__ __forceinline__ pack<float> pack_widen(const pack<T> &raw)
{
    if constexpr (std::is_same_v<T, float>) {
        return raw;
    } else {
        pack<float> wide;
#pragma unroll
        for (int i = 0; i < PACK / 2; i++) {
            float2 pair = pair_widen<T>(raw.pair[i]);
            wide.lane[2 * i] = pair.x;
            wide.lane[2 * i + 1] = pair.y;
        }
        return wide;
    }
}

template <class T>
__device__ __forceinline__ pack<float> pack_load(const T *from)
{
    return pack_widen(pack_fetch(from));
}

template <class T>
__device__ __forceinline__ void pack_store(T *to, const pack<float> &values)
{
    const float *v = values.lane;
    if constexpr (std::is_same_v<T, float>) {
        reinterpret_cast<float4 *>(to)[0] = make_float4(v[0], v[1], v[2], v[3]);
        reinterpret_cast<float4 *>(to)[1] = make_float4(v[4], v[5], v[6], v[7]);
    } else {
        *reinterpret_cast<uint4 *>(to) =
            make_uint4(pair_round<T>(v[0], v[1]), pair_round<T>(v[2], v[3]),
                       pair_round<T>(v[4], v[5]), pair_round<T>(v[6], v[7]));
    }
}

/* Zeroes the lanes past a tensor's last channel; `remaining` counts from this pack's first. */
__device__ __forceinline__ void pack_clear_spare(pack<float> &values, int remaining)
{
    if (remaining >= PACK) return;
#pragma unroll
    for (int i = 0; i < PACK; i++)
        if (i >= remaining) values.lane[i] = 0.0f;
}

template <class T>
__device__ __forceinline__ T *tensor_at(const tensor &t, size_t pixel, int channel)
{
    /* In this form, a loop over 32-bit pixels takes one instruction for each address. */
    auto *first = reinterpret_cast<char *>(static_cast<std::remove_const_t<T> *>(t.data) + channel);
    return reinterpret_cast<T *>(first + pixel * (uint32_t)(t.stride * (int)sizeof(T)));
}

/* Zeros if the operand is absent. */
template <class T>
__device__ __forceinline__ pack<T> pack_fetch_optional(const tensor &t, size_t pixel, int channel)
{
    return tensor_exists(t) ? pack_fetch(tensor_at<T>(t, pixel, channel)) : pack<T>{};
}

__device__ __forceinline__ void pack_add(pack<float> &total, const pack<float> &values)
{
#pragma unroll
    for (int i = 0; i < PACK; i++) total.lane[i] += values.lane[i];
}

/* out = values + [addend], with zeros in the spare lanes. */
template <class T>
__device__ __forceinline__ void pack_store_result(const op &o, size_t pixel, int channel,
                                                  pack<float> values)
{
    if (tensor_exists(o.addend))
        pack_add(values, pack_load(tensor_at<T>(o.addend, pixel, channel)));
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
