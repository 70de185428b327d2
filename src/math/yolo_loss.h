/* The deltas of [yolo] and [Gaussian_yolo], exactly as Darknet has them. A delta points downhill.
 *
 * Darknet visits the truths in order, and a later one overwrites or tests what an earlier one left.
 * But a truth touches only its own cell. So cells are independent, and each replays its own truths.
 * A warp works on a cell: lane `anchor` owns that slot's box and objectness, and the classes are
 * shared out by WARP_FOR. Each lane touches only the deltas that it owns. */
#pragma once

#include "math/box_pull.h"
#include "math/yolo.h"

/* The truth that a slot's box overlaps most; the first, if several do. */
typedef struct {
    float iou;
    int truth;
} yolo_match;

/* A lane's part of the sums in a loss_report. */
typedef struct {
    float box_squares, class_squares, shortfall, iou, count, rewritten;
} yolo_tally;

typedef struct {
    int index; /* in its image */
    const float *outputs;
    float *deltas;              /* they start at 0 */
    const yolo_match *matches;  /* by anchor */
    const labelled_box *truths; /* of its image */
} yolo_cell;

MATH_FN bool lane_owns(int item)
{
    return item % warp_lanes() == warp_lane();
}

MATH_FN void yolo_match_truth(yolo_match *match, box guess, box truth, int index)
{
    if (!box_iou_exceeds(guess, truth, match->iou)) return;
    float iou = box_iou(guess, truth);
    if (iou <= match->iou) return; /* equal but for rounding */
    match->iou = iou;
    match->truth = index;
}

/* Darknet passes over a truth whose class the head lacks. */
MATH_FN bool yolo_knows_class(const yolo_settings *s, const labelled_box *truth)
{
    return truth->class_id >= 0 && truth->class_id < s->classes;
}

/* The point that x and y should give, in cells. */
MATH_FN float yolo_grid_position(const yolo_settings *s, float centre, float size, int cells)
{
    return (centre + s->corner * size) * (float)cells;
}

MATH_FN int yolo_cell_of(const yolo_head *head, box b)
{
    int column = (int)yolo_grid_position(&head->is, b.x, b.w, head->columns);
    int row = (int)yolo_grid_position(&head->is, b.y, b.h, head->rows);
    return MIN(MAX(row, 0), head->rows - 1) * head->columns +
           MIN(MAX(column, 0), head->columns - 1);
}

/* How far a truth is from its cell's corner and from an anchor, in the outputs' units. */
MATH_FN box yolo_targets(const yolo_head *head, int cell, int anchor, box truth)
{
    const yolo_settings *s = &head->is;
    int row = cell / head->columns, column = cell % head->columns;
    float w = truth.w / head->anchors[anchor].w, h = truth.h / head->anchors[anchor].h;
    box targets = {yolo_grid_position(s, truth.x, truth.w, head->columns) - (float)column,
                   yolo_grid_position(s, truth.y, truth.h, head->rows) - (float)row,
                   s->new_coords ? sqrtf(w / 4) : logf(w), s->new_coords ? sqrtf(h / 4) : logf(h)};
    return targets;
}

/* The overlap of two sizes, with their centres together. */
MATH_FN float yolo_size_fit(overlap_kind kind, float w, float h, box truth)
{
    box a = {0.0f, 0.0f, w, h}, b = {0.0f, 0.0f, truth.w, truth.h};
    return box_overlap(kind, a, b);
}

MATH_FN float yolo_focal_factor(float p)
{
    float safe = MAX(p, 1e-15f);
    return 0.5f * (1.0f - safe) * (1.0f - safe - 2 * safe * logf(safe));
}

MATH_FN float yolo_class_weight(const yolo_head *head, int class_id)
{
    return head->class_weights ? head->class_weights[class_id] : 1.0f;
}

MATH_FN float yolo_limited(const yolo_training *t, float delta)
{
    return isfinite(delta) ? clamp(delta, -t->max_delta, t->max_delta) : 0.0f;
}

MATH_FN box yolo_iou_pull(const yolo_settings *s, box guess, box outputs, box truth)
{
    if (guess.w == 0.0f) guess.w = 1.0f;
    if (guess.h == 0.0f) guess.h = 1.0f;
    box pull = box_pull(s->train.iou_loss, guess, truth);
    pull.x += s->corner * pull.w;
    pull.y += s->corner * pull.h;
    if (!s->new_coords) {
        pull.w *= fast_exp(outputs.w);
        pull.h *= fast_exp(outputs.h);
    }
    return pull;
}

