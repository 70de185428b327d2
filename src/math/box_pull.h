/* The direction in which Darknet's IoU losses move a predicted box.
 *
 * It is not the derivative of those losses. Published cfgs are tuned to its departures, so they are
 * kept: the intersection is not clamped at 0, the sizes' IoU terms are doubled, the centre's second
 * distance term has the opposite sign, and the aspect term lacks its 1 / (w^2 + h^2). */
#pragma once

#include "math/overlap.h"

typedef struct {
    float intersection, joined, enclosed;
    bool apart;
} pull_areas;

/* One axis of the prediction and the truth. */
typedef struct {
    float offset, size; /* from the predicted centre to the true one; the predicted size */
    box_spans spans;
    float low_inside, high_inside;   /* 1 if that predicted edge is within the true one */
    float low_outside, high_outside; /* 1 if it is beyond; an edge that is level is neither */
} pull_axis;

typedef struct {
    float centre, size;
} axis_pull;

MATH_FN pull_axis pull_compare_axis(float centre, float size, float true_centre, float true_size)
{
    float low = centre - size / 2, true_low = true_centre - true_size / 2;
    float high = centre + size / 2, true_high = true_centre + true_size / 2;
    pull_axis axis = {true_centre - centre,
                      size,
                      box_compare_axis(centre, size, true_centre, true_size),
                      (float)(low > true_low),
                      (float)(high < true_high),
                      (float)(low < true_low),
                      (float)(high > true_high)};
    return axis;
}

/* How the overlap grows as one edge moves outwards. */
MATH_FN float pull_on_edge(overlap_kind kind, pull_areas area, pull_axis across, float inside,
                           float outside)
{
    float u = area.joined, c = area.enclosed;
    float d_intersection = across.spans.shared * inside, d_joined = across.size - d_intersection;
    float slope = (u * d_intersection - area.intersection * d_joined) * fast_reciprocal(u * u);
    float pull = u > 0.0f ? slope : 0.0f;
    if (kind != OVERLAP_GIOU) return pull;
    float d_enclosed = across.spans.enclosed * outside;
    return (area.apart ? 0.0f : pull) + (c * d_joined - u * d_enclosed) * fast_reciprocal(c * c);
}

MATH_FN axis_pull pull_along(overlap_kind kind, pull_areas area, pull_axis along, pull_axis across)
{
    bool by_distance = kind == OVERLAP_DIOU || kind == OVERLAP_CIOU;
    axis_pull pull = {0.0f, 0.0f};
    if (!by_distance || !area.apart) {
        float low = pull_on_edge(kind, area, across, along.low_inside, along.low_outside);
        float high = pull_on_edge(kind, area, across, along.high_inside, along.high_outside);
        pull.centre = high - low;
        pull.size = high + low;
    }
    if (by_distance) {
        float span = along.spans.enclosed;
        float per_diagonal =
            fast_reciprocal(span * span + across.spans.enclosed * across.spans.enclosed);
        float distance = along.offset * along.offset + across.offset * across.offset;
        float growth = span * distance * per_diagonal * per_diagonal;
        pull.centre +=
            2 * (along.offset * per_diagonal - growth * (along.high_outside - along.low_outside));
        pull.size += growth * (along.high_outside + along.low_outside);
    }
    return pull;
}

MATH_FN box box_pull(overlap_kind kind, box guess, box truth)
{
    pull_axis x = pull_compare_axis(guess.x, guess.w, truth.x, truth.w);
    pull_axis y = pull_compare_axis(guess.y, guess.h, truth.y, truth.h);
    float intersection = x.spans.shared * y.spans.shared;
    pull_areas area = {intersection, guess.w * guess.h + truth.w * truth.h - intersection,
                       x.spans.enclosed * y.spans.enclosed,
                       x.spans.shared <= 0.0f || y.spans.shared <= 0.0f};
    axis_pull along_x = pull_along(kind, area, x, y), along_y = pull_along(kind, area, y, x);
    box pull = {along_x.centre, along_y.centre, along_x.size, along_y.size};
    if (kind == OVERLAP_CIOU) {
        float angle = box_aspect_angle(truth) - box_aspect_angle(guess);
        float iou = intersection * fast_reciprocal(area.joined);
        float turn = box_aspect_share(iou, angle) * 2 * BOX_ASPECT_WEIGHT * angle;
        pull.w += turn * guess.h;
        pull.h -= turn * guess.w;
    }
    return pull;
}
