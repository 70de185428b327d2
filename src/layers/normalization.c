/* [normalization]: AlexNet's local response norm. A fixed 1x1 convolution sums the squares of
 * neighbouring channels. */
#include "layers/layer.h"

typedef struct {
    int size;
    float alpha, beta, kappa;
} norm_keys;

static const cfg_key keys[] = {
    CFG_INT(norm_keys, size, .fallback = 5, CFG_RANGE(1, LAYER_MAX_WINDOW),
            .help = "channels in a sum of squares"),
    CFG_FLOAT(norm_keys, alpha, .fallback = 1e-4, CFG_RANGE(0, FLT_MAX),
              .help = "what the sum is multiplied by"),
    CFG_FLOAT(norm_keys, kappa, .fallback = 1, CFG_RANGE(1e-6, FLT_MAX),
              .help = "what is then added"),
    CFG_FLOAT(norm_keys, beta, .fallback = 0.75,
              .help = "the power of that, by which the input is divided"),
    {0},
};

static tensor band_of_ones(graph *g, int channels, int size)
{
    tensor kernel = graph_tensor(g, HOME_PLAN, DTYPE_F32, 1, 1, channels, channels);
    float *weights = graph_alloc(g, tensor_span(kernel), 1);
    if (!weights) return (tensor){0};
    for (int c = 0; c < channels; c++)
        for (int j = MAX(c - (size - 1) / 2, 0); j <= MIN(c + size / 2, channels - 1); j++)
            weights[(size_t)j * (size_t)kernel.stride + (size_t)c] = 1;
    graph_site(g, kernel)->contents = weights;
    return kernel;
}

static bool build(tensor *out, graph *g, const layer_site *at, const void *parsed)
{
    const norm_keys *k = parsed;
    tensor in = at->previous;
    conv_settings pointwise = {{{1, 1, 1, 0}, {1, 1, 1, 0}}, .groups = 1};
    tensor squares = graph_multiply(g, graph_affine(g, in, k->alpha, 0), in);
    tensor sums = graph_conv(g, squares, band_of_ones(g, in.c, k->size), pointwise, in.h, in.w);
    tensor base = graph_affine(g, sums, 1, k->kappa), factor = graph_map(g, in.h, in.w, in.c);
    graph_add(g, (op){OP_POWER, .out = factor, .in = base, .power = {1, -k->beta}});
    *out = graph_multiply(g, in, factor);
    return true;
}

const layer_type normalization_layer = {
    .name = "normalization",
    .alias = "lrn",
    .keys = keys,
    .keys_size = sizeof(norm_keys),
    .build = build,
};
