/* Batch normalisation of one channel. `rows` and `stats` point at that channel in their first row,
 * and `pitch` floats separate the rows. */
#pragma once

#include "math/scalar.h"

/* A layer's stored rows. The first four are in the order of a weights file. The age counts the
 * batches behind the rolling values. */
enum { NORM_BIAS, NORM_SCALE, NORM_MEAN, NORM_VARIANCE, NORM_AGE, NORM_ROWS };

/* The rows worked out for each group of images: normalised = x * scale + shift. */
enum { STAT_SHIFT, STAT_SCALE, STAT_MEAN, STAT_INVERSE_DEVIATION, STAT_ROWS };

/* From this age on, each batch moves the rolling values by Darknet's 1%. Before it they are plain
 * averages, so that a new network can be validated from its first steps. */
#define NORM_SETTLED_AGE 100.0f

MATH_FN void norm_set_stats(float *stats, const float *rows, size_t pitch, float mean,
                            float variance)
{
    float inverse_deviation = 1.0f / sqrtf(variance + 1e-5f);
    float scale = rows[NORM_SCALE * pitch] * inverse_deviation;
    stats[STAT_SHIFT * pitch] = rows[NORM_BIAS * pitch] - mean * scale;
    stats[STAT_SCALE * pitch] = scale;
    stats[STAT_MEAN * pitch] = mean;
    stats[STAT_INVERSE_DEVIATION * pitch] = inverse_deviation;
}

/* Takes one group's sums. Groups must be observed in order. */
MATH_FN void norm_observe(float *stats, float *rows, size_t pitch, double sum, double squares,
                          double count)
{
    double mean = sum / count, spread = squares / count - mean * mean;
    float variance = spread < 0 ? 0.0f : (float)spread;
    norm_set_stats(stats, rows, pitch, (float)mean, variance);

    float unbiased = count > 1 ? variance * (float)(count / (count - 1)) : variance;
    float age = fminf(rows[NORM_AGE * pitch] + 1.0f, NORM_SETTLED_AGE);
    rows[NORM_MEAN * pitch] += ((float)mean - rows[NORM_MEAN * pitch]) / age;
    rows[NORM_VARIANCE * pitch] += (unbiased - rows[NORM_VARIANCE * pitch]) / age;
    rows[NORM_AGE * pitch] = age;
}

/* With g the gradient at the normalised value, dx = scale * g + slope * x + offset. */
typedef struct {
    float slope, offset;
    float scale_gradient; /* the bias's is the sum of g */
} norm_backward;

/* `sum` adds g over the group, and `centred_sum` adds g * (x - mean). */
MATH_FN norm_backward norm_differentiate(const float *stats, size_t pitch, float sum,
                                         float centred_sum, float count)
{
    float scale = stats[STAT_SCALE * pitch];
    float inverse_deviation = stats[STAT_INVERSE_DEVIATION * pitch];
    norm_backward result;
    result.scale_gradient = centred_sum * inverse_deviation;
    result.slope = -scale * inverse_deviation * result.scale_gradient / count;
    result.offset = -scale * sum / count - result.slope * stats[STAT_MEAN * pitch];
    return result;
}
