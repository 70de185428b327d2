/* The ops of inference, in ONNX's operators. */
#include "export/exporter.h"

/* Our windows leave the padding at the end to the size of the output. Some importers want it to
 * equal that at the start, so it does wherever that gives the size. */
static int end_padding(window_axis a, int inputs, int outputs)
{
    int least = (outputs - 1) * a.stride + (a.size - 1) * a.dilation + 1 - a.padding - inputs;
    return MIN(MAX(a.padding, least), least + a.stride - 1);
}

static onnx_value set_window(onnx *m, onnx_value node, window w, const op *o)
{
    onnx_set_ints(m, node, "kernel_shape", INTS(w.y.size, w.x.size));
    onnx_set_ints(m, node, "strides", INTS(w.y.stride, w.x.stride));
    return onnx_set_ints(m, node, "pads",
                         INTS(w.y.padding, w.x.padding, end_padding(w.y, o->in.h, o->out.h),
                              end_padding(w.x, o->in.w, o->out.w)));
}

static onnx_value conv(exporter *e, const op *o)
{
    onnx *m = e->model;
    window w = o->conv.window;
    bool biased = tensor_exists(o->bias);
    onnx_value operands[] = {export_read(e, o->in), export_kernel(e, o->weights),
                             biased ? export_row(e, o->bias, 0, INTS(o->out.c)) : 0};
    onnx_value node = set_window(m, onnx_node(m, "Conv", operands, 2 + biased), w, o);
    onnx_set_ints(m, node, "dilations", INTS(w.y.dilation, w.x.dilation));
    return onnx_set_int(m, node, "group", o->conv.groups);
}

static onnx_value instance_norm(onnx *m, onnx_value x, int channels)
{
    float *ones = onnx_alloc(m, (size_t)channels, sizeof *ones);
    float *zeros = onnx_alloc(m, (size_t)channels, sizeof *zeros);
    for (int c = 0; ones && c < channels; c++) ones[c] = 1;
    x = NODE(m, "InstanceNormalization", x, onnx_floats(m, ones, INTS(channels)),
             onnx_floats(m, zeros, INTS(channels)));
    return onnx_set_float(m, x, "epsilon", NORM_EPSILON);
}

static onnx_value normalise(exporter *e, const op *o)
{
    onnx *m = e->model;
    onnx_value x = export_read(e, o->in);
    int_list shape = INTS(o->in.c, 1, 1);
    if (tensor_exists(o->bias)) return NODE(m, "Add", x, export_row(e, o->bias, 0, shape));
    if (!tensor_exists(o->stats)) return x;
    if (graph_site(e->graph, o->stats)->home == HOME_WORKSPACE) return instance_norm(m, x, o->in.c);
    x = NODE(m, "Mul", x, export_row(e, o->stats, STAT_SCALE, shape));
    return NODE(m, "Add", x, export_row(e, o->stats, STAT_SHIFT, shape));
}

static onnx_value pool(exporter *e, const op *o)
{
    onnx *m = e->model;
    pool_settings s = o->pool;
    if (s.kind == POOL_SOFT) return onnx_affine(m, export_softpool(e, o), s.scale, 0);
    onnx_value x = export_read(e, o->in);
    window w = s.window;
    bool whole = w.y.size == o->in.h && w.x.size == o->in.w && o->out.h * o->out.w == 1 &&
                 w.y.padding + w.x.padding == 0;
    if (s.kind == POOL_MAX)
        x = set_window(m, NODE(m, "MaxPool", x), w, o);
    else if (whole)
        x = NODE(m, "GlobalAveragePool", x);
    else
        x = onnx_set_int(m, set_window(m, NODE(m, "AveragePool", x), w, o), "count_include_pad",
                         s.kind == POOL_SUM);
    return onnx_affine(m, x, s.scale * (s.kind == POOL_SUM ? (float)w.y.size * w.x.size : 1), 0);
}

static onnx_value enlarge(exporter *e, tensor from, tensor to, const char *mode, const char *rule)
{
    onnx *m = e->model;
    float *scales = onnx_alloc(m, 4, sizeof *scales);
    if (!scales) return 0;
    scales[0] = scales[1] = 1;
    scales[2] = (float)to.h / (float)from.h;
    scales[3] = (float)to.w / (float)from.w;
    onnx_value node = NODE(m, "Resize", export_read(e, from), 0, onnx_floats(m, scales, INTS(4)));
    onnx_set_text(m, node, "coordinate_transformation_mode", rule);
    onnx_set_text(m, node, "nearest_mode", "floor");
    return onnx_set_text(m, node, "mode", mode);
}

static onnx_value upsample(exporter *e, const op *o)
{
    onnx_value x = enlarge(e, o->grad, o->out, "nearest", "asymmetric");
    return onnx_affine(e->model, x, o->pool.scale, 0);
}

