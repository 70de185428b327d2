/* Writing a generated set as ordinary files, and making one in memory. */
#pragma once

#include "data/dataset.h"

/* Where the files of one item go: FOLDER/0007 and an ending. */
typedef struct {
    const char *folder;
    size_t index;
} generated_item;

/* These leave the cause of a failure in errno. */
bool generated_write_file(generated_item item, const char *ending, const void *bytes, size_t size);
bool generated_write_jpeg(generated_item item, const char *ending, const image *im);

typedef struct {
    int train_items, valid_items;
    const char *listed[4]; /* the endings of the files on a line of the list, up to a NULL */
    /* Any thread may call it. It leaves the cause of a failure in errno. */
    bool (*write)(generated_item item, uint64_t key);
    /* In place of `listed`, for a classifier: item i has the ending of class i % classes. */
    const char *const *class_endings;
    int classes;
} generator;

/* Writes a training and a validation set, in folders beside their lists. A list appears only when
 * its files are whole, and one that exists is left alone. */
bool generated_write(const generator *kind, const char *train_list, const char *valid_list,
                     error *err);

/* A set of black images that lives in the arena, pixels and all. */
bool generated_create(dataset *set, arena *a, int count, int width, int height, error *err);

/* Calls `paint` for each item of such a set, on all cores. */
bool generated_paint(dataset *set, void (*paint)(dataset_item *item, uint64_t key), error *err);
