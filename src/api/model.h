/* What the files behind darknet.h share. */
#pragma once

#include "darknet.h"

#include "api/images.h"
#include "tasks/classify.h"
#include "tasks/detect.h"
#include "tasks/flow.h"
#include "tasks/model.h"

/* Batches are powers of two, so that calls of any sizes need few plans and no padding. */
enum { BATCH_SIZES = 8 };
_Static_assert(1 << (BATCH_SIZES - 1) == MODEL_MOST_IMAGES, "the last size is the largest");

struct darknet_detector {
    arena memory, results;
    error err;
    model model;
    darknet_info info;
    image_loader images;
    int largest; /* batch, as its index in these */
    detector *detectors[BATCH_SIZES];
    classifier *classifiers[BATCH_SIZES];
    flow_finder flow;
};

/* Plans the next batch of a detector or a classifier that has `left` images to go, and returns its
 * index, or -1. */
int api_plan_batch(darknet_model *m, int left);

/* Returns false. */
bool api_fail(darknet_error *failure, const error *err);
