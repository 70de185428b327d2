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
bool model_open_detector(model *m, cfg_source cfg, error *err);

/* The same for a network that ends in [flow]. */
bool model_open_flow(model *m, cfg_source cfg, error *err);

/* The same for a classifier. */
bool model_open_classifier(model *m, cfg_source cfg, error *err);

/* 0 for a network that is neither a detector nor a classifier. */
int model_classes(const net *n);

/* The names are those of net/devices.h. */
bool model_load(model *m, const char *weights_path, const char *device_name, const char *precision,
                error *err);

/* Takes a model that is zeroed, or that failed part of the way. */
void model_close(model *m);

/* For a network whose outputs are not finite in `type`. Warns and changes fp16 to fp32, or else
 * fails, saying that it gives no `answer`. */
bool model_widen(dtype *type, const net *n, const char *answer, error *err);

/* Cuts `images` of this size into equal batches, large enough to fill a GPU or small enough for a
 * CPU's cache. */
enum { MODEL_MOST_IMAGES = 128 };
int model_choose_batch(const net *n, int width, int height, int images);
