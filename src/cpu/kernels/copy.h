/* Copies of rows, and OP_COPY of whole packs. Both are bound by memory. */
#pragma once

#include "cpu/kernels/vector.h"

enum { COPY_TASK_FLOATS = 16384 };

KERNEL void copy_rows(float *to, size_t to_pitch, const float *from, size_t from_pitch, int rows,
                      int count)
{
    if (to_pitch == (size_t)count && from_pitch == (size_t)count) {
        memcpy(to, from, (size_t)rows * count * sizeof *to);
        return;
    }
    for (int r = 0; r < rows; r++, to += to_pitch, from += from_pitch) {
        int j = 0;
        for (; j + VEC <= count; j += VEC) VEC_AT(to + j) = VEC_AT(from + j);
        for (; j < count; j++) to[j] = from[j];
    }
}

static size_t copy_task_pixels(const op *o)
{
    return DIVIDE_UP(COPY_TASK_FLOATS, (size_t)tensor_lanes(o->out));
}

KERNEL void copy_pixels(void *context, size_t task, int thread)
{
    (void)thread;
    const op o = *(const op *)context;
    const int lanes = tensor_lanes(o.out), to = o.copy.to;
    const int end = tensor_exists(o.in) ? to + o.copy.count : to;
    const size_t first = task * copy_task_pixels(&o);
    const size_t last = MIN(first + copy_task_pixels(&o), tensor_pixels(o.out));
    for (size_t pixel = first; pixel < last; pixel++) {
        for (int c = 0; c < lanes; c += VEC) {
            vec values = {0};
            if (c >= to && c < end) values = VEC_AT(cpu_at(&o.in, pixel, o.copy.from + c - to));
            if (tensor_exists(o.addend)) values += VEC_AT(cpu_at(&o.addend, pixel, c));
            VEC_AT(cpu_at(&o.out, pixel, c)) = values;
        }
    }
}

static void copy(cpu_queue *q, const op *o)
{
    const copy_settings *moved = &o->copy;
    bool ends_with_pack = moved->count % PACK == 0 || moved->from + moved->count == o->in.c;
    if (moved->from % PACK == 0 && moved->to % PACK == 0 && ends_with_pack)
        cpu_for(q, DIVIDE_UP(tensor_pixels(o->out), copy_task_pixels(o)), copy_pixels, (void *)o);
    else
        cpu_portable(q, o);
}
