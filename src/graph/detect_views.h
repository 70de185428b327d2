/* The operands of the detector's ops, as both back ends read them. */
#pragma once

#include "graph/op.h"
#include "math/head_loss.h"

MATH_FN yolo_head op_head(const op *o)
{
    yolo_head head = {
        o->kind == OP_DECODE ? o->decode.head : o->yolo, o->in.w, o->in.h, 0, 0, 0, 0};
    if (!o->table.data) return head;
    int anchors = head.is.anchors + head.is.listed_anchors;
    head.anchors = (const yolo_anchor *)o->table.data;
    head.listed_anchors = head.anchors + head.is.anchors;
    if (head.is.tree)
        head.tree = (const tree_node *)(head.anchors + anchors);
    else if ((size_t)o->table.c > (size_t)anchors * sizeof(yolo_anchor))
        head.class_weights = (const float *)(head.anchors + anchors);
    return head;
}

/* `image_index` counts from the start of the batch. Darknet counts a subdivision as seen as it
 * begins. */
MATH_FN bool head_is_warming_up(const yolo_settings *s, const step_state *state, int image_index)
{
    return s->kind == HEAD_REGION &&
           state->seen + (uint64_t)ROUND_UP(image_index + 1, s->region.group_images) <
               REGION_WARM_UP_IMAGES;
}

MATH_FN loss_report head_report(const yolo_settings *s, yolo_tally total)
{
    float squares = total.box_squares + total.class_squares;
    loss_report report = {squares,   0.0f,           total.count, squares, total.class_squares,
                          total.iou, total.rewritten};
    if (s->kind == HEAD_YOLO && s->train.reports_iou) {
        /* A box's delta that is not finite must still show in the loss. */
        report.sum = s->train.obj_normalizer * total.class_squares + 0.0f * total.box_squares;
        report.mean_sum = s->train.iou_normalizer * total.shortfall;
    }
    return report;
}

MATH_FN uint8_t *slot_states(tensor states, int image_index)
{
    return (uint8_t *)states.data + (size_t)image_index * (size_t)states.w;
}

MATH_FN box *slot_box(tensor slots, int image_index, int slot)
{
    size_t index = (size_t)image_index * (size_t)slots.w + (size_t)slot;
    return (box *)((char *)slots.data + index * (size_t)slots.stride);
}

MATH_FN float *slot_scores(tensor slots, int image_index, int slot)
{
    return (float *)(slot_box(slots, image_index, slot) + 1);
}

/* A region's classes may be raw numbers, so its objectness does not bound its scores. */
MATH_FN bool slot_may_pass(const yolo_settings *s, const float *inputs, decode_request request)
{
    return s->kind == HEAD_REGION ||
           yolo_probability(s, inputs[yolo_objectness_entry(s)]) > request.threshold;
}

MATH_FN box decode_measure(box b, decode_request request)
{
    box measured = {(b.x - request.left) / request.width, (b.y - request.top) / request.height,
                    b.w / request.width, b.h / request.height};
    return measured;
}

/* A warp fills a slot's record from its inputs, which it overwrites. Says whether any score passes.
 */
MATH_FN bool decode_slot(box *record, const yolo_head *head, int cell, int anchor, float *inputs,
                         decode_request request)
{
    const yolo_settings *s = &head->is;
    yolo_activate_slot(head, inputs);
    if (warp_lane() == 0) {
        box b = yolo_decode_box(head, cell, anchor, yolo_box_entries(s, inputs));
        *record = decode_measure(b, request);
    }
    return yolo_score_classes((float *)(record + 1), head, inputs, request.threshold);
}

/* Ascending ranks are descending scores, and equal scores are in the order of their slots. */
typedef uint64_t slot_rank;

MATH_FN slot_rank rank_of(float score, int slot)
{
    return (slot_rank)~float_to_bits(score) << 32 | (uint32_t)slot;
}

MATH_FN int rank_slot(slot_rank rank)
{
    return (int)(uint32_t)rank;
}

MATH_FN box rank_box(tensor slots, int image_index, slot_rank rank)
{
    return *slot_box(slots, image_index, rank_slot(rank));
}

MATH_FN detection rank_detection(tensor slots, int image_index, int class_id, slot_rank rank)
{
    detection d = {rank_box(slots, image_index, rank), float_from_bits(~(uint32_t)(rank >> 32)),
                   class_id, rank_slot(rank)};
    return d;
}
