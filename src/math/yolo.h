/* Detection heads: from a head's inputs to its outputs, boxes and scores. */
#pragma once

#include "math/head.h"
#include "math/tree.h"

typedef struct {
    yolo_settings is;
    int columns, rows;
    const yolo_anchor *anchors, *listed_anchors;
    const float *class_weights; /* NULL without `counters_per_class` */
    const tree_node *tree;      /* with is.tree */
} yolo_head;

/* From one of a slot's x, y, w and h to the next. */
MATH_FN int yolo_box_step(const yolo_settings *s)
{
    return s->kind == HEAD_GAUSSIAN ? 2 : 1;
}

/* The classes follow it. */
MATH_FN int yolo_objectness_entry(const yolo_settings *s)
{
    return 4 * yolo_box_step(s);
}

MATH_FN int yolo_entries(const yolo_settings *s)
{
    return yolo_objectness_entry(s) + 1 + s->classes;
}

MATH_FN box yolo_box_entries(const yolo_settings *s, const float *slot)
{
    ptrdiff_t step = yolo_box_step(s);
    box entries = {slot[0], slot[step], slot[2 * step], slot[3 * step]};
    return entries;
}

MATH_FN float yolo_probability(const yolo_settings *s, float input)
{
    return s->new_coords ? input : sigmoid(input);
}

MATH_FN box yolo_box_outputs(const yolo_settings *s, box inputs)
{
    if (s->kind == HEAD_REGION) return inputs;
    float shift = (s->scale_x_y - 1.0f) / 2;
    inputs.x = s->scale_x_y * yolo_probability(s, inputs.x) - shift;
    inputs.y = s->scale_x_y * yolo_probability(s, inputs.y) - shift;
    return inputs;
}

MATH_FN void warp_softmax(float *values, int count)
{
    float most = -INFINITY, total = 0.0f;
    WARP_FOR (i, count) most = MAX(most, values[i]);
    most = warp_max(most);
    WARP_FOR (i, count) {
        values[i] = fast_exp(values[i] - most);
        total += values[i];
    }
    total = warp_sum(total);
    WARP_FOR (i, count) values[i] /= total;
}

/* A warp turns a slot's inputs into its outputs, in place. */
MATH_FN void yolo_activate_slot(const yolo_head *head, float *slot)
{
    const yolo_settings *s = &head->is;
    int objectness = yolo_objectness_entry(s);
    float *classes = slot + objectness + 1;
    if (warp_lane() == 0) {
        box outputs = yolo_box_outputs(s, yolo_box_entries(s, slot));
        slot[0] = outputs.x;
        slot[yolo_box_step(s)] = outputs.y;
        slot[objectness] = yolo_probability(s, slot[objectness]);
        if (s->kind == HEAD_GAUSSIAN)
            for (int i = 1; i < objectness; i += 2) slot[i] = sigmoid(slot[i]);
    }
    if (s->softmax) warp_softmax(classes, s->classes);
    if (s->kind != HEAD_REGION) {
        WARP_FOR (c, s->classes) classes[c] = yolo_probability(s, classes[c]);
    } else if (s->tree) {
        tree_share_out(head->tree, classes, s->classes);
    }
    warp_sync();
}

MATH_FN void yolo_activate_cell(const yolo_head *head, float *cell)
{
    for (int a = 0; a < head->is.anchors; a++, cell += yolo_entries(&head->is))
        yolo_activate_slot(head, cell);
}

/* Sizes stop far beyond any image, so that areas stay finite. */
#define YOLO_LARGEST_SIZE 1e9f

MATH_FN float yolo_decode_size(const yolo_settings *s, float output, float anchor)
{
    float size = !s->new_coords ? fast_exp(output) : 4 * output * (s->plain_sizes ? 1.0f : output);
    return clamp(anchor * size, 0.0f, YOLO_LARGEST_SIZE);
}

MATH_FN box yolo_decode_box(const yolo_head *head, int cell, int anchor, box outputs)
{
    const yolo_settings *s = &head->is;
    if (s->kind == HEAD_REGION) {
        outputs.x = sigmoid(outputs.x);
        outputs.y = sigmoid(outputs.y);
    }
    int row = cell / head->columns, column = cell % head->columns;
    box b = {((float)column + outputs.x) / (float)head->columns,
             ((float)row + outputs.y) / (float)head->rows,
             yolo_decode_size(s, outputs.w, head->anchors[anchor].w),
             yolo_decode_size(s, outputs.h, head->anchors[anchor].h)};
    b.x -= s->corner * b.w;
    b.y -= s->corner * b.h;
    return b;
}

/* What a slot's class outputs are multiplied by, to give their scores. */
MATH_FN float yolo_confidence(const yolo_settings *s, const float *outputs)
{
    float objectness = outputs[yolo_objectness_entry(s)];
    if (s->kind != HEAD_GAUSSIAN) return objectness;
    return objectness * (1.0f - (outputs[1] + outputs[3] + outputs[5] + outputs[7]) / 4);
}

/* A warp gives each class its score, or 0 unless that exceeds the threshold, and says whether any
 * does. In a tree only the best guess scores, by its probability alone. On the host, `scores` may
 * be the classes of `outputs`. */
MATH_FN bool yolo_score_classes(float *scores, const yolo_head *head, const float *outputs,
                                float threshold)
{
    const yolo_settings *s = &head->is;
    const float *classes = outputs + yolo_objectness_entry(s) + 1;
    float confidence = yolo_confidence(s, outputs);
    int guess = -1;
    if (s->tree && confidence > threshold) {
        guess = tree_best_guess(head->tree, classes, s->classes);
        confidence = tree_probability(head->tree, classes, guess, 0.0f);
    }
    bool found = false;
    WARP_FOR (c, s->classes) {
        float score = confidence * (s->tree ? (float)(c == guess) : classes[c]);
        scores[c] = score > threshold ? score : 0.0f;
        found |= score > threshold;
    }
    return warp_any(found);
}
