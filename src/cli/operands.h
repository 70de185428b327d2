/* Checks a command's operands against its usage line. */
#pragma once

#include "cli/command.h"

bool operands_check(const command *c, word_list given, error *err);

/* The first that stands where the usage has CFG, or NULL. */
const char *operands_find_cfg(const command *c, word_list given);

/* CFG, WEIGHTS, DATA or IMAGE, by the file's extension; or NULL. */
const char *operand_apparent_role(const char *path);
