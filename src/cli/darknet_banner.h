/* What Darknet prints as it loads a network, for the commands that keep its output. */
#pragma once

#include "net/net.h"

/* The batch and the images seen go to standard output, and the layer table to standard error. The
 * network is loaded, from `weights_path` unless that is NULL. */
bool darknet_banner(const net *n, const char *weights_path, bool training, error *err);
