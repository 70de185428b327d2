/* Whole networks, for tests. Nets and plans are closed when the test ends. */
#pragma once

#include "../test.h"

#include "net/plan.h"

typedef struct {
    const float *values;
    size_t count;
} floats;

net *network_open(const char *cfg_path);

/* `weights_path` may be NULL. Every parameter is then random, biases and batch norm too. */
net *network_load(device *d, const char *cfg_path, const char *weights_path);

/* The cfg's size, batch and subdivisions, with planar input. */
plan_request network_request(const net *n, dtype type, bool training);
plan *network_plan(net *n, const plan_request *request);

/* Seeded pixels, and in training a class for each image. */
void network_feed_randomly(plan *p, const plan_request *request);

void network_run(plan *p);
/* Returns the loss. */
double network_step(plan *p, int step, float rate);

/* A copy of the last run's tap, for all `batch` images. */
floats network_tap(const plan *p, int tap, int batch);

/* The body of the weights file that the network would save. */
enum { WEIGHTS_HEADER_BYTES = 20 };
floats network_weights(const net *n);

/* These give NaN if any value is NaN. */
double floats_largest(floats a);
double floats_largest_difference(floats a, floats b);
double floats_distance(floats a, floats b);
