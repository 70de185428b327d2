/* The part of darknet eval that scores a classifier. */
#pragma once

#include "cli/command.h"
#include "tasks/model.h"

/* `m` is open but not loaded. `data_path` is NULL for the cfg's own. */
bool eval_classifier(model *m, const invocation *call, const char *data_path, error *err);
