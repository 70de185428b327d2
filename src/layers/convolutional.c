/* [convolutional]: a convolution, then batch norm or a bias, then an activation. */
#include "layers/layer.h"

#include <string.h>

typedef struct {
    int filters, size, stride, stride_x, stride_y, padding, dilation, groups;
    int batch_normalize, activation, antialiasing;
    bool pad, flipped, instance_normalize, cbn, coordconv, xnor, binary, bin_output;
    const char *share_index;
} conv_keys;

#define WINDOW CFG_RANGE(1, LAYER_MAX_WINDOW)

static const cfg_key keys[] = {
    CFG_INT(conv_keys, filters, .fallback = 1, CFG_RANGE(1, LAYER_MAX_CHANNELS),
            .help = "output channels"),
    CFG_INT(conv_keys, size, .fallback = 1, WINDOW, .help = "side of the kernel"),
    CFG_INT(conv_keys, stride, .fallback = 1, WINDOW, .help = "step between outputs"),
    CFG_INT(conv_keys, stride_x, WINDOW, .help = "the step across, if not `stride`"),
    CFG_INT(conv_keys, stride_y, WINDOW, .help = "the step down, if not `stride`"),
    CFG_FLAG(conv_keys, pad, .help = "pad by size/2, whatever `padding` says"),
    CFG_INT(conv_keys, padding, CFG_RANGE(0, LAYER_MAX_WINDOW), .help = "zeros on every side"),
    CFG_INT(conv_keys, dilation, .fallback = 1, WINDOW, .help = "step between the kernel's taps"),
    CFG_INT(conv_keys, groups, .fallback = 1, CFG_RANGE(1, LAYER_MAX_CHANNELS),
            .help = "independent runs of channels"),
    CFG_INT(conv_keys, batch_normalize, CFG_RANGE(0, 2),
            .help = "batch norm in place of a bias; 2 means `cbn`"),
    CFG_FLAG(conv_keys, cbn,
             .help = "batch norm whose statistics span a step's subdivisions so far"),
    LAYER_ACTIVATION(conv_keys, ACTIVATION_LOGISTIC),
    CFG_INT(conv_keys, antialiasing, CFG_RANGE(0, 2),
            .help = "apply the stride through a blur: 1 for 3x3, 2 for 2x2"),
    CFG_FLAG(conv_keys, flipped, .help = "the weights file has the kernel transposed"),
    CFG_FLAG(conv_keys, instance_normalize,
             .help = "bring each channel of each image to mean 0 and variance 1"),
    CFG_WORD(conv_keys, share_index,
             .help = "an earlier convolution whose parameters this one uses"),
    CFG_FLAG(conv_keys, binary,
             .help = "use only the weights' signs, and each filter's mean magnitude"),
    CFG_FLAG(conv_keys, xnor, .help = "the same, and only the inputs' signs"),
    CFG_FLAG(
        conv_keys, bin_output,
        .help =
            "with xnor, skip the activation in inference unless a later layer joins the output"),
    CFG_FLAG(conv_keys, coordconv,
             .help = "replace the first three outputs by x, y and the radius"),
    CFG_REFUSED("grad_centr", 0),
    CFG_REFUSED("assisted_excitation", 0),
    CFG_REFUSED("sway", 0),
    CFG_REFUSED("rotate", 0),
    CFG_REFUSED("stretch", 0),
    CFG_REFUSED("stretch_sway", 0),
    CFG_REFUSED("reverse", 0),
    CFG_IGNORED("angle"),
    CFG_IGNORED("dot"),
    CFG_IGNORED("stream"),
    CFG_IGNORED("wait_stream"),
    {0},
};

static bool check(const layer_site *at, const conv_keys *k, int padding, error *err)
{
    tensor in = at->previous;
    if (in.c % k->groups != 0 || k->filters % k->groups != 0)
        return cfg_fail(err, at->cfg, "groups",
                        "groups=%d does not divide both the %d input channels and filters=%d\n"
                        "  fix: use a number that does",
                        k->groups, in.c, k->filters);
    if (k->batch_normalize && k->instance_normalize)
        return cfg_fail(
            err, at->cfg, "instance_normalize",
            "has two kinds of normalisation\n  fix: delete batch_normalize or instance_normalize");
    if (k->size > 1 && k->dilation > 1 && 2 * padding != k->size - 1)
        return cfg_fail(err, at->cfg, "dilation",
                        "dilation=%d needs an odd size and padding of half of it\n"
                        "  fix: use an odd size with pad=1",
                        k->dilation);
    if (MIN(in.h, in.w) + 2 * padding < k->size + (k->antialiasing == 2))
        return cfg_fail(err, at->cfg, "size",
                        "size=%d does not fit its input of %dx%d\n"
                        "  fix: add pad=1, or use a larger input",
                        k->size, in.w, in.h);
    return true;
}

