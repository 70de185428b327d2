/* The data sets that Darknet's YOLOv1 commands have built in, under names such as builtin:voc. */
#pragma once

#include "data/data_file.h"

/* Whether `path` is such a name. If so, this fills `data`. */
bool preset_find(data_file *data, const char *path);
