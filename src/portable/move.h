/* Ops that move elements, or change their type. */
#pragma once

#include "base/random.h"
#include "portable/item.h"

MATH_FN void copy_item(const op *o, work_item item)
{
    float_pack values = float_pack_of(0.0f);
    int count = tensor_exists(o->in) ? o->copy.count : 0;
    for (int i = 0; i < PACK; i++) {
        int moved = item.across * PACK + i - o->copy.to;
        if (moved >= 0 && moved < count)
            values.lane[i] = element_load(&o->in, item.row, o->copy.from + moved);
    }
    work_finish_pack(o, item, values);
}

MATH_FN void gather_item(const op *o, work_item item)
{
    pixel_place at = pixel_locate(&o->out, item.row);
    const int32_t *sources = (const int32_t *)o->table.data + (size_t)at.cell * o->out.c;
    size_t first_pixel = at.image * image_area(&o->in);
    float_pack values = float_pack_of(0.0f);
    for (int i = 0; i < PACK; i++) {
        int channel = item.across * PACK + i;
        int source = channel < o->out.c ? sources[channel] : -1;
        if (source >= 0)
            values.lane[i] = element_load(&o->in, first_pixel + source / o->in.c, source % o->in.c);
    }
    work_finish_pack(o, item, values);
}

MATH_FN void dropout_item(const op *o, work_item item)
{
    const step_state *state = (const step_state *)o->state.data;
    uint64_t key = random_mix(state->random_key, (uint64_t)o->dropout.stream);
    uint64_t pixel = (uint64_t)o->first_image * image_area(&o->in) + item.row;
    int channel = item.across * PACK;
    uint64_t first = pixel * o->in.c + channel;
    float probability = o->dropout.probability, gain = 1.0f / (1.0f - probability);
    float_pack values = float_pack_load(&o->in, item.row, channel);
    for (int i = 0; i < PACK; i++)
        values.lane[i] *= random_unit_at(key, first + i) < probability ? 0.0f : gain;
    work_finish_pack(o, item, values);
}

/* Where `pixel` of `image` has its first channel in `records`. The next is an image's area on. */
MATH_FN float *planar_address(const tensor *records, const tensor *image, size_t pixel)
{
    pixel_place at = pixel_locate(image, pixel);
    size_t record_bytes = image_area(records) * records->stride * dtype_size(records->type);
    return (float *)((char *)records->data + at.image * record_bytes) + at.cell;
}

MATH_FN void from_planar_item(const op *o, work_item item)
{
    const float *planes = planar_address(&o->in, &o->out, item.row);
    float_pack values;
    for (int i = 0; i < PACK; i++) {
        int channel = item.across * PACK + i;
        values.lane[i] = channel < o->out.c ? planes[channel * image_area(&o->out)] : 0.0f;
    }
    float_pack_store_image(&o->out, item.row, item.across * PACK, values);
}

MATH_FN work_shape work_by_input_packs(const op *o)
{
    work_shape shape = {tensor_pixels(o->in), DIVIDE_UP(o->in.c, PACK), 1};
    return shape;
}

MATH_FN void to_planar_item(const op *o, work_item item)
{
    float *planes = planar_address(&o->out, &o->in, item.row);
    int first = item.across * PACK, end = MIN(first + PACK, o->in.c);
    for (int channel = first; channel < end; channel++)
        planes[channel * image_area(&o->in)] = element_load(&o->in, item.row, channel);
}

MATH_FN void convert_item(const op *o, work_item item)
{
    int channel = item.across * PACK;
    float_pack values = float_pack_load(&o->in, item.row, channel);
    if (tensor_exists(o->stats))
        values = float_pack_times(values, float_pack_load(&o->stats, STAT_SCALE, channel));
    float_pack_store(&o->out, item.row, channel, values);
}
