/* A network as the text of a cfg. */
#pragma once

#include "net/net.h"

/* With --set applied, numbers for `auto` and for layers' names, a full path for data=, and no
 * comments or repeated keys. So it stands alone, in the syntax that Darknet reads.
 */
char *net_cfg_text(arena *a, const net *n, error *err);

bool net_key_names_layers(const char *key);
