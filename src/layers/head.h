/* What the heads share: their anchors, their classes, their checks, and the ops that they become.
 */
#pragma once

#include "layers/layer.h"

enum { HEAD_MAX_ANCHORS = 256, HEAD_MAX_CLASSES = 10000 };

/* A head's own struct of keys starts with this. */
typedef struct {
    int classes, num, max;
    cfg_floats anchors;
    cfg_ints mask;
    float jitter, resize, random;
    const char *map;
} head_keys;

#define HEAD_DATA_KEYS(owner)                                                                      \
    CFG_INT(owner, max, CFG_RANGE(1, 100000),                                                      \
            .help = "boxes used in one training image; all if absent"),                            \
        CFG_FLOAT(owner, jitter, .fallback = 0.2, CFG_RANGE(0, 1),                                 \
                  .help = "how far training crops move each side, as a share of the image"),       \
        CFG_FLOAT(owner, resize, .fallback = 1, CFG_RANGE(0.01, 100),                              \
                  .help = "how far training crops zoom")

#define HEAD_KEYS(anchor_unit)                                                                     \
    CFG_INT(head_keys, classes, .fallback = 20, CFG_RANGE(1, HEAD_MAX_CLASSES),                    \
            .help = "kinds of object"),                                                            \
        CFG_INT(head_keys, num, .fallback = 1, CFG_RANGE(1, HEAD_MAX_ANCHORS),                     \
                .help = "anchors in the list"),                                                    \
        CFG_FLOATS(head_keys, anchors, CFG_RANGE(1e-6, FLT_MAX),                                   \
                   .help = "pairs of width and height, in " anchor_unit),                          \
        HEAD_DATA_KEYS(head_keys),                                                                 \
        CFG_FLOAT(head_keys, random, CFG_RANGE(0, 10),                                             \
                  .help = "vary the input's size in training, by this factor; 1 means 1.4"),       \
        CFG_TEXT(head_keys, map, .help = "a file whose line N gives the class that labels call N")

#define HEAD_TREE_KEY(owner)                                                                       \
    CFG_TEXT(owner, tree,                                                                          \
             .help = "a file with a line \"name parent\" for each class of a hierarchy")

/* Adds a detection head on the previous layer. This fills in the counts in `settings`. `per_class`
 * is NULL, or has for each class a weight, or with settings.tree a tree_node. */
bool head_build(tensor *out, graph *g, const layer_site *at, const head_keys *written,
                yolo_settings settings, const void *per_class);

const tree_node *head_read_tree(graph *g, const layer_site *at, const char *path, int classes);
bool head_read_map(cfg_ints *map, graph *g, const layer_site *at, const char *path, int classes);
