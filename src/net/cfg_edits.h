/* Changes to a cfg's sections, before any of their values is read: those of --set, which
 * docs/experiments.md describes, and `auto` for the width of the layer before a head. */
#pragma once

#include "net/net.h"

/* Applies "[LAYERS.]KEY[:OLD]=VALUE", and adds to n->changes. Fails if it matches nothing. */
bool net_apply_edit(net *n, const char *edit, error *err);

bool net_resolve_auto_widths(net *n, error *err);

/* The text of a key's value, or of its default, or "". With no key, the layer's type. The layers'
 * types must be known. */
const char *net_setting(arena *a, const net *n, net_change place, error *err);
