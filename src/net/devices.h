/* Choosing a device and a precision by name. */
#pragma once

#include "graph/device.h"

/* `name` is cpu, gpu or gpu:N. NULL or auto takes the first GPU, or else the CPU, with a warning in
 * a CUDA build. DARKNET_THREADS limits the CPU's threads, and DARKNET_TIER (best, mma or general)
 * the GPU's convolution kernels. */
device *device_open(const char *name, error *err);

/* Adds a line to the message that lists what device_open() can open. Returns false. */
bool device_append_list(error *err);

/* `name` is fp32, fp16 or bf16. NULL or auto gives the device's default. */
bool device_precision(dtype *type, const device *d, const char *name, bool training, error *err);

const char *dtype_name(dtype type);
