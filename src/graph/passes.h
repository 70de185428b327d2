/* What turns the ops that layers built into the ops that a device runs, in the order of use. */
#pragma once

#include "graph/device.h"
#include "graph/graph.h"

/* Drops the ops that lead to no head and no result. */
void graph_prune(graph *g);

/* Joins ops, so that fewer activations cross memory. */
void graph_fuse(graph *g);

/* Moves pooling into the batch norms before it in training, and into the convolutions in inference.
 */
void graph_fuse_pools(graph *g, device *d);

/* Joins convolutions that read one tensor alike, in inference. */
void graph_fuse_siblings(graph *g);

/* Sets aside the ops that only the earlier heads need, in inference. */
void graph_set_aside(graph *g);

/* Appends the backward pass, which adds to the parameters' gradients. */
void graph_differentiate(graph *g);

/* Moves batch norm's gradient into the weight gradients that alone read it, where `d` can. */
void graph_fuse_norm_grads(graph *g, device *d);

/* Moves batch norm's backward sums into the data gradients that finish their operand. */
void graph_fuse_norm_sums(graph *g);

/* Gives the convolutions weights of the graph's type, and the image the stride that they want. */
void graph_adapt(graph *g, device *d);

/* Gives every op its scratch and every tensor its offset, for a batch of `passes` passes. Sets the
 * size of each home that the param_table does not lay out. */
void graph_allocate(graph *g, device *d, int passes, size_t bytes[HOME_COUNT]);

/* The same for one more tensor of HOME_PLAN, HOME_FEED or HOME_RESULT. */
void graph_place(graph *g, tensor t, int passes, size_t bytes[HOME_COUNT]);

/* Fills g->exchange, for a step that is shared among ranks, and adds to the homes' sizes. */
void graph_add_exchange(graph *g, rank_group *r, int passes, size_t bytes[HOME_COUNT]);

/* The tensor as kernels see it in one pass, given where each home starts. */
tensor graph_bind(const graph *g, tensor t, void *const homes[HOME_COUNT], int pass);
op graph_bind_op(const graph *g, const op *o, void *const homes[HOME_COUNT], int pass);

/* Binds g->exchange and puts it among the `count` ops of a run, which has room for it. */
void graph_insert_exchange(op *run, int count, const graph *g, void *const homes[HOME_COUNT]);
