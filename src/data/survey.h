/* Working out what a labelled folder holds: the task, the classes, a split and the images' size. */
#pragma once

#include "data/dataset.h"
#include "data/folder.h"

typedef enum { SPLIT_BY_LISTS, SPLIT_BY_FOLDERS, SPLIT_AT_RANDOM } split_origin;

/* Paths are absolute. */
typedef struct {
    const char *folder;
    bool has_boxes; /* or else a folder for each class */
    dataset training, validation;
    split_origin split;
    int left_out;               /* images that are in neither */
    const char *class_roots[2]; /* that hold the classes' folders: of training, and of validation */

    name_list names;
    const char *names_path; /* NULL if they are numbers, or those of folders */

    int width, height; /* the median of a sample of the images */
    bool grey;         /* as all of that sample is */
} survey;

bool survey_folder(survey *s, arena *a, const char *folder, error *err);
