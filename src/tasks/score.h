/* Darknet's mean average precision, of a network on a data set. A scorer is opened once and may be
 * run many times while the network trains: it keeps its images on the device if they fit.
 * If the net has ranks, they open and run it together, and each detects on its share. */
#pragma once

#include "tasks/precision.h"

typedef struct scorer scorer;

typedef struct {
    dtype type;
    /* The shares of free memory that may hold images, as in cache_request. */
    float device_share, host_share;
    /* Boxes that count neither way when they are found: an item for each of the set's, or NULL. */
    const dataset *difficult;
    bool darknet_order; /* of each image's detections, for score_rule.counts_in_order */
    bool second_rule;   /* it is then run by scorer_run_watched() alone */
} scorer_request;

/* `n` is a loaded detector. Unreadable images are dropped from `set`, with a warning. Both must
 * outlive the scorer. */
scorer *scorer_open(net *n, dataset *set, const scorer_request *request, error *err);
void scorer_close(scorer *s); /* takes NULL */

/* Detects on every image, with the parameters as they are after all queued work. */
bool scorer_run(scorer *s, error *err);

/* Detects likewise, but hands each image's list to `visit`, with its index in the set. */
typedef bool scorer_visitor(void *context, int index, const detection_list *found, error *err);
bool scorer_visit(scorer *s, detect_limits limits, scorer_visitor *visit, void *context,
                  error *err);

/* scorer_run(), which also hands `visit` two lists: the one that is scored, and one by `limits`. */
bool scorer_run_watched(scorer *s, detect_limits limits, scorer_visitor *visit, void *context,
                        error *err);

/* NULL unless the request had such boxes. */
const dataset_item *scorer_difficult(const scorer *s, int index);

/* Of an image of the set, in pixels. */
void scorer_image_size(const scorer *s, int index, int *width, int *height);

/* Judges the last run. It is quick, and may be called with any number of rules. */
score scorer_measure(scorer *s, score_rule rule);

/* ranking_trace() of the last run. */
const score_curve *scorer_trace(scorer *s, arena *a, float iou, error *err);
