/* What the files behind classic.h share. */
#pragma once

#include "api/classic.h"
#include "tasks/model.h"

/* For messages: `error err = CLASSIC_ERROR;` prints its warnings under the function's name. */
#define CLASSIC_ERROR                                                                              \
    {                                                                                              \
        .warn = classic_warn, .warn_context = (void *)__func__                                     \
    }
void classic_warn(void *function, const char *message);

void classic_fail(const error *err);

bool classic_check_image(planar_image im, error *err);

/* Card 0 means the first GPU, or else the CPU, and a negative one the CPU. DARKNET_DEVICE overrides
 * that, and DARKNET_PRECISION the precision. Without weights, they are random. */
bool classic_load(model *m, const char *cfg, const char *weights, int gpu, error *err);
