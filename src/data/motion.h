/* A generated task for optical flow: textured shapes that slide, turn and grow, in front of a
 * background that does the same. */
#pragma once

#include "data/generated.h"

/* A set of stacks (see pairs.h) that lives in the arena, for benchmarks and tests. */
bool motion_create(dataset *set, arena *a, int count, int width, int height, error *err);

/* Two JPEG frames and a .flo file for each pair. */
extern const generator motion_generator;
