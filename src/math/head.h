/* The settings of a detection head.
 *
 * A head looks at a grid of cells. A cell has a slot for each of the head's anchors, and a slot's
 * entries are a box, an objectness and the classes. */
#pragma once

#include "math/box.h"

typedef enum {
    HEAD_YOLO,     /* x, y, w, h */
    HEAD_GAUSSIAN, /* each of those, followed by its uncertainty */
    HEAD_REGION,   /* x, y, w, h, with the logistic left to the decoding */
} head_kind;

enum { HEAD_MAX_SLOTS = 32 }; /* in a cell: a bit of a word, or a lane of a warp, for each */

/* The fields have the names of their cfg keys. */
typedef struct {
    float ignore_thresh, truth_thresh, iou_thresh;
    overlap_kind iou_thresh_kind, iou_loss;
    float iou_normalizer, obj_normalizer, cls_normalizer, uc_normalizer, delta_normalizer;
    float max_delta, label_smooth_eps;
    bool mse; /* in place of iou_loss */
    bool objectness_smooth, focal_loss;
    bool reports_iou; /* the cost has 1 - IoU in place of the boxes' squared deltas */
} yolo_training;

typedef struct {
    float thresh, coord_scale, object_scale, noobject_scale, class_scale;
    int classfix;
    int group_images; /* in one subdivision */
    bool bias_match, rescore, focal_loss;
} region_training;

typedef struct {
    head_kind kind;
    int classes;
    int anchors, listed_anchors; /* of this head, and of the network */
    float scale_x_y;
    float corner;     /* x and y give the point that is this share of the size past the centre */
    bool new_coords;  /* the inputs have been through the logistic already */
    bool plain_sizes; /* with new_coords, w and h are not square roots */
    bool softmax;     /* over all classes */
    bool tree;        /* a region's classes form a hierarchy */
    suppression_rule suppression;
    union {
        yolo_training train;
        region_training region;
    };
} yolo_settings;

typedef struct {
    float w, h; /* as fractions of the network's input */
    int listed; /* its index among the network's anchors */
} yolo_anchor;