/* Adds to the deltas of a mean and its uncertainty, which follows it. */
MATH_FN void yolo_train_gaussian(const yolo_training *t, float *deltas, const float *outputs,
                                 float target, float scale, float gain)
{
    float spread = outputs[1], z = (target - outputs[0]) / spread;
    float density = 0.398942280f * fast_exp(-z * z / 2) / (spread + 0.3f);
    float k = scale / 2 * density / (density + 1e-9f);
    if (t->mse) deltas[0] += yolo_limited(t, gain * k * z / spread);
    deltas[1] += yolo_limited(t, t->uc_normalizer * k * (z * z / spread - 1.0f / (spread + 0.3f)));
}

/* For the slot's owner alone. Returns the slot's box. */
MATH_FN box yolo_train_box(const yolo_head *head, const yolo_cell *cell, int anchor,
                           const labelled_box *truth, yolo_tally *tally)
{
    const yolo_settings *s = &head->is;
    const yolo_training *t = &s->train;
    ptrdiff_t first = (ptrdiff_t)anchor * yolo_entries(s), step = yolo_box_step(s);
    float *d = cell->deltas + first;
    box old = yolo_box_entries(s, d), outputs = yolo_box_entries(s, cell->outputs + first);
    if (old.x != 0.0f || old.y != 0.0f || old.w != 0.0f || old.h != 0.0f) tally->rewritten++;

    box guess = yolo_decode_box(head, cell->index, anchor, outputs);
    float gain = t->iou_normalizer * yolo_class_weight(head, truth->class_id);
    if (!t->mse) {
        box pull = yolo_iou_pull(s, guess, outputs, truth->bounds);
        d[0] += yolo_limited(t, gain * pull.x);
        d[step] += yolo_limited(t, gain * pull.y);
        d[2 * step] += yolo_limited(t, gain * pull.w);
        d[3 * step] += yolo_limited(t, gain * pull.h);
        if (s->kind != HEAD_GAUSSIAN) return guess;
    }
    box aim = yolo_targets(head, cell->index, anchor, truth->bounds);
    float scale = 2.0f - truth->bounds.w * truth->bounds.h;
    for (ptrdiff_t i = 0; i < 4; i++) {
        const float *output = cell->outputs + first + i * step;
        float target = i == 0 ? aim.x : i == 1 ? aim.y : i == 2 ? aim.w : aim.h;
        if (s->kind == HEAD_GAUSSIAN)
            yolo_train_gaussian(t, d + i * step, output, target, scale, gain);
        else
            d[i] += gain * scale * (target - *output);
    }
    return guess;
}

/* `p` and `d` are a slot's class outputs and deltas. */
MATH_FN void yolo_train_classes(const yolo_head *head, float *d, const float *p, int class_id)
{
    const yolo_training *t = &head->is.train;
    float off = t->label_smooth_eps / 2, on = 1.0f - off;
    float weight = yolo_class_weight(head, class_id);
    int witness = head->is.kind == HEAD_GAUSSIAN ? 0 : class_id;
    if (warp_any(lane_owns(witness) && d[witness] != 0.0f)) { /* the slot is taken already */
        if (lane_owns(class_id)) d[class_id] = weight * (on - p[class_id]);
    } else if (t->focal_loss) {
        float factor = yolo_focal_factor(p[class_id]);
        WARP_FOR (c, head->is.classes) d[c] = factor * ((float)(c == class_id) - p[c]);
    } else {
        float gain = head->class_weights ? weight * t->cls_normalizer : 1.0f;
        WARP_FOR (c, head->is.classes) d[c] = c == class_id ? gain * (on - p[c]) : off - p[c];
    }
}

