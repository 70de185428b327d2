/* The data.yaml of an Ultralytics data set. */
#pragma once

#include "data/data_file.h"

bool path_is_yaml(const char *path); /* by its extension */

/* Gives `data` its lists or folders, and its names. `download` is a script, and is never run. */
bool ultralytics_read(data_file *data, arena *a, const char *path, error *err);
