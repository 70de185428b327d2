/* A list of images with their boxes or classes, or of pairs of frames with their flow. */
#pragma once

#include "base/arena.h"
#include "data/coco.h"
#include "data/data_file.h"
#include "data/image.h"
#include "math/box.h"

typedef struct {
    const char *path;
    int line;            /* in the list, or 0 if it was found in a folder */
    image contents;      /* of an image that is in memory and has no file */
    labelled_box *boxes; /* as written: they may overhang the image */
    int box_count;
    const char *second_path, *flow_path; /* of an item of pairs.h */
    int class_id;                        /* of an item of classes.h */
    const coco_image
        *coco; /* NULL unless it is from such a file. Its regions have the set's classes */
} dataset_item;

typedef struct {
    const char *path; /* of the list */
    dataset_item *items;
    int count;
    int listed; /* more than `count` once unreadable images have been dropped */
    bool skips_bad_labels;
    const bool *leaves;    /* of a set of classes.h: if not NULL, whether each class competes */
    const coco_file *coco; /* NULL unless the list is such a file */
} dataset;

/* Reads a list, a folder or a COCO JSON file, and every label. `data` is the .data file that named
 * it, or NULL. A fault with one possible meaning is repaired, with a warning for each kind; the
 * others are listed in one error. */
bool dataset_read(dataset *set, arena *a, const char *list_path, const data_file *data, int classes,
                  error *err);

/* The same for labels whose class i is the network's map[i]. With a count of 0 there is no map. */
bool dataset_read_mapped(dataset *set, arena *a, const char *list_path, const data_file *data,
                         int classes, cfg_ints map, error *err);

/* The second half of dataset_read, for a set that has its paths already. */
bool dataset_label(dataset *set, arena *a, int classes, error *err);

/* For a list whose paths only lead to label files: neither the images nor any boxes need exist. */
bool dataset_read_boxes(dataset *set, arena *a, const char *list_path, const data_file *data,
                        int classes, error *err);

/* For a list whose images need no labels. */
bool dataset_read_paths(dataset *set, arena *a, const char *list_path, const data_file *data,
                        error *err);

int dataset_most_boxes(const dataset *set); /* in one image */

/* For each class. */
int *dataset_count_boxes(const dataset *set, arena *a, int classes, error *err);

/* The highest class of any box, plus 1. Read with this limit where nothing says how many there are.
 */
enum { DATASET_UNKNOWN_CLASSES = 10000 };
int dataset_classes(const dataset *set);
