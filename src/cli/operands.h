/* Checks a command's operands against its usage line. */
#pragma once

#include "cli/command.h"

bool operands_check(const command *c, word_list given, error *err);
