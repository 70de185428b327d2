/* [upsample]: each pixel repeated or interpolated, or with a negative stride, each block summed. */
#include "layers/layer.h"

typedef struct {
    int stride;
    float scale;
    enum { NEAREST, BILINEAR, BILINEAR_CORNERS } mode;
} upsample_keys;

static const char *const mode_names[] = {"nearest", "bilinear", "bilinear_corners", NULL};

static const cfg_key keys[] = {
    CFG_INT(upsample_keys, stride, .fallback = 2, CFG_RANGE(-LAYER_MAX_WINDOW, LAYER_MAX_WINDOW),
            .help = "how many times larger; negative for smaller"),
    CFG_FLOAT(upsample_keys, scale, .fallback = 1, .help = "what the output is multiplied by"),
    CFG_CHOICE(upsample_keys, mode, .choices = mode_names,
               .help =
                   "bilinear lines up the edges of the maps, bilinear_corners their corner pixels"),
    {0},
};

static bool build(tensor *out, graph *g, const layer_site *at, const void *parsed)
{
    const upsample_keys *k = parsed;
    tensor in = at->previous;
    if (k->stride > 0) {
        resize_settings resize = {k->scale, k->mode == BILINEAR_CORNERS};
        *out = k->mode == NEAREST ? graph_upsample(g, in, k->stride, k->scale)
                                  : graph_resize(g, in, resize, in.h * k->stride, in.w * k->stride);
        return true;
    }
    if (k->mode != NEAREST)
        return cfg_fail(g->err, at->cfg, "mode",
                        "can only enlarge with mode=%s\n  fix: use a stride above 0",
                        mode_names[k->mode]);
    int side = -k->stride;
    if (side == 0 || side > MIN(in.h, in.w))
        return cfg_fail(g->err, at->cfg, "stride",
                        "stride=%d leaves nothing of a %dx%d map\n  fix: use stride=2 to double it",
                        k->stride, in.w, in.h);
    window blocks = {{side, side, 1, 0}, {side, side, 1, 0}};
    *out = graph_pool(g, in, (pool_settings){blocks, POOL_SUM, .scale = k->scale}, in.h / side,
                      in.w / side);
    return true;
}

const layer_type upsample_layer = {
    .name = "upsample",
    .keys = keys,
    .keys_size = sizeof(upsample_keys),
    .build = build,
};
