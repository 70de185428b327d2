/* The layers and keys that Darknet lacks, or computes another way. */
#pragma once

#include "net/net.h"

void net_warn_of_extensions(const net *n, const char *subject, error *err);
