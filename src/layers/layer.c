/* The table of layer types, and the rules that several of them share. */
#include "layers/layer.h"

#include <strings.h>

/* Each is defined as NAME_layer, in a file of this folder. */
#define LAYER_TYPES(ROW)                                                                           \
    ROW(activation)                                                                                \
    ROW(affine)                                                                                    \
    ROW(avgpool)                                                                                   \
    ROW(batchnorm)                                                                                 \
    ROW(blend)                                                                                     \
    ROW(carry)                                                                                     \
    ROW(connected)                                                                                 \
    ROW(convolutional)                                                                             \
    ROW(cost)                                                                                      \
    ROW(crop)                                                                                      \
    ROW(detection)                                                                                 \
    ROW(correlation)                                                                               \
    ROW(dropout)                                                                                   \
    ROW(empty)                                                                                     \
    ROW(end)                                                                                       \
    ROW(flow)                                                                                      \
    ROW(gaussian_yolo)                                                                             \
    ROW(implicit)                                                                                  \
    ROW(local)                                                                                     \
    ROW(local_avgpool)                                                                             \
    ROW(maxpool)                                                                                   \
    ROW(normalization)                                                                             \
    ROW(region)                                                                                    \
    ROW(reorg)                                                                                     \
    ROW(reorg3d)                                                                                   \
    ROW(repeat)                                                                                    \
    ROW(route)                                                                                     \
    ROW(sam)                                                                                       \
    ROW(scale_channels)                                                                            \
    ROW(shortcut)                                                                                  \
    ROW(softmax)                                                                                   \
    ROW(softpool)                                                                                  \
    ROW(upsample)                                                                                  \
    ROW(yolo)

#define DECLARE(name) extern const layer_type name##_layer;
LAYER_TYPES(DECLARE)

#define ADDRESS(name) &name##_layer,
const layer_type *const layer_types[] = {LAYER_TYPES(ADDRESS) NULL};

const layer_type *layer_type_named(const char *name)
{
    for (const layer_type *const *type = layer_types; *type; type++)
        if (strcasecmp(name, (*type)->name) == 0 ||
            ((*type)->alias && strcasecmp(name, (*type)->alias) == 0))
            return *type;
    return NULL;
}

#define ACTIVATION_NAME(id, name, prefix) name,
const char *const layer_activations[] = {
    ACTIVATIONS(ACTIVATION_NAME) "normalize_channels",
    "normalize_channels_softmax",
    "normalize_channels_softmax_maxval",
    NULL,
};

tensor layer_activate(graph *g, tensor in, tensor shift, int choice)
{
    static const softmax_kind across_channels[] = {SOFTMAX_RELU, SOFTMAX_DAMPED,
                                                   SOFTMAX_DAMPED_SHIFTED};
    activation kind = choice < ACTIVATION_COUNT ? (activation)choice : ACTIVATION_LINEAR;
    tensor out =
        shift.w > 1 ? graph_batch_norm(g, in, shift, kind) : graph_activate(g, in, shift, kind);
    if (choice < ACTIVATION_COUNT) return out;
    softmax_settings softmax = {across_channels[choice - ACTIVATION_COUNT], 1, .temperature = 1};
    return graph_add(
        g, (op){OP_SOFTMAX, .out = graph_map(g, in.h, in.w, in.c), .in = out, .softmax = softmax});
}

tensor layer_shift_param(graph *g, int channels, bool batch_norm, bool adam)
{
    tensor rows = {.n = 1, .h = 1, .w = batch_norm ? NORM_ROWS : 1, .c = channels};
    return graph_param(
        g, (param){.kind = batch_norm ? PARAM_NORM : PARAM_BIAS, .shape = rows, .adam = adam});
}

tensor layer_blur(graph *g, tensor in, int antialiasing, int stride_y, int stride_x)
{
    static const float tent[] = {0.25f, 0.5f, 0.25f}, flat[] = {0.5f, 0.5f};
    const float *taps = antialiasing == 2 ? flat : tent;
    int size = antialiasing == 2 ? 2 : 3, padding = size - 2;
    tensor kernel = graph_tensor(g, HOME_PLAN, DTYPE_F32, size, size, 1, in.c);
    float *weights = graph_alloc(g, tensor_span(kernel), 1);
    if (!weights) return (tensor){0};
    for (int tap = 0; tap < size * size; tap++)
        for (int c = 0; c < in.c; c++)
            weights[tap * kernel.stride + c] = taps[tap / size] * taps[tap % size];
    graph_site(g, kernel)->contents = weights;

    conv_settings conv = {{{size, stride_y, 1, padding}, {size, stride_x, 1, padding}}, in.c};
    return graph_conv(g, in, kernel, conv, (in.h + 2 * padding - size) / stride_y + 1,
                      (in.w + 2 * padding - size) / stride_x + 1);
}

bool layer_pool_axis(window_axis *axis, int *out, const layer_site *at, int length, int size,
                     int stride, int padding, error *err)
{
    if (padding > 2 * (size - 1))
        return cfg_fail(err, at->cfg, "padding",
                        "padding=%d is too large for size=%d\n  fix: use padding=%d or less",
                        padding, size, 2 * (size - 1));
    if (length + padding < size)
        return cfg_fail(err, at->cfg, "size",
                        "size=%d does not fit a side of %d with padding=%d\n"
                        "  fix: use size=%d or less, or a larger input",
                        size, length, padding, length + padding);
    *axis = (window_axis){.size = size, .stride = stride, .dilation = 1, .padding = padding / 2};
    *out = (length + padding - size) / stride + 1;
    return true;
}
