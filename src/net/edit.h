/* Changing a network's parameters on the host, to write them as another weights file. */
#pragma once

#include "net/net.h"

typedef struct {
    net net; /* a copy, whose table of parameters says what the new file holds */
    float *values;
    arena *memory;
} weights_edit;

/* Copies the parameters of `n`, which is loaded and must outlive the edit. */
bool edit_open(weights_edit *e, arena *a, const net *n, error *err);

/* Keeps the layers before `end`, as a backbone that has seen no images. */
void edit_keep_layers(weights_edit *e, int end);

/* Takes `other`, of the same cfg, into a mean that is then of `count` networks. */
void edit_average(weights_edit *e, const weights_edit *other, int count);

/* Moves the batch norm of convolutions and connected layers into their kernels and biases. Its
 * arrays are then dropped, or else do nothing. */
void edit_fold_norms(weights_edit *e, bool drop);

/* Gives those layers that have none a batch norm that does nothing in inference. */
bool edit_add_norms(weights_edit *e, error *err);

/* These change the first convolution, which must read three channels: to take BGR for RGB, or to
 * take inputs from 0 to 1 in place of -1 to 1. */
bool edit_swap_red_and_blue(weights_edit *e, error *err);
bool edit_rescale_input(weights_edit *e, error *err);

/* The bytes of the new file. */
void *edit_serialize(const weights_edit *e, size_t *size, error *err);
