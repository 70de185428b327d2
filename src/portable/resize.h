/* Bilinear resizing. Each output gathers four inputs; each input's gradient gathers the outputs
 * that lie within a pixel of it, so that nothing is added twice at once. */
#pragma once

#include "portable/item.h"

/* Output o lies at (o * step + start) / unit in the input. Whole numbers keep that exact. */
typedef struct {
    int64_t step, start, unit;
    int inputs, outputs;
} resize_axis;

MATH_FN resize_axis resize_axis_of(const op *o, int inputs, int outputs)
{
    resize_axis edges = {2 * (int64_t)inputs, inputs - outputs, 2 * (int64_t)outputs, inputs,
                         outputs};
    resize_axis corners = {inputs - 1, 0, MAX(outputs - 1, 1), inputs, outputs};
    return o->resize.corners ? corners : edges;
}

typedef struct {
    int low, high;
    float towards_high;
} resize_taps;

MATH_FN resize_taps resize_taps_of(resize_axis axis, int output)
{
    int64_t position = MAX(output * axis.step + axis.start, 0);
    resize_taps taps;
    taps.low = (int)(position / axis.unit);
    taps.high = MIN(taps.low + 1, axis.inputs - 1);
    taps.towards_high = (float)(position - taps.low * axis.unit) / (float)axis.unit;
    return taps;
}

MATH_FN void resize_item(const op *o, work_item item)
{
    pixel_place at = pixel_locate(&o->out, item.row);
    resize_taps y = resize_taps_of(resize_axis_of(o, o->in.h, o->out.h), (int)at.cell / o->out.w);
    resize_taps x = resize_taps_of(resize_axis_of(o, o->in.w, o->out.w), (int)at.cell % o->out.w);
    float_pack sum = float_pack_of(0.0f);
    for (int tap = 0; tap < 4; tap++) {
        bool down = tap / 2, right = tap % 2;
        size_t row = (size_t)at.image * o->in.h + (down ? y.high : y.low);
        float weight = (down ? y.towards_high : 1.0f - y.towards_high) *
                       (right ? x.towards_high : 1.0f - x.towards_high);
        float_pack values =
            float_pack_load(&o->in, row * o->in.w + (right ? x.high : x.low), item.across * PACK);
        sum = float_pack_add_scaled(sum, values, weight * o->resize.scale);
    }
    work_finish_pack(o, item, sum);
}

/* The first output at or past the input's position, or the number of outputs. */
MATH_FN int resize_first_from(resize_axis axis, int input)
{
    if (input <= 0) return 0;
    if (input >= axis.inputs) return axis.outputs;
    return (int)MIN(DIVIDE_UP(input * axis.unit - axis.start, axis.step), axis.outputs);
}

MATH_FN float resize_weight(resize_axis axis, int output, int input)
{
    /* As resize_taps_of, without its division. */
    int64_t position = MIN(MAX(output * axis.step + axis.start, 0), (axis.inputs - 1) * axis.unit);
    int64_t distance = position - input * axis.unit;
    return (float)(axis.unit - MAX(distance, -distance)) / (float)axis.unit;
}

MATH_FN void resize_grad_item(const op *o, work_item item)
{
    pixel_place at = pixel_locate(&o->out, item.row);
    int y = (int)at.cell / o->out.w, x = (int)at.cell % o->out.w;
    resize_axis down = resize_axis_of(o, o->out.h, o->grad.h),
                across = resize_axis_of(o, o->out.w, o->grad.w);
    int left = resize_first_from(across, x - 1), right = resize_first_from(across, x + 1);
    float_pack sum = float_pack_of(0.0f);
    for (int row = resize_first_from(down, y - 1), end = resize_first_from(down, y + 1); row < end;
         row++) {
        size_t first = ((size_t)at.image * o->grad.h + row) * o->grad.w;
        float_pack of_row = float_pack_of(0.0f);
        for (int column = left; column < right; column++)
            of_row = float_pack_add_scaled(
                of_row, float_pack_load(&o->grad, first + column, item.across * PACK),
                resize_weight(across, column, x));
        sum = float_pack_add_scaled(sum, of_row, resize_weight(down, row, y) * o->resize.scale);
    }
    work_finish_pack(o, item, sum);
}
