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

#define NORM_EPSILON 1e-5f

MATH_FN void norm_set_stats(float *stats, const float *rows, size_t pitch, float mean,
                            float variance)
{
    float inverse_deviation = 1.0f / sqrtf(variance + NORM_EPSILON);
    float scale = rows[NORM_SCALE * pitch] * inverse_deviation;
    stats[STAT_SHIFT * pitch] = rows[NORM_BIAS * pitch] - mean * scale;
    stats[STAT_SCALE * pitch] = scale;
    stats[STAT_MEAN * pitch] = mean;
    stats[STAT_INVERSE_DEVIATION * pitch] = inverse_deviation;
}

typedef struct {
    float mean, variance;
} norm_moments;

MATH_FN norm_moments norm_measure(double sum, double squares, double count)
{
    double share = 1 / count, mean = sum * share, spread = squares * share - mean * mean;
    norm_moments moments = {(float)mean, spread < 0 ? 0.0f : (float)spread};
    return moments;
}

/* Moves the rolling values by one group's moments. Groups must come in order. */
MATH_FN void norm_roll(float *rows, size_t pitch, norm_moments moments, double count)
{
    float unbiased = moments.variance * (count > 1 ? (float)(count / (count - 1)) : 1.0f);
    float age = fminf(rows[NORM_AGE * pitch] + 1.0f, NORM_SETTLED_AGE);
    float share = fast_reciprocal(age);
    rows[NORM_MEAN * pitch] += (moments.mean - rows[NORM_MEAN * pitch]) * share;
    rows[NORM_VARIANCE * pitch] += (unbiased - rows[NORM_VARIANCE * pitch]) * share;
    rows[NORM_AGE * pitch] = age;
}

/* Takes one group's sums. Groups must be observed in order. */
MATH_FN void norm_observe(float *stats, float *rows, size_t pitch, double sum, double squares,
                          double count)
{
    norm_moments moments = norm_measure(sum, squares, count);
    norm_set_stats(stats, rows, pitch, moments.mean, moments.variance);
    norm_roll(rows, pitch, moments, count);
}

/* The rows that keep a norm_backward for each group. */
enum { TERM_SLOPE, TERM_OFFSET, TERM_ROWS };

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
