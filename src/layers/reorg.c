/* [reorg3d] moves each block of pixels into channels. [reorg], of YOLOv2, gives the same shape in
 * an order of its own, which trained weights depend on. */
#include "layers/layer.h"

typedef struct {
    int stride;
    bool reverse;
} reorg_keys;

static const cfg_key keys[] = {
    CFG_INT(reorg_keys, stride, .fallback = 1, CFG_RANGE(1, 32), .help = "side of a block"),
    CFG_FLAG(reorg_keys, reverse, .help = "move channels into pixels instead"),
    {0},
};

/* Pairs the cells of a deep map, c x h x w, with those of a wide one, c/s² x hs x ws. */
typedef struct {
    int64_t c, h, w, s;
} blocks;

static int64_t wide_index(const void *context, int64_t deep)
{
    const blocks *b = context;
    int64_t x = deep % b->w, y = deep / b->w % b->h, channel = deep / b->w / b->h;
    int64_t channels = b->c / (b->s * b->s), cell = channel / channels;
    int64_t row = (channel % channels * b->h + y) * b->s + cell / b->s;
    return (row * b->w + x) * b->s + cell % b->s;
}

static int64_t deep_index(const void *context, int64_t wide)
{
    const blocks *b = context;
    int64_t x = wide % (b->w * b->s), row = wide / (b->w * b->s), y = row % (b->h * b->s);
    int64_t cell = y % b->s * b->s + x % b->s;
    int64_t channel = cell * (b->c / (b->s * b->s)) + row / (b->h * b->s);
    return (channel * b->h + y / b->s) * b->w + x / b->s;
}

/* Darknet indexes [reorg] by its input's shape and [reorg3d] by its output's, in both directions.
 */
static bool build(tensor *out, graph *g, const layer_site *at, const reorg_keys *k, bool of_input)
{
    tensor in = at->previous;
    int s = k->stride, area = s * s;
    int multiple = k->reverse && !of_input ? area * area : k->reverse || of_input ? area : 1;
    if (in.c % multiple != 0)
        return cfg_fail(g->err, at->cfg, "stride",
                        "stride=%d needs a multiple of %d channels, not %d\n"
                        "  fix: change the filters of the layer before it",
                        s, multiple, in.c);
    if (!k->reverse && (in.h % s != 0 || in.w % s != 0))
        return cfg_fail(g->err, at->cfg, "stride",
                        "stride=%d does not divide a map of %dx%d\n"
                        "  fix: change width and height in [net]",
                        s, in.w, in.h);
    int h = k->reverse ? in.h * s : in.h / s, w = k->reverse ? in.w * s : in.w / s;
    int c = k->reverse ? in.c / area : (int)MIN((int64_t)in.c * area, INT_MAX);
    blocks deep = of_input ? (blocks){in.c, in.h, in.w, s} : (blocks){c, h, w, s};
    *out = graph_gather(g, in, h, w, c, k->reverse ? deep_index : wide_index, &deep);
    return true;
}

static bool build_yolov2(tensor *out, graph *g, const layer_site *at, const void *parsed)
{
    return build(out, g, at, parsed, true);
}

static bool build_3d(tensor *out, graph *g, const layer_site *at, const void *parsed)
{
    return build(out, g, at, parsed, false);
}

const layer_type reorg_layer = {
    .name = "reorg",
    .keys = keys,
    .keys_size = sizeof(reorg_keys),
    .build = build_yolov2,
};

const layer_type reorg3d_layer = {
    .name = "reorg3d",
    .keys = keys,
    .keys_size = sizeof(reorg_keys),
    .build = build_3d,
};
