/* [shortcut]: the previous layer plus earlier ones, with trained weights if asked. */
#include "layers/layer.h"

typedef struct {
    cfg_words from;
    int activation;
    enum { WEIGHTS_NONE, PER_FEATURE, PER_LAYER, PER_CHANNEL } weights_type;
    int weights_normalization;
    float alpha, beta;
} shortcut_keys;

static const char *const type_names[] = {"none", "per_feature", "per_layer", "per_channel", NULL};
static const char *const normalization_names[] = {"none", "relu", "avg_relu", "softmax", NULL};
static const share_kind normalizations[] = {SHARE_PLAIN, SHARE_RELU, SHARE_RELU, SHARE_SOFTMAX};

static const cfg_key keys[] = {
    CFG_WORDS(shortcut_keys, from, .required = true, .help = "the layers to add"),
    LAYER_ACTIVATION(shortcut_keys, ACTIVATION_LINEAR),
    CFG_CHOICE(shortcut_keys, weights_type, .choices = type_names,
               .help = "a trained weight for each input, or for each of its channels"),
    CFG_CHOICE(shortcut_keys, weights_normalization, .choices = normalization_names,
               .help = "how the weights are made to sum to 1"),
    CFG_FLOAT(shortcut_keys, alpha, .fallback = 1,
              .help =
                  "what the previous layer is multiplied by, where the first of `from` meets it"),
    CFG_FLOAT(shortcut_keys, beta, .fallback = 1,
              .help = "what the earlier layers are multiplied by"),
    {0},
};

typedef struct {
    tensor source, out;
} resampling;

/* The original Darknet's rule, which its ResNet cfgs rely on: cell (0, 0) of each block of the
 * larger map meets one cell of the smaller. */
static int64_t matching_cell(const void *context, int64_t index)
{
    const resampling *r = context;
    int64_t x = index % r->out.w * r->source.w, y = index / r->out.w % r->out.h * r->source.h;
    int64_t c = index / r->out.w / r->out.h;
    if (c >= r->source.c || x % r->out.w != 0 || y % r->out.h != 0) return -1;
    return (c * r->source.h + y / r->out.h) * r->source.w + x / r->out.w;
}

static bool is_enlargement(tensor large, tensor small)
{
    int factor = large.w / small.w;
    return factor > 1 && large.w == small.w * factor && large.h == (int64_t)small.h * factor;
}

static bool find_source(tensor *source, graph *g, const layer_site *at, const char *reference)
{
    tensor base = at->previous;
    if (!layer_find_output(source, at, "from", reference, g->err)) return false;
    if (!is_enlargement(*source, base) && !is_enlargement(base, *source))
        return layer_check_same_size(at, "from", base, *source, g->err);
    *source = graph_gather(g, *source, base.h, base.w, base.c, matching_cell,
                           &(resampling){*source, base});
    return true;
}

static int64_t own_cell_if_met(const void *context, int64_t index)
{
    return matching_cell(context, index) < 0 ? -1 : index;
}

static bool scale_previous(tensor *out, graph *g, const layer_site *at, const shortcut_keys *k)
{
    tensor source, base = *out = at->previous;
    if (k->alpha == 1) return true;
    if (!layer_find_output(&source, at, "from", k->from.items[0], g->err)) return false;
    if (source.w >= base.w && source.c >= base.c) {
        *out = graph_affine(g, base, k->alpha, 0);
        return true;
    }
    tensor met =
        graph_gather(g, base, base.h, base.w, base.c, own_cell_if_met, &(resampling){source, base});
    *out = graph_sum(g, base, graph_affine(g, met, k->alpha - 1, 0));
    return true;
}

static tensor weigh(graph *g, tensor in, tensor weights, share_settings share)
{
    tensor factor = graph_tensor(g, HOME_WORKSPACE, DTYPE_F32, 1, 1, 1, weights.c);
    graph_add(g, (op){OP_SHARE, .out = factor, .in = weights, .share = share});
    return graph_multiply(g, in, factor);
}

static bool build(tensor *out, graph *g, const layer_site *at, const void *parsed)
{
    const shortcut_keys *k = parsed;
    share_kind kind = normalizations[k->weights_normalization];
    tensor sum, weights = {0};
    if (!scale_previous(&sum, g, at, k)) return false;
    if (k->weights_type != WEIGHTS_NONE) {
        tensor rows = {.n = 1,
                       .h = 1,
                       .w = k->from.count + 1,
                       .c = k->weights_type == PER_CHANNEL ? sum.c : 1};
        weights = graph_param(g, (param){.kind = PARAM_SHARES, .shape = rows});
        sum = weigh(g, sum, weights, (share_settings){kind, 0});
    }
    for (int i = 0; i < k->from.count && !g->failed; i++) {
        tensor source;
        if (!find_source(&source, g, at, k->from.items[i])) return false;
        if (tensor_exists(weights))
            source = weigh(g, graph_fit_channels(g, source, sum.c), weights,
                           (share_settings){kind, i + 1});
        sum = graph_sum(g, sum, graph_affine(g, source, k->beta, 0));
    }
    *out = layer_activate(g, sum, (tensor){0}, k->activation);
    return true;
}

const layer_type shortcut_layer = {
    .name = "shortcut",
    .keys = keys,
    .keys_size = sizeof(shortcut_keys),
    .build = build,
};
