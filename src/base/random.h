/* Counter-based random numbers: every value is a function of a key and a position, so results do
 * not depend on threads, on the device, or on where a run was resumed. */
#pragma once

#include "base/common.h"

/* Derives a key from a key and a number, with the SplitMix64 finaliser. */
MATH_FN uint64_t random_mix(uint64_t key, uint64_t number)
{
    uint64_t z = key * 0xD1342543DE82EF95ULL + (number + 1) * 0x9E3779B97F4A7C15ULL;
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL;
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL;
    return z ^ (z >> 31);
}

/* In [0, 1). */
MATH_FN float random_unit_at(uint64_t key, uint64_t position)
{
    return (float)(random_mix(key, position) >> 40) / (1 << 24);
}

/* The uses of a run's seed, which must not share numbers. */
enum { RANDOM_WEIGHTS, RANDOM_SAMPLES, RANDOM_DROPOUT, RANDOM_INPUT_SIZE, RANDOM_RATE };

typedef struct {
    uint64_t key, position;
} random_stream;

MATH_FN random_stream random_start(uint64_t key, uint64_t number)
{
    random_stream stream = {random_mix(key, number), 0};
    return stream;
}

MATH_FN float random_between(random_stream *r, float low, float high)
{
    return low + (high - low) * random_unit_at(r->key, r->position++);
}

/* In 0 .. count - 1. */
MATH_FN int random_below(random_stream *r, int count)
{
    return (int)(random_mix(r->key, r->position++) % (uint64_t)count);
}

/* Darknet's random factor: between 1 and `most`, or as often its reciprocal. */
MATH_FN float random_scale(random_stream *r, float most)
{
    float factor = random_between(r, 1, most);
    return random_below(r, 2) ? factor : 1 / factor;
}
