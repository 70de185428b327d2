/* How much two boxes overlap. */
#pragma once

#include "math/box.h"

/* Two boxes along one axis. */
typedef struct {
    float shared;   /* negative if there is a gap between them */
    float enclosed; /* from the first edge of either to the last */
} box_spans;

MATH_FN box_spans box_compare_axis(float a, float a_size, float b, float b_size)
{
    float a_low = a - a_size / 2, a_high = a + a_size / 2;
    float b_low = b - b_size / 2, b_high = b + b_size / 2;
    box_spans spans = {lesser(a_high, b_high) - greater(a_low, b_low),
                       greater(a_high, b_high) - lesser(a_low, b_low)};
    return spans;
}

MATH_FN float box_intersection(box a, box b)
{
    float w = box_compare_axis(a.x, a.w, b.x, b.w).shared;
    float h = box_compare_axis(a.y, a.h, b.y, b.h).shared;
    return greater(w, 0.0f) * greater(h, 0.0f);
}

MATH_FN float box_union(box a, box b)
{
    return a.w * a.h + b.w * b.h - box_intersection(a, b);
}

MATH_FN float box_iou(box a, box b)
{
    float shared = box_intersection(a, b);
    return shared > 0.0f ? shared / box_union(a, b) : 0.0f;
}

/* The square of the distance between the centres, over that of the enclosing box's diagonal. */
MATH_FN float box_separation(box a, box b)
{
    float w = box_compare_axis(a.x, a.w, b.x, b.w).enclosed;
    float h = box_compare_axis(a.y, a.h, b.y, b.h).enclosed;
    float diagonal = w * w + h * h, dx = a.x - b.x, dy = a.y - b.y;
    return diagonal > 0.0f ? (dx * dx + dy * dy) / diagonal : 0.0f;
}

#define BOX_ASPECT_WEIGHT 0.405284735f /* 4 / pi^2 */

MATH_FN float box_aspect_angle(box b)
{
    return atanf(b.w * fast_reciprocal(b.h));
}

/* CIoU's weight for a difference of `angle` between the boxes' diagonals. */
MATH_FN float box_aspect_share(float iou, float angle)
{
    float mismatch = BOX_ASPECT_WEIGHT * angle * angle;
    return mismatch * fast_reciprocal(1.0f - iou + mismatch + 1e-6f);
}

/* Darknet raises the separation to the power 0.6 in DIoU, but not in CIoU. */
MATH_FN float box_overlap(overlap_kind kind, box a, box b)
{
    float iou = box_iou(a, b);
    if (kind == OVERLAP_GIOU) {
        float enclosed = box_compare_axis(a.x, a.w, b.x, b.w).enclosed *
                         box_compare_axis(a.y, a.h, b.y, b.h).enclosed;
        return enclosed > 0.0f ? iou - (enclosed - box_union(a, b)) / enclosed : iou;
    }
    if (kind == OVERLAP_DIOU) return iou - powf(box_separation(a, b), 0.6f);
    if (kind == OVERLAP_CIOU) {
        float angle = box_aspect_angle(b) - box_aspect_angle(a);
        return iou - box_separation(a, b) -
               box_aspect_share(iou, angle) * BOX_ASPECT_WEIGHT * angle * angle;
    }
    return iou;
}

/* This has no branch or division, and rules out nearly every pair. */
MATH_FN bool box_iou_exceeds(box a, box b, float limit)
{
    return box_intersection(a, b) > limit * box_union(a, b);
}

MATH_FN bool box_suppresses(suppression_rule rule, box a, box b, float limit)
{
    return box_iou_exceeds(a, b, limit) &&
           (!rule.by_distance || box_iou(a, b) - powf(box_separation(a, b), rule.power) > limit);
}
