/* OP_DROPBLOCK. What survives of an image sets its scale, which each item works out anew, so an
 * image has only a few items. */
#pragma once

#include "portable/item.h"

typedef struct {
    random_stream random;
    int side;
    float chance; /* that a channel loses a square */
} block_plan;

typedef struct {
    int top, left; /* negative if the channel is left whole */
} dropped_block;

enum { DROPBLOCK_PARTS = 8 };

MATH_FN work_shape work_by_maps(const op *o)
{
    work_shape shape = {(size_t)o->in.n, DROPBLOCK_PARTS, image_area(&o->in)};
    return shape;
}

MATH_FN block_plan block_plan_of(const op *o, uint32_t image)
{
    float step = (float)((const step_state *)o->state.data)->step;
    float ramp = step < o->dropblock.ramp_steps ? step / o->dropblock.ramp_steps : 1.0f;
    block_plan plan;
    plan.random = image_random(o, o->dropblock.stream, image);
    plan.side = (int)clamp(o->dropblock.side * ramp, 1, (float)MIN(o->in.h, o->in.w));
    float of_position = o->dropblock.probability * ramp / (float)(plan.side * plan.side);
    plan.chance = -expm1f((float)image_area(&o->in) * log1pf(-of_position));
    return plan;
}

MATH_FN dropped_block block_of(const op *o, block_plan plan, int channel)
{
    random_stream random = random_start(plan.random.key, (uint64_t)channel);
    dropped_block block = {-plan.side, -plan.side};
    if (random_between(&random, 0, 1) >= plan.chance) return block;
    int row = random_below(&random, o->in.h), column = random_below(&random, o->in.w);
    block.top = MIN(row, o->in.h - plan.side);
    block.left = MIN(column, o->in.w - plan.side);
    return block;
}

MATH_FN void dropblock_item(const op *o, work_item item)
{
    block_plan plan = block_plan_of(o, (uint32_t)item.row);
    int area = (int)image_area(&o->in);
    float blocks = 0.0f;
    TEAM_FOR (item, c, o->in.c) blocks += (float)(block_of(o, plan, c).top >= 0);
    float lost = team_reduce(item, TEAM_SUM, blocks) * (float)(plan.side * plan.side) /
                 ((float)area * (float)o->in.c);
    float scale = lost < 1.0f ? 1.0f / (1.0f - lost) : 0.0f;

    for (int pack = item.across; pack * PACK < o->in.c; pack += DROPBLOCK_PARTS) {
        dropped_block of_lane[PACK];
        for (int i = 0; i < PACK; i++) of_lane[i] = block_of(o, plan, pack * PACK + i);
        TEAM_FOR (item, cell, area) {
            work_item part = work_alone(item.row * area + cell, pack);
            float_pack values = float_pack_load(&o->in, part.row, pack * PACK);
            for (int i = 0; i < PACK; i++) {
                int down = cell / o->in.w - of_lane[i].top,
                    right = cell % o->in.w - of_lane[i].left;
                values.lane[i] *=
                    MIN(down, right) >= 0 && MAX(down, right) < plan.side ? 0.0f : scale;
            }
            work_finish_pack(o, part, values);
        }
    }
}
