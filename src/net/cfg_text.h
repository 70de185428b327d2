/* A network as the text of a cfg. */
#pragma once

#include "net/net.h"

/* With --set applied, numbers for `auto` and for layers' names, a full path for data=, and no
 * comments or repeated keys. So it stands alone, in the syntax that Darknet reads.
 */
const char *net_cfg_text(arena *a, const net *n, error *err);

/* Warns of the layers and keys that Darknet lacks, or computes another way. */
void net_warn_of_extensions(const net *n, const char *subject, error *err);
