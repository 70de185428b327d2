/* COCO's JSON files: annotations, and results. */
#pragma once

#include "base/arena.h"
#include "math/box.h"

/* An annotation, or a result. */
typedef struct {
    pixel_box bounds;
    double area;  /* of an annotation's mask, or else of the box */
    double score; /* of a result */
    int class_id; /* as read, the index of its category */
    int line;
    bool crowd;
} coco_region;

typedef struct {
    int64_t id;
    const char *file_name;
    int width, height, line;
    coco_region *regions; /* in the order of the file */
    int region_count;
} coco_image;

typedef struct {
    int64_t id;
    const char *name;
    bool is_used;
} coco_category;

/* Images and categories are in the order of their ids. */
typedef struct {
    const char *path;
    coco_image *images;
    coco_category *categories;
    int image_count, category_count;
} coco_file;

/* An image's region, in fractions of it. */
static inline labelled_box coco_labelled_box(const coco_image *im, int index)
{
    pixel_box p = im->regions[index].bounds;
    box b = {(float)((p.left + p.width / 2) / im->width),
             (float)((p.top + p.height / 2) / im->height), (float)(p.width / im->width),
             (float)(p.height / im->height)};
    return (labelled_box){b, im->regions[index].class_id};
}

bool path_is_coco(const char *path); /* by its extension */

bool coco_read(coco_file *file, arena *a, const char *path, error *err);

/* Gives a copy of `truth` whose regions are the results. Those of other categories are left out,
 * with a warning. */
bool coco_read_results(coco_file *results, arena *a, const char *path, const coco_file *truth,
                       error *err);

/* The class of each category, or -1 for one that has no annotations and no class. They are matched
 * by name, or failing that in order. `names` may be NULL. */
int *coco_match_classes(const coco_file *file, arena *a, const char *const *names, int classes,
                        error *err);

/* The id of each class's category, or -1. With no `file` they are those of COCO itself, if there
 * are 80 classes, and else count from 1. */
int64_t *coco_category_ids(const coco_file *file, arena *a, const char *const *names, int classes,
                           error *err);

/* Of COCO's 80 classes, from 1 to 90. */
int coco_standard_category(int class_id);
