/* Average precision, from detections and truths, by Darknet's rules. A detection's only possible
 * match is the truth of its class that it overlaps most, and the strongest to claim a truth has it.
 * Equal scores count together, so the result does not depend on the order of the images. */
#pragma once

#include "data/dataset.h"
#include "tasks/detect.h"

typedef struct {
    float iou;       /* that a detection must exceed to match a truth */
    int points;      /* on the recall axis, 2 or more; 0 for the exact area under the curve */
    float threshold; /* for the counts alone */
    /* Count as Darknet does: a truth goes to the first detection added that matches it, however
     * weak, and one that matches only a difficult box is false. AP is the same either way. */
    bool counts_in_order;
} score_rule;

#define SCORE_RULE_AT(overlap) ((score_rule){.iou = (overlap), .threshold = 0.25f})

typedef struct {
    double average_precision; /* from 0 to 1 */
    int64_t detections, truths;
    /* Of the detections that score above the threshold. */
    int64_t true_positives, false_positives;
    double iou_sum; /* over the true positives */
} class_score;

typedef struct {
    score_rule rule;
    class_score all; /* the mean of the classes' average precisions, and the sums of the rest */
    const class_score *classes; /* lasts until the next measurement */
    int class_count;
} score;

/* The detections of many images, kept so that any rule can judge them. It lives in the arena. */
typedef struct ranking ranking;

ranking *ranking_create(arena *a, int classes, error *err);

/* `difficult` has the boxes that count neither way when they are found, or is NULL. */
bool ranking_add(ranking *r, detection_list found, const dataset_item *truth,
                 const dataset_item *difficult, error *err);

/* After the last image, and before measuring. */
bool ranking_finish(ranking *r, error *err);

score ranking_measure(ranking *r, score_rule rule);

enum { CURVE_POINTS = 101 };

/* Each array is over the positions 0, 0.01 and so on to 1. */
typedef struct {
    double precisions[CURVE_POINTS]; /* the best at that recall or a higher one */
    int64_t true_positives[CURVE_POINTS], false_positives[CURVE_POINTS]; /* above that score */
    int64_t truths;
} score_curve;

static inline double curve_position(int point)
{
    return (double)point / (CURVE_POINTS - 1);
}

/* A curve for each class, and then one of their mean precisions and summed counts. */
const score_curve *ranking_trace(ranking *r, arena *a, float iou, error *err);

typedef struct {
    double precision, recall, f1; /* 0 if nothing is right */
    int64_t boxes;
} hit_rates;

hit_rates hit_rates_of(int64_t true_positives, int64_t false_positives, int64_t truths);

static inline hit_rates curve_rates(const score_curve *c, int point)
{
    return hit_rates_of(c->true_positives[point], c->false_positives[point], c->truths);
}

/* The point with the best F1, or the middle of a stretch of them. */
int curve_best_threshold(const score_curve *curve);
