/* Darknet's commands that this program does not have. */
#pragma once

#include "cli/flags.h"

/* If the words name one, explains that in `err` and returns true. */
bool refused_command(word_list words, error *err);
