/* Optical flow at one pixel, and how far it is from another. */
#pragma once

#include "math/scalar.h"

/* In pixels, to the right and down. Both are NaN where the flow is unknown. */
typedef struct {
    float u, v;
} flow_vector;

MATH_FN bool flow_is_known(flow_vector f)
{
    return !isnan(f.u);
}

MATH_FN float flow_length(flow_vector f)
{
    return sqrtf(f.u * f.u + f.v * f.v);
}

typedef enum {
    FLOW_END_POINT, /* the length of the miss */
    FLOW_L1,        /* the mean of its two magnitudes */
} flow_distance_kind;

/* The slope is 0 at a kink. */
MATH_FN float flow_distance(flow_vector *slope, flow_distance_kind kind, flow_vector miss)
{
    if (kind == FLOW_L1) {
        slope->u = 0.5f * (float)((miss.u > 0) - (miss.u < 0));
        slope->v = 0.5f * (float)((miss.v > 0) - (miss.v < 0));
        return slope->u * miss.u + slope->v * miss.v;
    }
    float length = flow_length(miss);
    slope->u = length > 0 ? miss.u / length : 0.0f;
    slope->v = length > 0 ? miss.v / length : 0.0f;
    return length;
}