/* Pulls a slot's objectness down, unless its box lies on some truth. */
MATH_FN void yolo_start_slot(const yolo_head *head, const yolo_cell *cell, int anchor,
                             yolo_tally *tally)
{
    const yolo_settings *s = &head->is;
    const yolo_training *t = &s->train;
    int at = anchor * yolo_entries(s) + yolo_objectness_entry(s);
    const float *p = cell->outputs + at + 1;
    float *d = cell->deltas + at + 1, objectness = cell->outputs[at], target = 0.0f;
    float iou = cell->matches[anchor].iou;
    const labelled_box *truth = &cell->truths[cell->matches[anchor].truth];

    bool has_class = false;
    if (iou > t->ignore_thresh) {
        WARP_FOR (c, s->classes) has_class |= p[c] > 0.25f;
    }
    if (warp_any(has_class)) {
        bool gaussian = s->kind == HEAD_GAUSSIAN;
        target = !t->objectness_smooth ? objectness : gaussian ? iou * iou : iou;
        if (t->objectness_smooth && gaussian) yolo_train_classes(head, d, p, truth->class_id);
    }
    if (iou > t->truth_thresh) {
        int c = truth->class_id;
        target = t->objectness_smooth ? iou * iou : 1.0f;
        yolo_train_classes(head, d, p, c);
        if (t->objectness_smooth && lane_owns(c))
            d[c] = yolo_class_weight(head, c) * (target - p[c]);
        if (lane_owns(anchor)) yolo_train_box(head, cell, anchor, truth, tally);
    }
    if (lane_owns(anchor)) cell->deltas[at] = t->obj_normalizer * (target - objectness);
}

/* The index, among the network's anchors, of the first that fits best. */
MATH_FN int yolo_best_anchor(const yolo_head *head, box truth)
{
    int best = 0;
    float most = 0.0f;
    for (int i = 0; i < head->is.listed_anchors; i++) {
        yolo_anchor anchor = head->listed_anchors[i];
        float fit = yolo_size_fit(OVERLAP_IOU, anchor.w, anchor.h, truth);
        if (fit > most) best = i;
        most = MAX(most, fit);
    }
    return best;
}

/* A bit for each of the head's anchors that is trained on a truth. */
MATH_FN uint32_t yolo_answering_anchors(const yolo_head *head, box truth)
{
    const yolo_training *t = &head->is.train;
    int best = yolo_best_anchor(head, truth);
    uint32_t bits = 0;
    for (int i = 0; i < head->is.anchors; i++) {
        yolo_anchor a = head->anchors[i];
        if (a.listed == best || (t->iou_thresh < 1.0f && yolo_size_fit(t->iou_thresh_kind, a.w, a.h,
                                                                       truth) > t->iou_thresh))
            bits |= 1U << i;
    }
    return bits;
}

MATH_FN void yolo_assign_truth(const yolo_head *head, const yolo_cell *cell,
                               const labelled_box *truth, uint32_t anchors, yolo_tally *tally)
{
    const yolo_settings *s = &head->is;
    const yolo_training *t = &s->train;
    WARP_FOR (a, s->anchors) {
        if (!(anchors >> a & 1)) continue;
        box guess = yolo_train_box(head, cell, a, truth, tally);
        float iou = box_iou(guess, truth->bounds);
        bool reports_giou = t->iou_loss == OVERLAP_GIOU;
        tally->shortfall +=
            1.0f - (reports_giou ? box_overlap(OVERLAP_GIOU, guess, truth->bounds) : iou);
        tally->iou += iou;
        tally->count++;

        int at = a * yolo_entries(s) + yolo_objectness_entry(s);
        float gain = yolo_class_weight(head, truth->class_id) * t->obj_normalizer;
        if (!t->objectness_smooth || s->kind == HEAD_GAUSSIAN || cell->deltas[at] == 0.0f)
            cell->deltas[at] = gain * (1.0f - cell->outputs[at]);
    }
    for (int a = 0; a < s->anchors; a++) {
        int at = a * yolo_entries(s) + yolo_objectness_entry(s) + 1;
        if (anchors >> a & 1)
            yolo_train_classes(head, cell->deltas + at, cell->outputs + at, truth->class_id);
    }
}

/* A box that several classes pull on gets the mean of their pulls. */
MATH_FN void yolo_average_slot(const yolo_head *head, const yolo_cell *cell, int anchor)
{
    const yolo_settings *s = &head->is;
    int objectness = yolo_objectness_entry(s);
    float *d = cell->deltas + (ptrdiff_t)anchor * yolo_entries(s);
    int raised = 0;
    WARP_FOR (c, s->classes) raised += d[objectness + 1 + c] > 0.0f;
    raised = warp_count(raised);
    if (raised > 1 && lane_owns(anchor) && d[objectness] != 0.0f)
        for (int i = 0; i < objectness; i++) d[i] /= (float)raised;
}
