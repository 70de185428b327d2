/* What changes as training goes on, each a function of the step, which counts from 1. */
#pragma once

#include "layers/net_section.h"

float schedule_rate(const net_settings *settings, int64_t step, uint64_t seed);

typedef struct {
    int width, height;
} input_size;

enum { SCHEDULE_SIZE_STEPS = 10 }; /* that share a size */

/* The most that `random`, as in a [yolo] layer, scales the input by. */
float schedule_size_factor(float random);

/* No size is larger than that of step 1. */
input_size schedule_input_size(const net_settings *settings, float random, int64_t step,
                               uint64_t seed);

/* Steps between validations, such that they stay a small part of the run. */
int64_t schedule_validation_period(const net_settings *settings, int validation_images);
