/* A classifier's data. `train` and `valid` are each a folder with a folder for each class, or a
 * list of paths, in each of which one class's label occurs. */
#pragma once

#include "data/data_file.h"
#include "data/dataset.h"

typedef struct {
    const data_file *data;
    int count;
    const char *cfg_path; /* for messages */
} class_source;

/* What to call the classes: the file's `names`, else its `labels`, else its folders' names, else
 * numbers. */
const char **classes_names(const class_source *classes, arena *a, error *err);

/* Reads the folder or list at `path`. An image whose class is not certain is an error. */
bool classes_read(dataset *set, arena *a, const char *path, const class_source *classes,
                  error *err);

/* The same for the set to score on, with the classes that the file's `leaves` lists. */
bool classes_read_scored(dataset *set, arena *a, const class_source *classes, error *err);

/* The k of top-k: the file's `top`, or else 5. */
static inline int classes_top(const data_file *data)
{
    return data->top ? data->top : 5;
}
