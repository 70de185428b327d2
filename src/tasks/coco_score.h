/* COCO's twelve metrics for boxes, by the rules of pycocotools. */
#pragma once

#include "data/coco.h"

typedef enum {
    COCO_AP,
    COCO_AP50,
    COCO_AP75,
    COCO_AP_SMALL,
    COCO_AP_MEDIUM,
    COCO_AP_LARGE,
    COCO_AR1,
    COCO_AR10,
    COCO_AR100,
    COCO_AR_SMALL,
    COCO_AR_MEDIUM,
    COCO_AR_LARGE,
    COCO_METRICS,
} coco_metric;

extern const char *const coco_metric_names[COCO_METRICS];

/* A value is -1 if there is no truth to measure it on. */
typedef struct {
    double values[COCO_METRICS];
} coco_metrics;

/* It lives in the arena. */
typedef struct coco_scorer coco_scorer;

coco_scorer *coco_scorer_create(arena *a, int classes, error *err);

/* Only the images' regions matter. Of equal scores, the one that is added first ranks first. */
bool coco_scorer_add(coco_scorer *s, const coco_image *found, const coco_image *truth, error *err);

/* Gives the metrics of each class, and after the last their means. */
const coco_metrics *coco_scorer_finish(coco_scorer *s, error *err);

/* All three steps, for the results of coco_read_results(). */
const coco_metrics *coco_score_files(arena *a, const coco_file *found, const coco_file *truth,
                                     error *err);
