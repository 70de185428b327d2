/* Going through the inputs of `detect` and its other spellings, and reporting on each. */
#pragma once

#include "cli/detect_options.h"

/* With no `operands` the paths come from standard input. Returns the exit status. */
int detect_images(const model *m, const char *const *names, word_list operands,
                  const detect_options *options, error *err);
