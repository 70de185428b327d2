/* [flow]: an optical flow head. The previous layer says where each pixel of the first frame has
 * gone in the second. In a [repeat] block, every run is trained and the last is the answer. */
#include "layers/layer.h"

typedef struct {
    flow_distance_kind loss;
    float gamma, max_flow, resize;
} flow_keys;

static const char *const loss_names[] = {"epe", "l1", NULL};

static const cfg_key keys[] = {
    CFG_CHOICE(flow_keys, loss, .choices = loss_names,
               .help = "the end-point error, or the mean absolute error of the two channels"),
    CFG_FLOAT(flow_keys, gamma, .fallback = 0.8, CFG_RANGE(0, 1),
              .help = "in a [repeat] block, the weight of a run's loss against the next one's"),
    CFG_FLOAT(flow_keys, max_flow, .fallback = 400, CFG_RANGE(1e-6, FLT_MAX),
              .help = "pixels that move this far are not trained on"),
    CFG_FLOAT(flow_keys, resize, .fallback = 1, CFG_RANGE(1, 100),
              .help = "how far training crops zoom, in or out"),
    {0},
};

static bool check(const layer_site *at, error *err)
{
    tensor in = at->previous;
    if (at->image.c != PAIR_CHANNELS)
        return cfg_fail(err, at->net, "channels",
                        "has channels=%d, but the [flow] on line %d needs two colour frames\n"
                        "  fix: write channels=%d",
                        at->image.c, at->cfg->line, PAIR_CHANNELS);
    if (in.c != 2)
        return cfg_fail(err, at->cfg, NULL,
                        "follows a layer of %d channels, but a flow has 2\n"
                        "  fix: give the last convolution filters=2",
                        in.c);
    return (in.w == at->image.w && in.h == at->image.h) ||
           cfg_fail(err, at->cfg, NULL,
                    "follows a map of %dx%d, but the input is %dx%d\n"
                    "  fix: put an [upsample] before it, and make the width and height multiples "
                    "of its stride",
                    in.w, in.h, at->image.w, at->image.h);
}

static bool build(tensor *out, graph *g, const layer_site *at, const void *parsed)
{
    const flow_keys *k = parsed;
    if (!check(at, g->err)) return false;
    at->detector->resize = k->resize;
    int runs_left = at->loop->times - 1 - at->loop->run;
    if (runs_left > 0 && !g->training) return true;

    flow_settings loss = {k->loss, powf(k->gamma, (float)runs_left), k->max_flow};
    *out = graph_exact(g, at->previous);
    /* The outputs are the input as it is, so their op has no `out` and is pruned. */
    graph_add_head(g, (op){OP_COPY, .in = *out}, (op){OP_FLOW_LOSS, .flow = loss});
    return true;
}

const layer_type flow_layer = {
    .name = "flow",
    .keys = keys,
    .keys_size = sizeof(flow_keys),
    .build = build,
};
