/* [carry]: state that a [repeat] block hands from each run to the next. */
#include "layers/layer.h"

typedef struct {
    const char *from, *next;
    int zeros;
    bool gradient, fp32;
} carry_keys;

static const cfg_key keys[] = {
    CFG_WORD(carry_keys, from, .required = true,
             .help = "the layer that gives the first run its state"),
    CFG_WORD(carry_keys, next, .required = true,
             .help = "the layer whose latest output the later runs get"),
    CFG_INT(carry_keys, zeros, CFG_RANGE(0, LAYER_MAX_CHANNELS),
            .help = "start from this many channels of 0, of the size of `from`"),
    CFG_FLAG(carry_keys, gradient, .fallback = 1,
             .help = "0 makes the state a constant to the backward pass"),
    CFG_FLAG(carry_keys, fp32, .help = "keep the state, and sums with it, in fp32"),
    {0},
};

static bool build(tensor *out, graph *g, const layer_site *at, const void *parsed)
{
    const carry_keys *k = parsed;
    if (!at->loop->results)
        return cfg_fail(g->err, at->cfg, NULL,
                        "is in no block\n  fix: put it between [repeat] and [end]");
    tensor state;
    int next = 0;
    if (!layer_find_output(&state, at, "from", k->from, g->err) ||
        !layer_find_index(&next, at, "next", k->next, g->err))
        return false;
    if (at->loop->run > 0)
        state = next == LAYER_IMAGE ? at->image : at->outputs[next];
    else if (k->zeros)
        state = graph_zeros(g, k->fp32 ? DTYPE_F32 : g->type, state.h, state.w, k->zeros);
    if (!tensor_exists(state) && !g->failed)
        return cfg_fail(g->err, at->cfg, "next",
                        "next=%s is a head, or comes after the block\n  fix: name another layer",
                        k->next);
    state = k->fp32 ? graph_widen(g, state) : graph_exact(g, state);
    *out = k->gradient ? state : graph_detach(g, state);
    return true;
}

const layer_type carry_layer = {
    .name = "carry",
    .keys = keys,
    .keys_size = sizeof(carry_keys),
    .ignores_previous = true,
    .build = build,
};
