/* From our tensors, which are channels last and may be parts of one another, to a model's values.
 */
#include "export/exporter.h"

#include <string.h>

static channel_source *channels_of(exporter *e, tensor t)
{
    int first = 0;
    tensor root = graph_root(e->graph, t, &first);
    tensor_record *record = &e->tensors[root.id];
    if (!record->channels)
        record->channels = onnx_alloc(e->model, (size_t)root.c, sizeof *record->channels);
    return record->channels ? record->channels + first : NULL;
}

onnx_value export_zeros(exporter *e, tensor like, int channels)
{
    onnx *m = e->model;
    onnx_value sides[] = {onnx_slice(m, NODE(m, "Shape", e->input), 0, 0, 1),
                          onnx_list(m, INTS(channels, like.h, like.w))};
    return NODE(m, "ConstantOfShape", onnx_concat(m, sides, 2, 0));
}

static bool continues(channel_source before, channel_source next)
{
    return next.value == before.value && (!next.value || next.index == before.index + 1);
}

static onnx_value assemble(exporter *e, const channel_source *channels, tensor shape)
{
    int runs = 1;
    for (int c = 1; channels && c < shape.c; c++) runs += !continues(channels[c - 1], channels[c]);
    onnx_value *parts = onnx_alloc(e->model, (size_t)runs, sizeof *parts);
    if (!channels || !parts) return 0;
    for (int run = 0, c = 0; run < runs; run++) {
        channel_source first = channels[c];
        int count = 1;
        while (++c < shape.c && continues(channels[c - 1], channels[c])) count++;
        if (!first.value)
            parts[run] = export_zeros(e, shape, count);
        else if (count < first.value_channels)
            parts[run] = onnx_slice(e->model, first.value, 1, first.index, first.index + count);
        else
            parts[run] = first.value;
    }
    return onnx_concat(e->model, parts, runs, 1);
}

static bool is_constant(const exporter *e, tensor t)
{
    tensor_home home = graph_site(e->graph, graph_root(e->graph, t, NULL))->home;
    return home == HOME_PLAN || home == HOME_VALUES;
}

/* Our [n][h][w][c], with its axes in another order. */
static onnx_value constant(exporter *e, tensor t, const int order[4])
{
    t = graph_bind(e->graph, t, e->homes, 0);
    size_t pixel = (size_t)t.stride, row = pixel * t.w;
    const size_t steps[] = {row * t.h, row, pixel, 1};
    const int sides[] = {t.n, t.h, t.w, t.c};
    size_t count = tensor_pixels(t) * t.c, from = 0;
    float *values = onnx_alloc(e->model, count, sizeof *values);
    int at[4] = {0};
    for (size_t i = 0; values && i < count; i++) {
        values[i] = ((const float *)t.data)[from];
        for (int place = 3; place >= 0; place--) {
            int axis = order[place];
            from += steps[axis];
            if (++at[axis] < sides[axis]) break;
            from -= steps[axis] * sides[axis];
            at[axis] = 0;
        }
    }
    return onnx_floats(e->model, values,
                       INTS(sides[order[0]], sides[order[1]], sides[order[2]], sides[order[3]]));
}

onnx_value export_read(exporter *e, tensor t)
{
    onnx_value *known = &e->tensors[t.id].value;
    if (!*known)
        *known = is_constant(e, t) ? constant(e, t, (int[]){0, 3, 1, 2})
                                   : assemble(e, channels_of(e, t), t);
    return *known;
}

onnx_value export_kernel(exporter *e, tensor kernel)
{
    onnx_value *known = &e->tensors[kernel.id].value;
    if (!*known) *known = constant(e, kernel, (int[]){3, 2, 0, 1});
    return *known;
}

onnx_value export_row(exporter *e, tensor rows, int row, int_list shape)
{
    rows = graph_bind(e->graph, rows, e->homes, 0);
    return onnx_floats(e->model, (float *)rows.data + (size_t)row * rows.stride, shape);
}

void export_write(exporter *e, tensor t, onnx_value value)
{
    channel_source *channels = channels_of(e, t);
    for (int c = 0; channels && c < t.c; c++) channels[c] = (channel_source){value, c, t.c};
}

/* A copy onto zeros only says where channels come from, so a chain of them becomes one Concat. */
void export_copy(exporter *e, const op *o)
{
    channel_source *out = channels_of(e, o->out);
    const channel_source *in = tensor_exists(o->in) ? channels_of(e, o->in) : NULL;
    const channel_source *base = tensor_exists(o->addend) ? channels_of(e, o->addend) : NULL;
    if (!out) return;
    if (base) memcpy(out, base, (size_t)o->out.c * sizeof *out);
    if (!in) return;
    in += o->copy.from;
    out += o->copy.to;
    tensor moved = tensor_channels(o->out, 0, o->copy.count);
    bool adds = false;
    for (int c = 0; c < moved.c; c++) adds |= out[c].value != 0;
    onnx_value sum =
        adds ? NODE(e->model, "Add", assemble(e, out, moved), assemble(e, in, moved)) : 0;
    for (int c = 0; c < moved.c; c++) out[c] = adds ? (channel_source){sum, c, moved.c} : in[c];
}
