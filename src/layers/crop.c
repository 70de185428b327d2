/* [crop]: the middle of the input, or in training a random part, brought from 0..1 to -1..1. */
#include "layers/layer.h"

typedef struct {
    int crop_width, crop_height;
    float angle, saturation, exposure, shift;
    bool flip, noadjust;
} crop_keys;

#define SIDE .fallback = 1, CFG_RANGE(1, INT_MAX)
#define FACTOR .fallback = 1, CFG_RANGE(0.01, 100)

static const cfg_key keys[] = {
    CFG_INT(crop_keys, crop_width, SIDE, .help = "of the output"),
    CFG_INT(crop_keys, crop_height, SIDE, .help = "of the output"),
    CFG_FLAG(crop_keys, flip, .help = "mirror half of the training images"),
    CFG_FLOAT(crop_keys, angle, CFG_RANGE(-360, 360), .help = "the largest rotation, in degrees"),
    CFG_FLOAT(crop_keys, saturation, FACTOR, .help = "the largest factor"),
    CFG_FLOAT(crop_keys, exposure, FACTOR, .help = "the largest factor"),
    CFG_FLOAT(crop_keys, shift, .help = "the range of what is added to each colour"),
    CFG_FLAG(crop_keys, noadjust, .help = "keep the values' range"),
    {0},
};

static bool build(tensor *out, graph *g, const layer_site *at, const void *parsed)
{
    const crop_keys *k = parsed;
    tensor in = at->previous;
    if (k->crop_width > in.w || k->crop_height > in.h)
        return cfg_fail(g->err, at->cfg, k->crop_width > in.w ? "crop_width" : "crop_height",
                        "cannot cut %dx%d from %dx%d\n  fix: use a smaller crop, or a larger input",
                        k->crop_width, k->crop_height, in.w, in.h);
    crop_settings crop = {
        k->angle * (float)M_PI / 180, k->saturation, k->exposure, k->shift, k->flip, g->pass.count};
    *out = graph_map(g, k->crop_height, k->crop_width, in.c);
    graph_add(g, (op){OP_CROP, .out = *out, .in = in, .state = g->state, .crop = crop});
    if (!k->noadjust) *out = graph_affine(g, *out, 2, -1);
    return true;
}

const layer_type crop_layer = {
    .name = "crop",
    .keys = keys,
    .keys_size = sizeof(crop_keys),
    .build = build,
};
