/* One picture of the generated task: shapes of any colour, size and angle among clutter. */
#pragma once

#include "data/image.h"
#include "math/box.h"

enum { SHAPE_DISC, SHAPE_SQUARE, SHAPE_TRIANGLE, SHAPE_STAR, SHAPE_CLASSES };
enum { SCENE_MAX_SHAPES = 5 };

/* Paints the whole image, as a function of `key`, and returns how many boxes it filled. */
int scene_paint(image *im, labelled_box boxes[SCENE_MAX_SHAPES], uint64_t key);
