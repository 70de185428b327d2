/* Correlation, as matrix products from which the windows are then picked. */
#include "export/exporter.h"

/* For each shift down, every row of the first map meets a whole row of the second. */
static onnx_value cost_volume(exporter *e, const op *o)
{
    onnx *m = e->model;
    const correlation_settings *s = &o->correlation;
    int side = correlation_side(s), reach = s->radius * s->step, h = o->in.h, w = o->in.w;
    onnx_value *rows = onnx_alloc(m, (size_t)side, sizeof *rows);
    int32_t *band = onnx_alloc(m, (size_t)side * w, sizeof *band);
    if (!rows || !band) return 0;
    for (int i = 0; i < side; i++)
        for (int x = 0; x < w; x++) band[i * w + x] = x * (w + 2 * reach) + x + i * s->step;
    onnx_value indices = onnx_indices(m, band, INTS(side, w));

    onnx_value first = onnx_transpose(m, export_read(e, o->in), INTS(0, 2, 3, 1));
    onnx_value second = onnx_transpose(m, export_read(e, o->pyramid[0]), INTS(0, 2, 1, 3));
    second = NODE(m, "Pad", second, onnx_list(m, INTS(0, reach, 0, reach, 0, reach, 0, reach)));
    for (int j = 0; j < side; j++) {
        onnx_value shifted = onnx_slice(m, second, 1, j * s->step, j * s->step + h);
        onnx_value products = onnx_reshape(m, NODE(m, "MatMul", first, shifted), INTS(0, 0, -1));
        rows[j] = onnx_gather(m, products, 2, indices);
    }
    return onnx_transpose(m, onnx_concat(m, rows, side, 2), INTS(0, 2, 1, 3));
}

/* [batch * queries][1][h][w] of one level. Lookups in a loop share it. */
static onnx_value all_pairs(exporter *e, tensor first, tensor level)
{
    onnx *m = e->model;
    tensor_record *known = &e->tensors[level.id];
    if (known->paired == first.id) return known->pairs;
    onnx_value queries = onnx_reshape(m, export_read(e, first), INTS(0, 0, -1));
    onnx_value cells = onnx_reshape(m, export_read(e, level), INTS(0, 0, -1));
    onnx_value products = NODE(m, "MatMul", onnx_transpose(m, queries, INTS(0, 2, 1)), cells);
    known->paired = first.id;
    return known->pairs = onnx_reshape(m, products, INTS(-1, 1, level.h, level.w));
}

/* [batch * queries][sets][1][2]: the x and y of each window's middle, in the second map. */
static onnx_value positions(exporter *e, const op *o)
{
    onnx *m = e->model;
    tensor in = o->in;
    int sets = op_coordinate_sets(o);
    onnx_value x = tensor_exists(o->coords) ? export_read(e, o->coords) : export_zeros(e, in, 2);
    x = onnx_reshape(m, onnx_transpose(m, x, INTS(0, 2, 3, 1)), INTS(0, -1, sets, 2));
    if (!o->correlation.absolute) x = NODE(m, "Add", x, onnx_cell_positions(m, in.h, in.w));
    return onnx_reshape(m, x, INTS(-1, sets, 1, 2));
}

/* GridSample has a map's edges at -1 and 1. */
static onnx_value window_grid(onnx *m, onnx_value middles, const op *o, int level)
{
    const correlation_settings *s = &o->correlation;
    int side = correlation_side(s);
    const float sides[] = {(float)o->pyramid[level].w, (float)o->pyramid[level].h};
    float *scales = onnx_alloc(m, 2, sizeof *scales);
    float *offsets = onnx_alloc(m, (size_t)side * side, 2 * sizeof *offsets);
    for (int axis = 0; scales && offsets && axis < 2; axis++) {
        scales[axis] = ldexpf(2 / sides[axis], -(s->first_level + level));
        for (int i = 0; i < side; i++)
            for (int j = 0; j < side; j++)
                offsets[2 * correlation_channel(s, i, j) + axis] =
                    (float)(2 * ((axis ? j : i) - s->radius) + 1) / sides[axis] - 1;
    }
    return NODE(m, "Add", NODE(m, "Mul", middles, onnx_floats(m, scales, INTS(2))),
                onnx_floats(m, offsets, INTS(side * side, 2)));
}

static onnx_value lookup(exporter *e, const op *o)
{
    onnx *m = e->model;
    onnx_value middles = positions(e, o), windows[PYRAMID_LEVELS] = {0};
    for (int level = 0; level < o->correlation.levels; level++)
        windows[level] = NODE(m, "GridSample", all_pairs(e, o->in, o->pyramid[level]),
                              window_grid(m, middles, o, level));
    onnx_value x = onnx_concat(m, windows, o->correlation.levels, 3);
    x = onnx_reshape(m, x, INTS(-1, o->out.h, o->out.w, o->out.c));
    return onnx_transpose(m, x, INTS(0, 3, 1, 2));
}

onnx_value export_correlation(exporter *e, const op *o)
{
    onnx_value sums = o->correlation.lookup ? lookup(e, o) : cost_volume(e, o);
    return onnx_affine(e->model, sums, o->correlation.scale, 0);
}
