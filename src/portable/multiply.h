/* Products in which one factor is repeated along some sides, and their gradient. */
#pragma once

#include "portable/item.h"

MATH_FN void affine_item(const op *o, work_item item)
{
    float_pack values = float_pack_load(&o->in, item.row, item.across * PACK);
    values = float_pack_times(values, float_pack_of(o->affine.scale));
    work_finish_pack(o, item, float_pack_plus(values, float_pack_of(o->affine.shift)));
}

MATH_FN void power_item(const op *o, work_item item)
{
    float_pack values = float_pack_load(&o->in, item.row, item.across * PACK);
    for (int i = 0; i < PACK; i++)
        values.lane[i] = o->power.gain * powf(values.lane[i], o->power.exponent);
    if (tensor_exists(o->other))
        values = float_pack_times(values, float_pack_load(&o->other, item.row, item.across * PACK));
    work_finish_pack(o, item, values);
}

MATH_FN void multiply_item(const op *o, work_item item)
{
    const tensor *other = &o->other;
    pixel_place at = pixel_locate(&o->out, item.row);
    size_t area = image_area(other);
    size_t pixel = (other->n > 1 ? at.image * area : 0) + (area > 1 ? at.cell : 0);
    int channel = item.across * PACK;
    float_pack factor = other->c > 1 ? float_pack_load(other, pixel, channel)
                                     : float_pack_of(element_load(other, pixel, 0));
    work_finish_pack(o, item, float_pack_times(float_pack_load(&o->in, item.row, channel), factor));
}

/* What one pack of OP_MULTIPLY_GRAD's `out` adds up. */
typedef struct {
    uint32_t pixels, pixel_step;
    int packs;
} summed_span;

MATH_FN summed_span multiply_grad_span(const op *o)
{
    uint32_t area = (uint32_t)image_area(&o->in);
    bool keeps_cells = image_area(&o->out) == area;
    summed_span span;
    span.pixels = (o->out.n == o->in.n ? 1 : (uint32_t)o->in.n) * (keeps_cells ? 1 : area);
    span.pixel_step = keeps_cells ? area : 1;
    span.packs = o->out.c == o->in.c ? 1 : DIVIDE_UP(o->in.c, PACK);
    return span;
}

MATH_FN work_shape work_by_summed_packs(const op *o)
{
    work_shape shape = work_by_packs(o);
    shape.shared = multiply_grad_span(o).pixels;
    return shape;
}

/* A long sum in fp32 stalls once its terms are small beside it, so it goes in runs. */
enum { SUMMED_RUN = 256 };

MATH_FN void multiply_grad_item(const op *o, work_item item)
{
    summed_span span = multiply_grad_span(o);
    size_t first = item.row * (image_area(&o->in) / image_area(&o->out));
    float_pack total = float_pack_of(0.0f);
    for (uint32_t at = item.member; at < span.pixels;) {
        float_pack sum = float_pack_of(0.0f);
        for (int step = 0; step < SUMMED_RUN && at < span.pixels; step++, at += item.team) {
            size_t pixel = first + (size_t)at * span.pixel_step;
            for (int p = item.across; p < item.across + span.packs; p++) {
                float_pack in = float_pack_load(&o->in, pixel, p * PACK);
                if (tensor_exists(o->grad))
                    in = float_pack_times(in, float_pack_load(&o->grad, pixel, p * PACK));
                sum = float_pack_plus(sum, in);
            }
        }
        total = float_pack_plus(total, sum);
    }
    if (o->out.c == 1)
        for (int i = 1; i < PACK; i++) total.lane[0] += total.lane[i];
    for (int i = 0; i < PACK; i++) total.lane[i] = team_reduce(item, TEAM_SUM, total.lane[i]);
    if (item.member == 0) work_finish_pack(o, item, total);
}
