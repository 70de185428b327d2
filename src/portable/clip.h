/* The length of the whole gradient, in two steps: a sum for each run, then their total. */
#pragma once

#include "portable/item.h"

MATH_FN work_shape work_by_update_runs(const op *o)
{
    work_shape shape = {tensor_pixels(o->table), 1, UPDATE_RUN_MAX / PACK};
    return shape;
}

MATH_FN void run_squares_item(const op *o, work_item item)
{
    update_run run = ((const update_run *)o->table.data)[item.row];
    const float *gradients = (const float *)o->grad.data + run.first;
    float sum = 0.0f;
    TEAM_FOR (item, i, run.count)
        sum += isfinite(gradients[i]) ? gradients[i] * gradients[i] : 0.0f;
    sum = team_reduce(item, TEAM_SUM, sum);
    if (item.member == 0) float_pack_store(&o->out, item.row, 0, float_pack_of(sum));
}

MATH_FN work_shape work_as_one(const op *o)
{
    work_shape shape = {1, 1, tensor_pixels(o->in)};
    return shape;
}

MATH_FN void clip_item(const op *o, work_item item)
{
    float sum = 0.0f;
    for (size_t i = item.member; i < tensor_pixels(o->in); i += item.team)
        sum += element_load(&o->in, i, 0);
    float length = sqrtf(team_reduce(item, TEAM_SUM, sum));
    if (item.member == 0)
        ((step_state *)o->out.data)->excess = fmaxf(length / o->gradient_limit - 1.0f, 0.0f);
}
