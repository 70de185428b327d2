/* Data sets of generated scenes, in memory or on the disk. */
#pragma once

#include "data/dataset.h"
#include "data/scene.h"

/* A set that lives in the arena, pixels and all, for benchmarks and tests. Class ids are below
 * `classes`. */
bool shapes_create(dataset *set, arena *a, int count, int width, int height, int classes,
                   error *err);

/* Writes a training and a validation set as ordinary images and labels, in folders beside their
 * lists. A list appears only when its images are whole, and one that exists is left alone. */
bool shapes_write(const char *train_list, const char *valid_list, error *err);
