/* Detections in the files that the evaluators of COCO, PASCAL VOC, ImageNet, BDD100K and KITTI
 * read, as Darknet writes them. */
#pragma once

#include "data/dataset.h"
#include "tasks/detect.h"

typedef struct results results;

typedef struct {
    const char *form;   /* coco, imagenet, bdd or kitti; anything else is voc */
    const char *folder; /* which is created */
    const char *stem;   /* of the files' names; NULL for the form's own */
    const char *const *names;
    int classes;
    const dataset *set;
} results_request;

/* Fails if the form could not tell two images or two classes apart. What the request points to must
 * outlive the results. */
results *results_open(const results_request *request, error *err);
void results_close(results *r); /* takes NULL */

/* The boxes are in pixels, of an image of this size. */
bool results_add(results *r, const dataset_item *item, int width, int height, detection_list found,
                 error *err);

/* Writes the files. */
bool results_finish(results *r, error *err);
