/* SoftPool, one axis at a time. Each step lays the windows' cells along a new axis and merges them
 * relative to their maximum, so no input overflows. */
#include "export/exporter.h"

/* With e = exp(x - max) for each cell so far: the sums of e and of x e. At first `sum` is absent.
 */
typedef struct {
    onnx_value max, sum, weighted;
} merged_cells;

typedef struct {
    window_axis window;
    int inputs, outputs;
} pooled_axis;

/* A cell outside the map reads the nearest inside, which leaves the maximum as it is, and is then
 * masked. `mask` stays absent if there is no such cell. */
static onnx_value cell_indices(onnx *m, onnx_value *mask, pooled_axis a, int later_axes)
{
    size_t count = (size_t)a.window.size * a.outputs;
    int32_t *indices = onnx_alloc(m, count, sizeof *indices);
    float *inside = onnx_alloc(m, count, sizeof *inside);
    bool overhangs = false;
    for (size_t i = 0; indices && inside && i < count; i++) {
        int cell = (int)(i % a.outputs) * a.window.stride + (int)(i / a.outputs) - a.window.padding;
        indices[i] = MIN(MAX(cell, 0), a.inputs - 1);
        inside[i] = indices[i] == cell;
        overhangs |= indices[i] != cell;
    }
    int_list shape = {(int64_t[]){a.window.size, a.outputs, 1, 1}, 2 + later_axes};
    if (overhangs) *mask = onnx_floats(m, inside, shape);
    return onnx_indices(m, indices, INTS(a.window.size, a.outputs));
}

/* `axis` is 2, 3 or 4 of [batch][c][depth][h][w]. */
static merged_cells merge_axis(onnx *m, merged_cells in, pooled_axis a, int axis)
{
    if (a.window.size == 1 && a.inputs == a.outputs) return in;
    onnx_value mask = 0, indices = cell_indices(m, &mask, a, 4 - axis);
    onnx_value maxima = onnx_gather(m, in.max, axis, indices),
               max = onnx_max_along(m, maxima, axis);
    onnx_value e = NODE(m, "Exp", NODE(m, "Sub", maxima, max));
    if (mask) e = NODE(m, "Mul", e, mask);
    onnx_value sums = in.sum ? NODE(m, "Mul", e, onnx_gather(m, in.sum, axis, indices)) : e;
    onnx_value weighted = in.sum ? onnx_gather(m, in.weighted, axis, indices) : maxima;
    return (merged_cells){NODE(m, "Squeeze", max, onnx_list(m, INTS(axis))),
                          onnx_sum_along(m, sums, axis, false),
                          onnx_sum_along(m, NODE(m, "Mul", e, weighted), axis, false)};
}

onnx_value export_softpool(exporter *e, const op *o)
{
    onnx *m = e->model;
    tensor in = o->in, out = o->out;
    volume_settings flat = {o->pool.window, .z = {1, 1, 1, 0}, .depth = 1, .out_depth = 1};
    volume_settings s = o->kind == OP_VOLUME_POOL ? o->volume : flat;
    onnx_value x = export_read(e, in);
    merged_cells all = {.max = onnx_reshape(m, x, INTS(0, in.c / s.depth, s.depth, in.h, in.w))};
    all = merge_axis(m, all, (pooled_axis){s.z, s.depth, s.out_depth}, 2);
    all = merge_axis(m, all, (pooled_axis){s.window.y, in.h, out.h}, 3);
    all = merge_axis(m, all, (pooled_axis){s.window.x, in.w, out.w}, 4);
    if (!all.sum) return x;
    return onnx_reshape(m, NODE(m, "Div", all.weighted, all.sum), INTS(0, out.c, out.h, out.w));
}
