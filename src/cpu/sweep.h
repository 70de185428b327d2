/* A convolution or its data gradient as a sweep: a window that moves over a source tensor. Its
 * result is cut into panels, which are as many channels as the registers hold. */
#pragma once

#include "cpu/kernels.h"

/* At position i, tap t reads the source at origin + i * step + t * tap_step. */
typedef struct {
    int count, origin, step;
    int taps, tap_step;
    int first_weight, weight_step; /* tap t is the weights' first_weight + t * weight_step */
    int first_target, target_step; /* position i is the result's first_target + i * target_step */
} sweep_axis;

typedef struct {
    const cpu_kernels *kernels;
    const tensor *source;
    tensor target; /* has a pixel for each position; only its shape, if the op keeps none */
    sweep_axis y, x;

    /* A depthwise convolution counts as one group, in which each column has its own channel. */
    bool depthwise;
    int groups, channels, columns; /* of the source and of the target, in each group */
    int depth;                     /* taps times channels */
    int panels;
    weight_layout layout;
} sweep;

typedef struct {
    int group, first;   /* its first column within the group */
    int target_channel; /* of that column */
    int source_channel; /* the first that it reads */
    int count, width;   /* its columns, and the same in whole vectors and packs */
} panel;

/* Of an OP_CONV, or of an OP_CONV_WEIGHT_GRAD, whose target is `grad`. */
sweep sweep_forward(const cpu_kernels *kernels, const op *o);

/* Of the pixels y, y + stride, ... and x, x + stride, ... of an OP_CONV_DATA_GRAD's result. */
sweep sweep_backward(const cpu_kernels *kernels, const op *o, int y, int x);

/* Replaces the layout that suits direct products. */
void sweep_set_layout(sweep *s, weight_layout layout);

panel sweep_panel(const sweep *s, int index);

/* Copies the panel's channels of `rows` pixels from `pixel` on, into dense rows of its width. The
 * columns past its count get any values, and so do their sums, which nothing keeps. */
void sweep_copy_panel(const sweep *s, float *to, const panel *p, const tensor *t, size_t pixel,
                      int rows);

/* The op's weights in the sweep's layout: those that it has, or else a copy in scratch memory. */
const float *sweep_weights(cpu_queue *q, const sweep *s, const op *o);

/* The ways to run a sweep. The first takes any. */
void sweep_directly(cpu_queue *q, const sweep *s, const op *o);

bool sweep_suits_depthwise(const sweep *s);
void sweep_depthwise(cpu_queue *q, const sweep *s, const op *o);

bool sweep_suits_winograd(const sweep *s);
weight_layout sweep_winograd_layout(const sweep *s);
void sweep_by_winograd(cpu_queue *q, const sweep *s, const op *o);

/* The same for the weight gradient. */
void sweep_direct_grad(cpu_queue *q, const sweep *s, const op *o);

bool sweep_suits_winograd_grad(const sweep *s);
void sweep_winograd_grad(cpu_queue *q, const sweep *s, const op *o);
