/* Finding what to call the classes of a detector or a classifier. */
#pragma once

#include "data/data_file.h"
#include "net/net.h"

const char **class_names_in(arena *a, const data_file *data, const net *n, error *err);

/* From the names file or the .data file that was given, either of which may be NULL; else from the
 * cfg's `data`; else from the .data file that Darknet would use, if it fits; else numbers. */
const char **class_names_find(arena *a, const char *names_path, const char *data_path, const net *n,
                              error *err);
