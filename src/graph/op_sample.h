/* The records that OP_SAMPLE reads. */
#pragma once

#include "base/common.h"

/* How one network input is made from decoded images. */
typedef struct {
    const uint8_t *pixels;
} sample;
