/* A weights file does not say what --set changed in its cfg, and runs with the unchanged one as if
 * nothing were wrong. So a run lists its changes in NAME_run.json, which loading looks for beside
 * any NAME_X.weights. */
#pragma once

#include "net/net.h"

#include <jansson.h>

#define RUN_DESCRIPTION "run.json"
#define RUN_CFG "resolved.cfg"

/* The value of "changes" in that file. NULL if memory runs out. */
json_t *net_changes_as_json(const net *n);

/* Fails if the network lacks one of the changes that the weights were trained with, unless a --set
 * of its own says otherwise. Those that matter only to training count if it is `resuming`. */
bool net_check_trained_with(const net *n, const char *weights_path, bool resuming, error *err);
