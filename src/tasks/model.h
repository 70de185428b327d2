/* A trained network on a device of its own: what every command that runs one starts from. */
#pragma once

#include "net/net.h"

typedef struct {
    net *net;
    device *device;
    dtype type;
} model;

/* Reads the cfg, which must be a detector's. This needs no device, so that a caller can check its
 * other files before the slow steps. */
bool model_open_detector(model *m, const char *cfg_path, error *err);

/* The names are those of net/devices.h. */
bool model_load(model *m, const char *weights_path, const char *device_name, const char *precision,
                error *err);

/* Takes a model that is zeroed, or that failed part of the way. */
void model_close(model *m);