/* Makes the layer that share_index names the owner of the parameters. */
static bool share_parameters(graph *g, const layer_site *at, const conv_keys *k, tensor shape)
{
    int index = 0;
    if (!layer_find_index(&index, at, "share_index", k->share_index, g->err)) return false;
    const param *kernel = index < at->index ? graph_find_param(g, index, PARAM_KERNEL) : NULL;
    if (!kernel || kernel->connected)
        return cfg_fail(g->err, at->cfg, "share_index",
                        "share_index=%s is not an earlier convolution with its own weights\n  fix: "
                        "name one that is",
                        k->share_index);
    bool same_shift =
        graph_find_param(g, index, k->batch_normalize ? PARAM_NORM : PARAM_BIAS) != NULL;
    if (!same_shift || kernel->shape.n != shape.n || kernel->shape.w != shape.w ||
        kernel->shape.c != shape.c)
        return cfg_fail(
            g->err, at->cfg, "share_index",
            "has other weights than the layer on line %d, which it shares them with\n"
            "  fix: give both the same filters, size, batch_normalize and input channels",
            at->sections[index].line);
    g->param_owner = index;
    return true;
}

/* Darknet's bit-packed inference, which its GPU uses from 32 channels on, pads with -1. Training
 * pads with 0. */
static tensor signs_of(graph *g, tensor in, window *w)
{
    int rim = !g->training && in.c >= 32 ? w->x.padding : 0;
    affine_settings levels = rim ? (affine_settings){2, 0} : (affine_settings){1, -1};
    tensor signs = graph_add(
        g, (op){OP_SIGN, .out = graph_map(g, in.h, in.w, in.c), .in = in, .affine = levels});
    if (!rim) return signs;
    w->y.padding = w->x.padding = 0;
    tensor padded = graph_map(g, in.h + 2 * rim, in.w + 2 * rim, in.c);
    return graph_affine(g, graph_add(g, (op){OP_CROP, .out = padded, .in = signs}), 1, -1);
}

/* The coordinates run from -1 to nearly 1. */
static tensor with_coordinates(graph *g, tensor in)
{
    int count = MIN(in.c, 3);
    tensor grid = graph_tensor(g, HOME_PLAN, DTYPE_F32, 1, in.h, in.w, count);
    float *cell = graph_alloc(g, tensor_span(grid), 1);
    if (!cell) return (tensor){0};
    graph_site(g, grid)->contents = cell;
    for (int y = 0; y < in.h; y++)
        for (int x = 0; x < in.w; x++, cell += grid.stride) {
            float u = 2.0f * (float)x / (float)in.w - 1, v = 2.0f * (float)y / (float)in.h - 1;
            memcpy(cell, (float[]){u, v, hypotf(u, v)}, (size_t)count * sizeof *cell);
        }
    tensor front = graph_fit_channels(g, graph_for_each_image(g, grid), in.c);
    if (count == in.c) return front;
    return graph_add(g, (op){OP_COPY, .out = graph_map(g, in.h, in.w, in.c), .in = in,
                             .addend = front, .copy = {count, count, in.c - count}});
}

static bool build(tensor *out, graph *g, const layer_site *at, const void *parsed)
{
    conv_keys own = *(const conv_keys *)parsed, *k = &own;
    if (k->xnor) k->groups = 1;
    if (k->cbn) k->batch_normalize = 2;
    if (k->xnor && k->bin_output && !g->training && !layer_is_joined(at))
        k->activation = ACTIVATION_LINEAR;
    tensor in = at->previous;
    int padding = k->pad ? k->size / 2 : k->padding;
    if (!check(at, k, padding, g->err)) return false;
    if (k->batch_normalize == 2 && g->training && g->other_images)
        return cfg_fail(g->err, at->cfg, k->cbn ? "cbn" : "batch_normalize",
                        "takes statistics across subdivisions, which ranks cannot share\n"
                        "  fix: use batch_normalize=1 without cbn, or train on one GPU");

    int stride_y = k->stride_y ? k->stride_y : k->stride;
    int stride_x = k->stride_x ? k->stride_x : k->stride;
    int dilation = k->size == 1 ? 1 : k->dilation;
    window_axis y = {k->size, k->antialiasing ? 1 : stride_y, dilation, padding * dilation};
    window_axis x = {k->size, k->antialiasing ? 1 : stride_x, dilation, padding * dilation};
    int h = (in.h + 2 * padding - k->size) / y.stride + 1;
    int w = (in.w + 2 * padding - k->size) / x.stride + 1;

    tensor shape = {.n = k->size, .h = k->size, .w = in.c / k->groups, .c = k->filters};
    if (k->share_index && !share_parameters(g, at, k, shape)) return false;
    tensor shift = layer_shift_param(g, k->filters, k->batch_normalize, true);
    tensor kernel = graph_param(
        g, (param){.kind = PARAM_KERNEL, .shape = shape, .transposed = k->flipped, .adam = true});
    conv_settings conv = {{y, x}, k->groups};
    if (k->xnor) in = signs_of(g, in, &conv.window);
    if (k->xnor || k->binary) kernel = graph_binarise(g, kernel);
    tensor sums = graph_conv(g, in, kernel, conv, h, w);
    if (k->instance_normalize) /* which cancels the bias, though a weights file has one */
        shift = graph_instance_norm(g, k->filters);
    if (k->batch_normalize == 2) shift = graph_cross_batch_stats(g, sums, shift);
    *out = layer_activate(g, sums, shift, k->activation);
    if (k->antialiasing) *out = layer_blur(g, *out, k->antialiasing, stride_y, stride_x);
    if (k->coordconv) *out = with_coordinates(g, *out);
    return true;
}

const layer_type convolutional_layer = {
    .name = "convolutional",
    .alias = "conv",
    .keys = keys,
    .keys_size = sizeof(conv_keys),
    .build = build,
};
