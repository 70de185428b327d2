/* Which cells a pooling window covers, and the reverse. */
#pragma once

#include "graph/op.h"

/* From `first` up to, but not including, `end`. */
typedef struct {
    int first, end;
} interval;

MATH_FN int interval_count(interval i)
{
    return i.end - i.first;
}

/* The cells of window `index` that lie in an axis of `length` cells. */
MATH_FN interval cells_of_window(window_axis axis, int index, int length)
{
    int start = index * axis.stride - axis.padding;
    interval cells = {MAX(start, 0), MIN(start + axis.size, length)};
    return cells;
}

/* Those of `count` windows that cover a cell. */
MATH_FN interval windows_of_cell(window_axis axis, int cell, int count)
{
    int latest_start = cell + axis.padding, earliest_start = latest_start - axis.size + 1;
    interval windows = {DIVIDE_UP(MAX(earliest_start, 0), axis.stride),
                        MIN(latest_start / axis.stride + 1, count)};
    return windows;
}
