/* Fitting one of the networks in cfg/ to a data set. */
#pragma once

#include "data/survey.h"

typedef struct {
    const char *cfg; /* the whole text */
    int width, height, steps;
    double anchor_iou; /* of a detector */
} recipe;

/* `network` is "tiny" or "mid", for a detector, or NULL. `data_name` becomes the cfg's data=. */
bool recipe_make(recipe *r, arena *a, const survey *s, const char *network, const char *data_name,
                 error *err);
