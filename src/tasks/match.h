/* Pairing one image's detections with its truths. */
#pragma once

#include "data/dataset.h"
#include "math/box_grid.h"
#include "tasks/detect.h"

typedef struct {
    const labelled_box *boxes;
    box_grid grid;
    bool are_crowds; /* which a detection overlaps by the share of it that lies within them */
} box_finder;

/* An excuse is a difficult box, or else a crowd. To find only that counts neither way. */
typedef struct {
    box_finder truths, excuses;
} truth_finder;

/* `difficult` may be NULL. */
bool truth_finder_open(truth_finder *finder, arena *a, const dataset_item *item,
                       const dataset_item *difficult, error *err);

typedef struct {
    int index; /* or -1 */
    float iou;
} nearest_box;

/* The box of its class that it overlaps most, or of equals the first. */
nearest_box box_finder_nearest(const box_finder *finder, const detection *d);

/* A truth, a detection or both. */
enum { MATCH_NOTHING = -1 };

typedef struct {
    box truth, found;
    int true_class, found_class; /* either may be MATCH_NOTHING */
    float score;
} match;

typedef struct {
    match *items;
    int count;
} match_list;

typedef struct {
    const dataset_item *truth, *difficult; /* the second may be NULL */
    float iou, threshold;
} match_request;

/* Lists every truth, and every detection above the threshold that counts. They are paired as for
 * AP, and then those that remain are paired across classes. This reorders `found`. */
bool match_image(match_list *matches, arena *a, detection_list found, match_request request,
                 error *err);
