/* OP_COST_LOSS: how far a vector is from its truth. */
#pragma once

#include "portable/item.h"

#define COST_UNKNOWN_TRUTH (-1234.0f)

MATH_FN void cost_loss_item(const op *o, work_item item)
{
    float loss = 0.0f;
    TEAM_FOR (item, c, tensor_lanes(o->out)) {
        float truth = element_load(&o->truth, item.row, c);
        bool skipped =
            c >= o->out.c || (o->cost.kind == COST_MASKED && truth == COST_UNKNOWN_TRUTH);
        float miss = skipped ? 0.0f : element_load(&o->in, item.row, c) - truth;
        float pull = o->cost.kind == COST_SMOOTH ? clamp(miss, -1.0f, 1.0f) : miss;
        loss += pull * (2.0f * miss - pull);
        element_store(&o->out, item.row, c, o->cost.scale * pull);
    }
    team_report_loss(o, item, loss);
}
