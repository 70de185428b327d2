/* SoftPool in three dimensions, for any window. An item is a pack of channels, whose lanes each go
 * through their own slices. */
#pragma once

#include "graph/windows.h"
#include "math/softpool.h"
#include "portable/item.h"

#include <float.h>

/* A cell or a window. `channel` does not count the slices. */
typedef struct {
    size_t image;
    int channel, z, y, x;
} volume_place;

MATH_FN volume_place volume_locate(int h, int w, int depth, size_t pixel, int channel)
{
    uint32_t row = (uint32_t)pixel / (uint32_t)w;
    volume_place at = {row / (uint32_t)h, channel / depth, channel % depth,
                       (int)(row % (uint32_t)h), (int)((uint32_t)pixel % (uint32_t)w)};
    return at;
}

MATH_FN softpool_window volume_window(const op *o, volume_place at)
{
    const volume_settings *s = &o->volume;
    interval zs = cells_of_window(s->z, at.z, s->depth);
    interval ys = cells_of_window(s->window.y, at.y, o->in.h),
             xs = cells_of_window(s->window.x, at.x, o->in.w);
    softpool_window whole = {-FLT_MAX, 0.0f, 0.0f};
    for (int pass = 0; pass < 2; pass++)
        for (int y = ys.first; y < ys.end; y++)
            for (int x = xs.first; x < xs.end; x++)
                for (int z = zs.first; z < zs.end; z++) {
                    float cell = element_load(&o->in, (at.image * o->in.h + y) * o->in.w + x,
                                              at.channel * s->depth + z);
                    if (pass == 0)
                        whole.max = cell > whole.max ? cell : whole.max;
                    else
                        softpool_add(&whole, cell);
                }
    return whole;
}

MATH_FN work_shape work_by_windows(const op *o)
{
    work_shape shape = work_by_packs(o);
    shape.rows /= o->volume.keeps_states ? 3 : 1;
    return shape;
}

MATH_FN void volume_pool_item(const op *o, work_item item)
{
    int width = o->out.w / (o->volume.keeps_states ? 3 : 1), first = item.across * PACK;
    float_pack values = float_pack_of(0.0f), states[3] = {values, values, values};
    for (int i = 0; i < PACK; i++) {
        if (first + i >= o->out.c) continue;
        softpool_window whole = volume_window(
            o, volume_locate(o->out.h, width, o->volume.out_depth, item.row, first + i));
        values.lane[i] = softpool_value(whole);
        states[0].lane[i] = whole.max;
        states[1].lane[i] = whole.sum;
        states[2].lane[i] = whole.moment;
    }
    if (!o->volume.keeps_states)
        work_finish_pack(o, item, values);
    else
        for (int i = 0; i < 3; i++) float_pack_store(&o->out, 3 * item.row + i, first, states[i]);
}

/* What a window sends back to one of its cells. */
MATH_FN float volume_share(const op *o, volume_place at, float cell)
{
    size_t pixel = (at.image * o->grad.h + at.y) * o->grad.w + at.x;
    int channel = at.channel * o->volume.out_depth + at.z;
    softpool_window whole;
    if (tensor_exists(o->other)) {
        whole.max = element_load(&o->other, 3 * pixel, channel);
        whole.sum = element_load(&o->other, 3 * pixel + 1, channel);
        whole.moment = element_load(&o->other, 3 * pixel + 2, channel);
    } else {
        whole = volume_window(o, at);
    }
    return element_load(&o->grad, pixel, channel) *
           softpool_slope(whole, cell, !o->volume.paper_gradient);
}

MATH_FN void volume_pool_grad_item(const op *o, work_item item)
{
    const volume_settings *s = &o->volume;
    int first = item.across * PACK;
    float_pack cells = float_pack_load(&o->in, item.row, first), sums = float_pack_of(0.0f);
    for (int i = 0; i < PACK; i++) {
        if (first + i >= o->in.c) continue;
        volume_place at = volume_locate(o->in.h, o->in.w, s->depth, item.row, first + i);
        interval zs = windows_of_cell(s->z, at.z, s->out_depth);
        interval ys = windows_of_cell(s->window.y, at.y, o->grad.h),
                 xs = windows_of_cell(s->window.x, at.x, o->grad.w);
        for (at.y = ys.first; at.y < ys.end; at.y++)
            for (at.x = xs.first; at.x < xs.end; at.x++)
                for (at.z = zs.first; at.z < zs.end; at.z++)
                    sums.lane[i] += volume_share(o, at, cells.lane[i]);
    }
    work_finish_pack(o, item, sums);
}
