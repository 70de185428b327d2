/* Loads and stores for code that runs on both back ends. The type is looked at when the code runs:
 * the host has fp32 alone, and the GPU has the 16-bit types too. */
#pragma once

#include "graph/tensor.h"

#include <string.h>

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif

typedef struct {
    float lane[PACK];
} float_pack;

MATH_FN size_t image_area(const tensor *t)
{
    return (size_t)t->h * (size_t)t->w;
}

typedef struct {
    uint32_t image, cell;
} pixel_place;

MATH_FN pixel_place pixel_locate(const tensor *t, size_t pixel)
{
    uint32_t area = (uint32_t)image_area(t);
    pixel_place place = {(uint32_t)pixel / area, (uint32_t)pixel % area};
    return place;
}

MATH_FN size_t element_index(const tensor *t, size_t pixel, int channel)
{
    return pixel * (size_t)t->stride + (size_t)channel;
}

MATH_FN float element_load(const tensor *t, size_t pixel, int channel)
{
    size_t at = element_index(t, pixel, channel);
#ifdef __CUDA_ARCH__
    if (t->type == DTYPE_F16) return __half2float(((const __half *)t->data)[at]);
    if (t->type == DTYPE_BF16) return __bfloat162float(((const __nv_bfloat16 *)t->data)[at]);
#endif
    return ((const float *)t->data)[at];
}

MATH_FN void element_store(const tensor *t, size_t pixel, int channel, float value)
{
    size_t at = element_index(t, pixel, channel);
#ifdef __CUDA_ARCH__
    if (t->type == DTYPE_F16)
        ((__half *)t->data)[at] = __float2half_rn(value);
    else if (t->type == DTYPE_BF16)
        ((__nv_bfloat16 *)t->data)[at] = __float2bfloat16_rn(value);
    else
#endif
        ((float *)t->data)[at] = value;
}

MATH_FN float_pack float_pack_of(float value)
{
    float_pack p;
    for (int i = 0; i < PACK; i++) p.lane[i] = value;
    return p;
}

MATH_FN float_pack float_pack_plus(float_pack a, float_pack b)
{
    for (int i = 0; i < PACK; i++) a.lane[i] += b.lane[i];
    return a;
}

MATH_FN float_pack float_pack_times(float_pack a, float_pack b)
{
    for (int i = 0; i < PACK; i++) a.lane[i] *= b.lane[i];
    return a;
}

MATH_FN float_pack float_pack_add_scaled(float_pack sum, float_pack values, float weight)
{
    return float_pack_plus(sum, float_pack_times(values, float_pack_of(weight)));
}

#ifdef __CUDACC__
/* `Pair` is __half2 or __nv_bfloat162. Both move a pack in one 16-byte access. */
template <class Pair>
__device__ __forceinline__ float_pack float_pack_widen(const void *from)
{
    uint4 bits = *static_cast<const uint4 *>(from);
    Pair pairs[PACK / 2];
    memcpy(static_cast<void *>(pairs), &bits, sizeof bits);
    float_pack p;
    for (int i = 0; i < PACK / 2; i++) {
        p.lane[2 * i] = __low2float(pairs[i]);
        p.lane[2 * i + 1] = __high2float(pairs[i]);
    }
    return p;
}

template <class Pair>
__device__ __forceinline__ void float_pack_round(void *to, const float_pack &p)
{
    Pair pairs[PACK / 2];
    for (int i = 0; i < PACK / 2; i++) pairs[i] = Pair(p.lane[2 * i], p.lane[2 * i + 1]);
    uint4 bits;
    memcpy(&bits, pairs, sizeof bits);
    *static_cast<uint4 *>(to) = bits;
}
#endif

/* `channel` is the first of a pack, and the tensor is not narrow. */
MATH_FN float_pack float_pack_load(const tensor *t, size_t pixel, int channel)
{
    size_t at = element_index(t, pixel, channel);
    float_pack p;
#ifdef __CUDA_ARCH__
    if (t->type == DTYPE_F16) return float_pack_widen<__half2>((uint16_t *)t->data + at);
    if (t->type == DTYPE_BF16) return float_pack_widen<__nv_bfloat162>((uint16_t *)t->data + at);
    const float4 *from = (const float4 *)((float *)t->data + at);
    float4 halves[2] = {from[0], from[1]};
    memcpy(&p, halves, sizeof p);
#else
    memcpy(&p, (float *)t->data + at, sizeof p);
#endif
    return p;
}

/* Stores zero in the spare lanes. */
MATH_FN void float_pack_store(const tensor *t, size_t pixel, int channel, float_pack p)
{
    size_t at = element_index(t, pixel, channel);
    if (channel + PACK > t->c)
        for (int i = 0; i < PACK; i++) p.lane[i] = channel + i < t->c ? p.lane[i] : 0.0f;
#ifdef __CUDA_ARCH__
    if (t->type == DTYPE_F16) return float_pack_round<__half2>((uint16_t *)t->data + at, p);
    if (t->type == DTYPE_BF16) return float_pack_round<__nv_bfloat162>((uint16_t *)t->data + at, p);
    float4 *to = (float4 *)((float *)t->data + at);
    to[0] = make_float4(p.lane[0], p.lane[1], p.lane[2], p.lane[3]);
    to[1] = make_float4(p.lane[4], p.lane[5], p.lane[6], p.lane[7]);
#else
    memcpy((float *)t->data + at, &p, sizeof p);
#endif
}

/* The same for a network's input, which may be narrow. */
MATH_FN void float_pack_store_image(const tensor *t, size_t pixel, int channel, float_pack p)
{
    if (t->stride == NARROW_PACK)
        for (int i = 0; i < NARROW_PACK; i++)
            element_store(t, pixel, i, i < t->c ? p.lane[i] : 0.0f);
    else
        float_pack_store(t, pixel, channel, p);
}
