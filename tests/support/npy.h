/* NumPy's files: version 1.0, little-endian float32 or float64, C order. */
#pragma once

#include "network.h"

typedef struct {
    floats data;
    int rank;
    int sides[5]; /* 1 after the last */
} npy_array;

npy_array npy_read(const char *path);
