/* The common nodes of onnx.h, whose settings are operands or attributes. */
#include "export/onnx.h"

onnx_value onnx_reshape(onnx *m, onnx_value x, int_list shape)
{
    return NODE(m, "Reshape", x, onnx_list(m, shape));
}

onnx_value onnx_transpose(onnx *m, onnx_value x, int_list order)
{
    return onnx_set_ints(m, NODE(m, "Transpose", x), "perm", order);
}

onnx_value onnx_slice(onnx *m, onnx_value x, int axis, int first, int end)
{
    return NODE(m, "Slice", x, onnx_list(m, INTS(first)), onnx_list(m, INTS(end)),
                onnx_list(m, INTS(axis)));
}

onnx_value onnx_concat(onnx *m, const onnx_value *parts, int count, int axis)
{
    if (count == 1) return parts[0];
    return onnx_set_int(m, onnx_node(m, "Concat", parts, count), "axis", axis);
}

onnx_value onnx_gather(onnx *m, onnx_value x, int axis, onnx_value indices)
{
    return onnx_set_int(m, NODE(m, "Gather", x, indices), "axis", axis);
}

onnx_value onnx_affine(onnx *m, onnx_value x, float scale, float shift)
{
    if (scale != 1) x = NODE(m, "Mul", x, onnx_scalar(m, scale));
    return shift != 0 ? NODE(m, "Add", x, onnx_scalar(m, shift)) : x;
}

onnx_value onnx_sum_along(onnx *m, onnx_value x, int axis, bool keeps_axis)
{
    return onnx_set_int(m, NODE(m, "ReduceSum", x, onnx_list(m, INTS(axis))), "keepdims",
                        keeps_axis);
}

onnx_value onnx_max_along(onnx *m, onnx_value x, int axis)
{
    return onnx_set_ints(m, NODE(m, "ReduceMax", x), "axes", INTS(axis));
}

onnx_value onnx_cell_positions(onnx *m, int rows, int columns)
{
    float *positions = onnx_alloc(m, (size_t)rows * columns, 2 * sizeof *positions),
          *next = positions;
    for (int row = 0; positions && row < rows; row++)
        for (int column = 0; column < columns; column++) {
            *next++ = (float)column;
            *next++ = (float)row;
        }
    return onnx_floats(m, positions, INTS(rows * columns, 1, 2));
}
