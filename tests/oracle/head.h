/* The detection heads in double precision, a whole image at a time and in Darknet's own order of
 * passes. Arrays are [channel][row][column]. */
#pragma once

#include "math/box.h"

enum { HEAD_CASE_ANCHORS = 40, HEAD_CASE_CLASSES = 80 };

typedef struct {
    double x, y, w, h;
} real_box;

/* A cfg section, and the sizes of its input and of the network's. Anchors are in pixels, or for
 * [region] in cells. */
typedef struct {
    const char *section;
    int columns, rows, net_width, net_height;
    int classes, num, slots, mask[HEAD_CASE_ANCHORS], anchors[HEAD_CASE_ANCHORS][2];
    int counters[HEAD_CASE_CLASSES]; /* all 0 if absent */
    const char *iou_loss, *iou_thresh_kind, *yolo_point, *nms_kind;
    double scale_x_y, beta_nms, ignore_thresh, truth_thresh, iou_thresh, max_delta,
        label_smooth_eps;
    double iou_normalizer, obj_normalizer, cls_normalizer, uc_normalizer, delta_normalizer;
    bool new_coords, objectness_smooth, focal_loss, show_details;
    double thresh, coord_scale, object_scale, noobject_scale, class_scale;
    bool softmax, bias_match, rescore;
    int classfix;
} head_case;

static inline bool head_is(const head_case *h, const char *section)
{
    return strcmp(h->section, section) == 0;
}

static inline int head_box_entries(const head_case *h)
{
    return head_is(h, "Gaussian_yolo") ? 8 : 4;
}

static inline int head_channels(const head_case *h)
{
    return h->slots * (head_box_entries(h) + 1 + h->classes);
}

static inline size_t head_index(const head_case *h, int cell, int slot, int entry)
{
    return (size_t)(slot * (head_box_entries(h) + 1 + h->classes) + entry) * h->rows * h->columns +
           cell;
}

/* `kind` is iou, giou, diou or ciou. */
double real_overlap(const char *kind, real_box a, real_box b);
/* The square of the centres' distance over that of the enclosing box's diagonal. */
double real_separation(real_box a, real_box b);
/* How an IoU loss moves `p` towards `t`. */
real_box real_pull(const char *kind, real_box p, real_box t);

void head_outputs(double *outputs, const head_case *h, const float *inputs);
real_box head_box(const head_case *h, const double *outputs, int cell, int slot);
double head_score(const head_case *h, const double *outputs, int cell, int slot, int class_id);

typedef struct {
    double box_squares, class_squares, shortfall, iou, count;
} head_sums;

/* `deltas` start at 0. */
head_sums head_deltas(double *deltas, const head_case *h, const double *outputs,
                      const labelled_box *truths, int count, bool warming_up);
