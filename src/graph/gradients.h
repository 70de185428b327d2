/* The gradient of each activation while the backward pass is built.
 *
 * A gradient has the layout of its tensor's root, so joins and splits cost nothing backward either.
 * Nothing is cleared first: the first op to contribute stores, and later ones add. A contribution
 * that already exists elsewhere, as that of a residual does, is only noted, and read from there. */
#pragma once

#include "graph/graph.h"

typedef struct {
    graph *graph;
    struct root_gradient *roots; /* by id */
} gradients;

/* Call this after the last op of the forward pass has been added. The `inputs` that exist get a
 * gradient too, as if they were trained. */
bool gradients_start(gradients *all, graph *g, const tensor *inputs, int count);

/* Appends the backward pass, from the losses and from the contributions so far. */
void gradients_propagate(gradients *all);

/* Whether a trained parameter lies behind this tensor. */
bool gradient_is_needed(const gradients *all, tensor t);

/* The sum of the contributions so far; absent if there are none. */
tensor gradient_of(gradients *all, tensor t);

/* Appends `o`, with the out and addend that make it add to the gradient of `t`. */
void gradient_add_op(gradients *all, tensor t, op o);

/* Adds a tensor that will not change again. */
void gradient_add(gradients *all, tensor t, tensor contribution);
