/* Images that are in two sets at once, under any name. */
#pragma once

#include "base/tally.h"
#include "data/dataset.h"

/* Adds each image of `training` whose file has the same bytes as one of `validation`. */
bool copies_find(tally *copies, const dataset *training, const dataset *validation, error *err);
