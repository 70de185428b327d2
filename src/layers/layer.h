/* A layer type is one file: its keys, and the ops that it becomes. The graph derives the backward
 * pass from the ops, and a weights file holds the parameters in the order of their declaration. */
#pragma once

#include "cfg/cfg.h"
#include "graph/graph.h"

/* What a detection head tells the data loader and the scorer. The last head's counts. */
typedef struct {
    int classes;   /* 0 if the network is no detector */
    int max_boxes; /* 0 unless the cfg sets `max` */
    float jitter, resize, random;
} detector_traits;

/* A layer's place in the network, while it is built. */
typedef struct {
    const cfg_section *cfg;
    int index;
    tensor image, previous;
    tensor *outputs;             /* of the layers before this one */
    const cfg_section *sections; /* of all layers, by index */
    detector_traits *detector;
} layer_site;

typedef struct {
    const char *name, *alias;
    const cfg_key *keys;
    size_t keys_size;
    /* Sets `out`, or fails through cfg_fail(g->err, at->cfg, ...). Runs once for every plan. */
    bool (*build)(tensor *out, graph *g, const layer_site *at, const void *keys);
} layer_type;

/* Ends with NULL. */
extern const layer_type *const layer_types[];

/* The output of the layer that `reference`, a value of `key`, names: counted from this layer if it
 * is negative. */
bool layer_find_output(tensor *out, const layer_site *at, const char *key, int reference,
                       error *err);
