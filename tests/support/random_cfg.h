/* Random classifiers whose layers are tangled, to exercise views, fusion and the buffer plan. Their
 * activations are smooth, so that rounding cannot send two runs down different branches. */
#pragma once

#include "../test.h"

enum { RANDOM_CFG_MAX_LAYERS = 32, RANDOM_CFG_MAX_SOURCES = 4 };

typedef struct {
    int h, w, c;
    /* For a route. */
    int sources[RANDOM_CFG_MAX_SOURCES], source_count, groups, group_id;
} random_layer;

typedef struct {
    const char *path, *text;
    random_layer layers[RANDOM_CFG_MAX_LAYERS];
    int layer_count; /* the last two are [connected] and [softmax] */
} random_cfg;

/* `plain` leaves out max pooling, momentum and decay: the loss is then smooth, and a step at rate 1
 * subtracts its gradient. */
random_cfg random_cfg_write(int seed, bool plain);
