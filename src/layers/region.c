/* [region]: YOLOv2's detection head, with anchors in cells. */
#include "layers/head.h"

typedef struct {
    head_keys head;
    bool softmax, bias_match, rescore, focal_loss;
    int classfix;
    float thresh, coord_scale, object_scale, noobject_scale, class_scale;
    const char *tree;
} region_keys;

#define WEIGHT(field, what)                                                                        \
    CFG_FLOAT(region_keys, field, .fallback = 1, CFG_RANGE(0, FLT_MAX),                            \
              .help = "the weight of " what)

static const cfg_key keys[] = {
    HEAD_KEYS("cells"),
    CFG_FLAG(region_keys, softmax, .help = "normalise the classes"),
    CFG_FLOAT(region_keys, thresh, .fallback = 0.5, CFG_RANGE(0, FLT_MAX),
              .help = "a box that overlaps a truth by more is not background"),
    CFG_FLAG(region_keys, bias_match, .help = "choose a slot by its anchor, not by its box"),
    CFG_FLAG(region_keys, rescore, .help = "train objectness towards the overlap"),
    CFG_FLAG(region_keys, focal_loss, .help = "weigh classes down as they become certain"),
    CFG_INT(region_keys, classfix, CFG_RANGE(-1, 2),
            .help = "-1 trains all objectness on overlap; 1 and 2 train classes above thresh"),
    WEIGHT(coord_scale, "boxes"),
    WEIGHT(object_scale, "objectness on a truth"),
    WEIGHT(noobject_scale, "objectness elsewhere"),
    WEIGHT(class_scale, "classes"),
    HEAD_TREE_KEY(region_keys),
    CFG_REFUSED("coords", 4),
    CFG_IGNORED("absolute"),
    CFG_IGNORED("log"),
    CFG_IGNORED("sqrt"),
    CFG_IGNORED("mask_scale"),
    {0},
};

static bool build(tensor *out, graph *g, const layer_site *at, const void *parsed)
{
    const region_keys *k = parsed;
    region_training training = {
        .thresh = k->thresh,
        .coord_scale = k->coord_scale,
        .object_scale = k->object_scale,
        .noobject_scale = k->noobject_scale,
        .class_scale = k->class_scale,
        .classfix = k->classfix,
        .group_images = g->images / g->norm_groups,
        .bias_match = k->bias_match,
        .rescore = k->rescore,
        .focal_loss = k->focal_loss,
    };
    const tree_node *tree = k->tree ? head_read_tree(g, at, k->tree, k->head.classes) : NULL;
    yolo_settings settings = {HEAD_REGION, .softmax = k->softmax && !tree, .tree = tree != NULL,
                              .region = training};
    return (tree || !k->tree) && head_build(out, g, at, &k->head, settings, tree);
}

const layer_type region_layer = {
    .name = "region",
    .keys = keys,
    .keys_size = sizeof(region_keys),
    .build = build,
};
