/* [detection]: YOLOv1's head. Rearranged, its vector decodes as a [yolo] head with new_coords=1 and
 * anchors of a quarter of the image, so only its loss is its own. */
#include "layers/head.h"

typedef struct {
    grid_settings grid;
    int max;
    float jitter, resize;
} detection_keys;

#define WEIGHT(field, what)                                                                        \
    CFG_FLOAT(grid_settings, field, .fallback = 1, CFG_RANGE(0, FLT_MAX),                          \
              .help = "the weight of " what)

static const cfg_key keys[] = {
    CFG_INT(grid_settings, side, .fallback = 7, CFG_RANGE(1, 128), .help = "cells along each side"),
    CFG_INT(grid_settings, num, .fallback = 1, CFG_RANGE(1, HEAD_MAX_SLOTS),
            .help = "boxes in a cell"),
    CFG_INT(grid_settings, classes, .fallback = 1, CFG_RANGE(1, HEAD_MAX_CLASSES),
            .help = "kinds of object"),
    CFG_FLAG(grid_settings, sqrt, .help = "sizes are square roots"),
    CFG_FLAG(grid_settings, softmax, .help = "normalise each cell's classes"),
    CFG_FLAG(grid_settings, random, .help = "give truths to any box, for the first 64,000 images"),
    CFG_FLAG(grid_settings, rescore, .help = "train confidence towards the overlap"),
    CFG_FLAG(grid_settings, forced, .help = "give small truths to box 1, and others to box 0"),
    WEIGHT(coord_scale, "boxes"),
    WEIGHT(object_scale, "confidence on a truth"),
    WEIGHT(noobject_scale, "confidence elsewhere"),
    WEIGHT(class_scale, "classes"),
    HEAD_DATA_KEYS(detection_keys),
    CFG_IGNORED("coords"),
    CFG_IGNORED("reorg"),
    {0},
};

/* A cell's classes serve each of its boxes. No gradient comes back this way. */
static int64_t slot_entry(const void *context, int64_t index)
{
    const grid_settings *s = context;
    int64_t cells = (int64_t)s->side * s->side, cell = index % cells;
    int64_t entry = index / cells % (5 + s->classes),
            slot = cell * s->num + index / cells / (5 + s->classes);
    if (entry < 4) return cells * (s->classes + s->num) + 4 * slot + entry;
    return entry == 4 ? cells * s->classes + slot : cell * s->classes + entry - 5;
}

static bool build(tensor *out, graph *g, const layer_site *at, const void *parsed)
{
    const detection_keys *k = parsed;
    const grid_settings *s = &k->grid;
    tensor in = at->previous;
    int needed = s->side * s->side * (s->classes + 5 * s->num), given = in.h * in.w * in.c;
    if (given != needed)
        return cfg_fail(g->err, at->cfg, NULL,
                        "needs %d inputs, which is %dx%dx(%d+5x%d), but gets %d\n  fix: give the "
                        "layer before it that many outputs",
                        needed, s->side, s->side, s->classes, s->num, given);
    *at->detector = (detector_traits){s->classes, k->max, k->jitter, .resize = k->resize};

    yolo_anchor anchors[2 * HEAD_MAX_SLOTS];
    for (int i = 0; i < 2 * s->num; i++) anchors[i] = (yolo_anchor){0.25f, 0.25f, i % s->num};
    yolo_settings as_yolo = {HEAD_YOLO,
                             s->classes,
                             s->num,
                             s->num,
                             .scale_x_y = 1,
                             .new_coords = true,
                             .plain_sizes = !s->sqrt,
                             .softmax = s->softmax};
    *out = graph_reshape(g, in, 1, 1, given);
    tensor slots =
        graph_gather(g, *out, s->side, s->side, s->num * (5 + s->classes), slot_entry, s);
    op outputs = {
        OP_YOLO, .in = slots, .yolo = as_yolo,
        .out = graph_tensor(g, HOME_WORKSPACE, DTYPE_F32, g->images, slots.h, slots.w, slots.c),
        .table = graph_constant(g, anchors, 1, 2 * (size_t)s->num * sizeof *anchors)};
    graph_add_head(g, outputs, (op){OP_GRID_LOSS, .in = *out, .state = g->state, .grid = *s});
    return true;
}

const layer_type detection_layer = {
    .name = "detection",
    .keys = keys,
    .keys_size = sizeof(detection_keys),
    .build = build,
};
