/* Batch norm's statistics, where they come from other statistics. An item is a channel. */
#pragma once

#include "portable/item.h"

MATH_FN work_shape work_by_norm_lanes(const op *o)
{
    work_shape shape = {1, tensor_lanes(o->stats), 1};
    return shape;
}

MATH_FN void rolling_stats_item(const op *o, work_item item)
{
    float *stats = (float *)o->stats.data + item.across;
    const float *rows = (const float *)o->norm.data + item.across;
    size_t pitch = (size_t)o->stats.stride;
    if (item.across < o->stats.c)
        norm_set_stats(stats, rows, pitch, rows[NORM_MEAN * pitch], rows[NORM_VARIANCE * pitch]);
    else
        for (int row = 0; row < STAT_ROWS; row++) stats[row * pitch] = 0.0f;
}

/* Darknet's cross-mini-batch rule averages the groups' means, and their mean squares over n - 1. */
MATH_FN void cross_stats_item(const op *o, work_item item)
{
    size_t pitch = (size_t)o->stats.stride;
    const float *own = (const float *)o->in.data + item.across;
    float *stats = (float *)o->stats.data + item.across,
          *rows = (float *)o->norm.data + item.across;
    float *means = (float *)o->terms.data + item.across, *squares = means + pitch;
    float count = (float)o->cross.group_images * (float)o->cross.image_pixels;
    int seen = o->first_image / o->cross.group_images;
    if (seen == 0) *means = *squares = 0.0f;
    for (int group = 0; group < o->stats.n; group++) {
        float mean = own[STAT_MEAN * pitch], inverse = own[STAT_INVERSE_DEVIATION * pitch];
        float variance =
            item.across < o->stats.c ? 1.0f / (inverse * inverse) - NORM_EPSILON : 0.0f;
        *means += mean;
        *squares += (variance + mean * mean) * count / fmaxf(count - 1.0f, 1.0f);
        norm_moments moments = norm_measure(*means, *squares, ++seen);
        norm_set_stats(stats, rows, pitch, moments.mean, moments.variance);
        if (item.across < o->stats.c) norm_roll(rows, pitch, moments, 1);
        own += STAT_ROWS * pitch;
        stats += STAT_ROWS * pitch;
    }
}
