/* The CUDA back end. */
#pragma once

#include "graph/device.h"

C_BEGIN

/* False in a build for the CPU alone. */
bool gpu_built_in(void);

/* 0 if there is no driver. */
int gpu_count(void);

/* Fails with a one-line reason if there is no driver or no such card. */
device *gpu_open(int ordinal, conv_tier tier, error *err);

/* Makes the GPU this thread's current one, and gives the cudaStream_t that orders its work. */
void *gpu_stream(device *d);

C_END
