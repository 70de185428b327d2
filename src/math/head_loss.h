/* What a back end calls to train any kind of head.
 *
 * A cell is quiet if no truth has its place there, and all its slots are quiet. Nearly all are, and
 * their only deltas come from head_quiet_delta. For any other cell a warp calls head_start_cell,
 * then head_assign_truth for each of its truths in order, then head_finish_cell. */
#pragma once

#include "math/region_loss.h"

/* Where a head trains on a truth. */
typedef struct {
    int cell;         /* -1 for nowhere */
    uint32_t anchors; /* a bit for each; a region chooses later, as it may go by its own boxes */
} truth_place;

MATH_FN truth_place head_place_truth(const yolo_head *head, const labelled_box *truth)
{
    truth_place place = {-1, 0};
    if (!yolo_knows_class(&head->is, truth)) return place;
    bool region = head->is.kind == HEAD_REGION;
    if (!region) place.anchors = yolo_answering_anchors(head, truth->bounds);
    if (region || place.anchors) place.cell = yolo_cell_of(head, truth->bounds);
    return place;
}

MATH_FN bool head_slot_is_quiet(const yolo_settings *s, yolo_match match)
{
    return s->kind != HEAD_REGION && match.iou <= s->train.ignore_thresh &&
           match.iou <= s->train.truth_thresh;
}

/* Of a quiet slot's objectness. */
MATH_FN float head_quiet_delta(const yolo_settings *s, float input, yolo_tally *tally)
{
    float delta = -s->train.obj_normalizer * yolo_probability(s, input);
    tally->class_squares += delta * delta;
    return delta;
}

/* Turns a delta into a gradient. */
MATH_FN float head_gradient_factor(const yolo_settings *s)
{
    return s->kind == HEAD_REGION ? -1.0f : -s->train.delta_normalizer;
}

MATH_FN void head_start_cell(const yolo_head *head, const yolo_cell *cell, bool warming_up,
                             yolo_tally *tally)
{
    for (int a = 0; a < head->is.anchors; a++) {
        if (head->is.kind == HEAD_REGION)
            region_start_slot(head, cell, a, warming_up);
        else
            yolo_start_slot(head, cell, a, tally);
    }
}

MATH_FN void head_assign_truth(const yolo_head *head, const yolo_cell *cell,
                               const labelled_box *truth, truth_place place, yolo_tally *tally)
{
    if (head->is.kind == HEAD_REGION)
        region_assign_truth(head, cell, truth, tally);
    else
        yolo_assign_truth(head, cell, truth, place.anchors, tally);
}

/* Afterwards any lane may read any delta. */
MATH_FN void head_finish_cell(const yolo_head *head, const yolo_cell *cell, yolo_tally *tally)
{
    const yolo_settings *s = &head->is;
    if (s->kind == HEAD_GAUSSIAN || (s->kind == HEAD_YOLO && s->train.iou_thresh < 1.0f))
        for (int a = 0; a < s->anchors; a++) yolo_average_slot(head, cell, a);
    warp_sync();
    const float *d = cell->deltas;
    for (int a = 0; a < s->anchors; a++, d += yolo_entries(s)) {
        WARP_FOR (i, yolo_entries(s)) {
            bool of_box = i < yolo_objectness_entry(s);
            tally->box_squares += of_box ? d[i] * d[i] : 0.0f;
            tally->class_squares += of_box ? 0.0f : d[i] * d[i];
        }
    }
}