static onnx_value resize(exporter *e, const op *o)
{
    const char *rule = o->resize.corners ? "align_corners" : "half_pixel";
    return onnx_affine(e->model, enlarge(e, o->in, o->out, "linear", rule), o->resize.scale, 0);
}

/* A middle that lies between pixels is the mean of two. */
static onnx_value crop(exporter *e, const op *o)
{
    onnx *m = e->model;
    int spare_y = o->in.h - o->out.h, spare_x = o->in.w - o->out.w;
    int top = -(spare_y >> 1), left = -(spare_x >> 1);
    onnx_value x =
        NODE(m, "Pad", export_read(e, o->in), onnx_list(m, INTS(0, 0, top, left, 0, 0, top, left)));
    if (!((spare_y | spare_x) & 1)) return x;
    return onnx_set_ints(m, NODE(m, "AveragePool", x), "kernel_shape",
                         INTS(1 + (spare_y & 1), 1 + (spare_x & 1)));
}

static onnx_value gather(exporter *e, const op *o)
{
    onnx *m = e->model;
    tensor in = o->in, out = o->out;
    int area = out.h * out.w, count = area * out.c, inputs = in.h * in.w * in.c;
    const int32_t *table = graph_site(e->graph, o->table)->contents;
    int32_t *indices = onnx_alloc(m, (size_t)count, sizeof *indices);
    bool moves = count != inputs, pads = false;
    for (int i = 0; indices && i < count; i++) {
        int source = table[i % area * out.c + i / area];
        indices[i] = source < 0 ? inputs : source % in.c * in.h * in.w + source / in.c;
        moves |= indices[i] != i;
        pads |= source < 0;
    }
    onnx_value x = export_read(e, in);
    if (moves) x = NODE(m, "Flatten", x);
    if (pads) x = NODE(m, "Pad", x, onnx_list(m, INTS(0, 0, 0, 1)));
    if (moves) x = onnx_gather(m, x, 1, onnx_indices(m, indices, INTS(count)));
    return onnx_reshape(m, x, INTS(0, out.c, out.h, out.w));
}

static onnx_value affine(exporter *e, const op *o)
{
    return onnx_affine(e->model, export_read(e, o->in), o->affine.scale, o->affine.shift);
}

static onnx_value multiply(exporter *e, const op *o)
{
    return NODE(e->model, "Mul", export_read(e, o->in), export_read(e, o->other));
}

static onnx_value power(exporter *e, const op *o)
{
    onnx *m = e->model;
    onnx_value x = NODE(m, "Pow", export_read(e, o->in), onnx_scalar(m, o->power.exponent));
    if (tensor_exists(o->other)) x = NODE(m, "Mul", x, export_read(e, o->other));
    return onnx_affine(m, x, o->power.gain, 0);
}

static onnx_value sign(exporter *e, const op *o)
{
    onnx *m = e->model;
    onnx_value positive = NODE(m, "Greater", export_read(e, o->in), onnx_scalar(m, 0));
    return NODE(m, "Where", positive, onnx_scalar(m, o->affine.scale),
                onnx_scalar(m, o->affine.shift));
}

static onnx_value (*const forms[OP_KIND_COUNT])(exporter *, const op *) = {
    [OP_CONV] = conv,
    [OP_ACTIVATE] = normalise,
    [OP_POOL] = pool,
    [OP_POOL_GRAD] = upsample,
    [OP_CORRELATE] = export_correlation,
    [OP_VOLUME_POOL] = export_softpool,
    [OP_AFFINE] = affine,
    [OP_POWER] = power,
    [OP_SIGN] = sign,
    [OP_CROP] = crop,
    [OP_RESIZE] = resize,
    [OP_MULTIPLY] = multiply,
    [OP_GATHER] = gather,
    [OP_SOFTMAX] = export_softmax,
    [OP_TREE] = export_tree,
    [OP_YOLO] = export_head,
};

const char *export_obstacle(const op *o)
{
    if (o->kind == OP_YOLO && o->yolo.tree) return "tree=";
    bool known = forms[o->kind] || o->kind == OP_COPY || !tensor_exists(o->out);
    return known ? NULL : op_name(o->kind);
}

void export_op(exporter *e, const op *o)
{
    /* InstanceNormalization takes its own moments, and a flow head has nothing to do. */
    if (!tensor_exists(o->out)) return;
    onnx_set_layer(e->model, o->layer);
    if (o->kind == OP_COPY) {
        export_copy(e, o);
        return;
    }
    onnx_value x = export_activation(e->model, forms[o->kind](e, o), o->activation);
    if (tensor_exists(o->addend)) x = NODE(e->model, "Add", x, export_read(e, o->addend));
    export_write(e, o->out, x);
}
