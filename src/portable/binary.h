/* Signs of activations and of weights, for XNOR networks. */
#pragma once

#include "portable/item.h"

MATH_FN void sign_item(const op *o, work_item item)
{
    float_pack values = float_pack_load(&o->in, item.row, item.across * PACK);
    for (int i = 0; i < PACK; i++)
        values.lane[i] = unless_overflowed(values.lane[i], values.lane[i] > 0.0f ? o->affine.scale
                                                                                 : o->affine.shift);
    work_finish_pack(o, item, values);
}

/* An item is a pack of filters, whose rows a team shares. */
MATH_FN work_shape work_by_filters(const op *o)
{
    work_shape shape = {1, DIVIDE_UP(o->in.c, PACK), tensor_pixels(o->in)};
    return shape;
}

MATH_FN void binarise_item(const op *o, work_item item)
{
    size_t rows = tensor_pixels(o->in);
    int channel = item.across * PACK;
    float_pack mean = float_pack_of(0.0f);
    for (size_t row = item.member; row < rows; row += item.team) {
        float_pack weights = float_pack_load(&o->in, row, channel);
        for (int i = 0; i < PACK; i++) mean.lane[i] += fabsf(weights.lane[i]);
    }
    for (int i = 0; i < PACK; i++)
        mean.lane[i] = team_reduce(item, TEAM_SUM, mean.lane[i]) / (float)rows;
    for (size_t row = item.member; row < rows; row += item.team) {
        float_pack weights = float_pack_load(&o->in, row, channel);
        for (int i = 0; i < PACK; i++)
            weights.lane[i] = weights.lane[i] > 0.0f ? mean.lane[i] : -mean.lane[i];
        float_pack_store(&o->out, row, channel, weights);
    }
}
