#pragma once

#include "cli/command.h"

/* Prints the man page, in roff. `commands` ends with a NULL. */
void manual_print(const command *const *commands, const flag *shared_flags);
