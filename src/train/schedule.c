#include "train/schedule.h"

#include "base/random.h"

#include <math.h>

static double steps_factor(const net_settings *s, int64_t step)
{
    double factor = 1;
    for (int i = 0; i < s->steps.count && s->steps.items[i] <= step; i++)
        factor *= s->scales.items[i];
    return factor;
}

static double sgdr_rate(const net_settings *s, int64_t step)
{
    int64_t cycle = s->sgdr_cycle, start = s->sgdr_mult == 1 ? (step - 1) / cycle * cycle : 0;
    for (; start + cycle < step; cycle *= s->sgdr_mult) start += cycle;
    double wave = (1 + cos(M_PI * (double)(step - start) / (double)cycle)) / 2;
    return s->learning_rate_min + (s->learning_rate - s->learning_rate_min) * wave;
}

static double policy_rate(const net_settings *s, int64_t step, uint64_t seed)
{
    double rate = s->learning_rate, t = (double)step;
    switch (s->policy) {
    case POLICY_CONSTANT: break;
    case POLICY_STEPS: return rate * steps_factor(s, step);
    case POLICY_STEP: return rate * pow(s->scale, floor(t / MAX(1, s->step)));
    case POLICY_EXP: return rate * pow(s->gamma, t);
    case POLICY_POLY: return rate * pow(fmax(0, 1 - t / s->max_batches), s->power);
    case POLICY_SIGMOID: return rate / (1 + exp(s->gamma * (t - s->step)));
    case POLICY_RANDOM:
        return rate * powf(random_unit_at(random_mix(seed, RANDOM_RATE), (uint64_t)step), s->power);
    case POLICY_SGDR: return sgdr_rate(s, step);
    }
    return rate;
}

float schedule_rate(const net_settings *settings, int64_t step, uint64_t seed)
{
    if (step >= settings->burn_in) return (float)policy_rate(settings, step, seed);
    return (float)(settings->learning_rate *
                   pow((double)step / settings->burn_in, settings->power));
}

static int scale_side(int side, float factor, int multiple)
{
    return (int)roundf(factor * (float)side / (float)multiple + 1) * multiple;
}

float schedule_size_factor(float random)
{
    return random == 1 ? 1.4f : fmaxf(random, 1 / random);
}

input_size schedule_input_size(const net_settings *settings, float random, int64_t step,
                               uint64_t seed)
{
    enum { CLOSING_STEPS = 100 };
    input_size own = {settings->width, settings->height};
    if (random <= 0) return own;
    float factor = schedule_size_factor(random);
    int64_t block = (step - 1) / SCHEDULE_SIZE_STEPS;
    if (block > 0 && block * SCHEDULE_SIZE_STEPS <= settings->max_batches - CLOSING_STEPS) {
        random_stream r = random_start(random_mix(seed, RANDOM_INPUT_SIZE), (uint64_t)block);
        factor = random_scale(&r, factor);
    }
    input_size size = {scale_side(own.width, factor, settings->resize_step),
                       scale_side(own.height, factor, settings->resize_step)};
    return factor < 1 && (size.width > own.width || size.height > own.height) ? own : size;
}

int64_t schedule_validation_period(const net_settings *settings, int validation_images)
{
    /* An image costs about a third as much to score as to train on, so this is 3% of the time. */
    enum { TRAINED_PER_SCORED = 10, PER_RUN = 10, LONGEST_FOR_SMALL_SETS = 1000, ROUNDING = 100 };
    int64_t affordable = (int64_t)TRAINED_PER_SCORED * validation_images / settings->batch;
    int64_t useful = MIN(settings->max_batches / PER_RUN, LONGEST_FOR_SMALL_SETS);
    int64_t period = MAX(1, MAX(affordable, useful));
    return ROUND_UP(period, ROUNDING);
}
