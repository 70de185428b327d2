/* The deltas of [region], YOLOv2's head, with the work shared out as in yolo_loss.h. Here a later
 * truth replaces all that an earlier one left in its slot. */
#pragma once

#include "math/yolo_loss.h"

/* Until a network has seen this many images, every box is pulled towards its anchor. */
enum { REGION_WARM_UP_IMAGES = 12800 };

/* `d` and `outputs` are a slot's; `aim` is as yolo_targets gives it. */
MATH_FN void region_train_box(float *d, const float *outputs, box aim, float scale)
{
    float x = sigmoid(outputs[0]), y = sigmoid(outputs[1]);
    d[0] = scale * (aim.x - x) * x * (1.0f - x);
    d[1] = scale * (aim.y - y) * y * (1.0f - y);
    d[2] = scale * (aim.w - outputs[2]);
    d[3] = scale * (aim.h - outputs[3]);
}

MATH_FN float region_objectness_delta(float objectness, float target, float scale)
{
    return scale * (target - objectness) * objectness * (1.0f - objectness);
}

/* Only the families on the path to the class learn. */
MATH_FN void region_train_tree(const tree_node *nodes, float *d, const float *p, int class_id,
                               float scale)
{
    for (int node = class_id; node >= 0; node = nodes[node].parent)
        for (int c = nodes[node].first_sibling, end = c + nodes[node].siblings; c < end; c++)
            if (lane_owns(c)) d[c] = scale * ((float)(c == node) - p[c]);
}

MATH_FN void region_train_classes(const yolo_head *head, float *d, const float *outputs,
                                  int class_id, float scale)
{
    const yolo_settings *s = &head->is;
    const float *p = outputs + 5;
    if (s->tree) {
        region_train_tree(head->tree, d + 5, p, class_id, scale);
        return;
    }
    if (s->region.focal_loss) scale *= yolo_focal_factor(p[class_id]);
    WARP_FOR (c, s->classes) d[5 + c] = scale * ((float)(c == class_id) - p[c]);
}

MATH_FN void region_start_slot(const yolo_head *head, const yolo_cell *cell, int anchor,
                               bool warming_up)
{
    const region_training *t = &head->is.region;
    ptrdiff_t first = (ptrdiff_t)anchor * yolo_entries(&head->is);
    const float *outputs = cell->outputs + first;
    float *d = cell->deltas + first, objectness = outputs[4];
    yolo_match match = cell->matches[anchor];
    bool on_truth = match.iou > t->thresh;
    if (on_truth && t->classfix > 0)
        region_train_classes(head, d, outputs, cell->truths[match.truth].class_id,
                             t->class_scale * (t->classfix == 2 ? objectness : 1.0f));
    if (!lane_owns(anchor)) return;
    float target = t->classfix < 0 ? match.iou : on_truth ? objectness : 0.0f;
    d[4] = region_objectness_delta(objectness, target, t->noobject_scale);
    box centred_anchor = {0.5f, 0.5f, 0.0f, 0.0f};
    if (warming_up) region_train_box(d, outputs, centred_anchor, 0.01f);
}

MATH_FN box region_slot_box(const yolo_head *head, const yolo_cell *cell, int anchor)
{
    const float *outputs = cell->outputs + (ptrdiff_t)anchor * yolo_entries(&head->is);
    return yolo_decode_box(head, cell->index, anchor, yolo_box_entries(&head->is, outputs));
}

MATH_FN int region_best_anchor(const yolo_head *head, const yolo_cell *cell, box truth)
{
    if (head->is.region.bias_match) return yolo_best_anchor(head, truth);
    int best = 0;
    float most = 0.0f;
    for (int a = 0; a < head->is.anchors; a++) {
        box guess = region_slot_box(head, cell, a);
        float fit = yolo_size_fit(OVERLAP_IOU, guess.w, guess.h, truth);
        if (fit > most) best = a;
        most = MAX(most, fit);
    }
    return best;
}

MATH_FN void region_assign_truth(const yolo_head *head, const yolo_cell *cell,
                                 const labelled_box *truth, yolo_tally *tally)
{
    const region_training *t = &head->is.region;
    int anchor = region_best_anchor(head, cell, truth->bounds);
    ptrdiff_t first = (ptrdiff_t)anchor * yolo_entries(&head->is);
    const float *outputs = cell->outputs + first;
    float *d = cell->deltas + first;
    region_train_classes(head, d, outputs, truth->class_id, t->class_scale);
    if (!lane_owns(anchor)) return;
    float iou = box_iou(region_slot_box(head, cell, anchor), truth->bounds);
    region_train_box(d, outputs, yolo_targets(head, cell->index, anchor, truth->bounds),
                     t->coord_scale);
    d[4] = region_objectness_delta(outputs[4], t->rescore ? iou : 1.0f, t->object_scale);
    tally->iou += iou;
    tally->count++;
}
