/* From a network's layers to a graph. */
#pragma once

#include "net/net.h"

/* Adds the ops that make g->image from sample records, with the augmentations of a training graph.
 */
void net_build_samples(graph *g, const net *n, tensor records);

/* Adds every layer to a graph whose `image` is set, and gives each one's output. `detector` is
 * filled by the heads. */
bool net_build_layers(tensor *outputs, detector_traits *detector, graph *g, const net *n);

/* Layers before this one keep their values, by `train_only_bn`. */
int net_first_updated_layer(const net *n);

/* Adds the ops that apply the gradients and keep the 16-bit copy of the parameters. Returns the
 * report of OP_UPDATE, which is absent if nothing is trained. */
tensor net_build_update(graph *g, const net *n, int batch);
