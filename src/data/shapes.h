/* Data sets of generated scenes, in memory or on the disk. */
#pragma once

#include "data/generated.h"
#include "data/scene.h"

/* A set that lives in the arena, pixels and all, for benchmarks and tests. Class ids are below
 * `classes`. */
bool shapes_create(dataset *set, arena *a, int count, int width, int height, int classes,
                   error *err);

/* Ordinary images and labels. */
extern const generator shapes_generator;
