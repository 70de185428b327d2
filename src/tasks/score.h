/* Darknet's mean average precision, of a network on a data set. A scorer is opened once and may be
 * run many times while the network trains: it keeps its images on the device if they fit. */
#pragma once

#include "data/dataset.h"
#include "net/net.h"

typedef struct scorer scorer;

typedef struct {
    dtype type;
    /* The shares of free memory that may hold images, as in cache_request. 0 for a single run. */
    float device_share, host_share;
    /* Boxes that count neither way when they are found: an item for each of the set's, or NULL. */
    const dataset *difficult;
} scorer_request;

/* `n` is a loaded detector. Unreadable images are dropped from `set`, with a warning. Both must
 * outlive the scorer. */
scorer *scorer_open(net *n, dataset *set, const scorer_request *request, error *err);
void scorer_close(scorer *s); /* takes NULL */

/* Detects on every image, with the parameters as they are after all queued work. */
bool scorer_run(scorer *s, error *err);

typedef struct {
    float iou;       /* that a detection must exceed to match a truth */
    int points;      /* on the recall axis; 0 for the exact area under the curve */
    float threshold; /* for the counts alone */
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
    const class_score *classes; /* lasts until the scorer's next call */
    int class_count;
} score;

/* Judges the last run. It is quick, and may be called with any number of rules. */
score scorer_measure(scorer *s, score_rule rule);
