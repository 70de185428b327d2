/* Rolling statistics that come out as if one rank had seen every group of images in turn.
 *
 * The rolling values are linear in their old values and in the groups' moments. So each rank rolls
 * through all the groups, with moments of zero for those of the other ranks, and only the first
 * keeps the old values. The results then add up to the whole. */
#pragma once

#include "portable/item.h"

MATH_FN work_shape work_by_norms(const op *o)
{
    work_shape shape = {tensor_pixels(o->table), 1, (size_t)o->rolling.most_channels};
    return shape;
}

MATH_FN void roll_past(float *rows, size_t pitch, int groups)
{
    float held[NORM_ROWS];
    norm_moments nothing = {0.0f, 0.0f};
    for (int row = NORM_MEAN; row <= NORM_AGE; row++) held[row] = rows[row * pitch];
    for (int i = 0; i < groups; i++) norm_roll(held, 1, nothing, 1);
    for (int row = NORM_MEAN; row <= NORM_AGE; row++) rows[row * pitch] = held[row];
}

MATH_FN void share_rolling_item(const op *o, work_item item)
{
    shared_norm norm = ((const shared_norm *)o->table.data)[item.row];
    TEAM_FOR (item, c, norm.channels) {
        float *rows = (float *)o->out.data + norm.first + c;
        float *mean = rows + NORM_MEAN * norm.pitch, *variance = rows + NORM_VARIANCE * norm.pitch;
        norm_moments *part = (norm_moments *)o->other.data + norm.first_part + c;
        switch (o->rolling.stage) {
        case ROLLING_BEFORE:
            if (norm.groups_before > 0) *mean = *variance = 0.0f;
            roll_past(rows, norm.pitch, norm.groups_before);
            break;
        case ROLLING_AFTER:
            roll_past(rows, norm.pitch, norm.groups_after);
            part->mean = *mean;
            part->variance = *variance;
            break;
        case ROLLING_SUMMED:
            *mean = part->mean;
            *variance = part->variance;
            break;
        }
    }
}
