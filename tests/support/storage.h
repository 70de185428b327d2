/* The element types, for the host. */
#pragma once

#include "graph/tensor.h"
#include "math/scalar.h"

/* Half of the largest relative gap between neighbouring values. */
static inline double storage_rounding(dtype type)
{
    return type == DTYPE_BF16 ? 0x1p-8 : type == DTYPE_F16 ? 0x1p-11 : 0x1p-24;
}

/* The same for the absolute gap around zero. Where that is a subnormal float, it may be flushed. */
static inline double storage_underflow(dtype type)
{
    return type == DTYPE_F16 ? 0x1p-25 : 0x1p-120;
}

/* Rounds towards zero. An fp16 value must be in range, or not be finite. */
static inline void storage_put(void *to, size_t index, dtype type, double value)
{
    uint32_t bits = float_to_bits((float)value);
    if (type == DTYPE_F32)
        ((uint32_t *)to)[index] = bits;
    else if (type == DTYPE_BF16)
        ((uint16_t *)to)[index] = (uint16_t)(bits >> 16);
    else {
        uint32_t magnitude = float_to_bits(fabsf((float)value) * 0x1p-112f) >> 13;
        ((uint16_t *)to)[index] = (uint16_t)((bits >> 16 & 0x8000) | (magnitude & 0x7FFF));
    }
}

static inline double storage_get(const void *from, size_t index, dtype type)
{
    if (type == DTYPE_F32) return float_from_bits(((const uint32_t *)from)[index]);
    uint32_t bits = ((const uint16_t *)from)[index];
    if (type == DTYPE_BF16) return float_from_bits(bits << 16);
    uint32_t exponent = (bits & 0x7C00) == 0x7C00 ? 0x7F800000 : 0;
    return float_from_bits((bits & 0x8000) << 16 | (bits & 0x7FFF) << 13 | exponent) * 0x1p112;
}
