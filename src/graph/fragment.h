/* A graph that is no network: a few ops on given values, with no parameters. Benchmarks of single
 * operators and their reference cases run as fragments. */
#pragma once

#include "graph/device.h"
#include "graph/graph.h"

typedef struct {
    arena memory;
    graph graph;
    device *device;
    size_t bytes[HOME_COUNT];
    void *homes[HOME_COUNT];
} fragment;

/* The fragment must stay where it is until it is closed. */
void fragment_open(fragment *f, device *d, dtype type, int images, error *err);
void fragment_close(fragment *f);

/* `values` are in Darknet's order, and must last until fragment_load(). */
tensor fragment_input(fragment *f, dtype type, int h, int w, int c, const float *values);

/* Appends the ops that turn the gradients of `outputs` into those of `inputs`, and replaces each
 * input that exists by its gradient, which is absent if nothing depends on it. */
typedef struct {
    const tensor *outputs, *output_gradients;
    int output_count;
    tensor *inputs;
    int input_count;
} fragment_pull;

void fragment_differentiate(fragment *f, fragment_pull pull);

/* Appends an op that keeps `t` as floats in Darknet's order, for fragment_read(). */
tensor fragment_result(fragment *f, tensor t);

/* Gives the finished graph its memory and its inputs. */
bool fragment_load(fragment *f);

/* `count` ops of the pass from `first` on, `times` over. The caller discards the program. */
device_program *fragment_compile(fragment *f, int first, int count, int times);

/* Runs the whole pass once. */
bool fragment_run(fragment *f);
bool fragment_read(fragment *f, float *to, tensor result);
