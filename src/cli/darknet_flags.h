/* Flags that Darknet's `detector` commands accept and that change no result. */
#pragma once

#include "cli/flags.h"

#define DARKNET_IDLE_FLAGS FLAG_IGNORED("-dont_show", NULL), FLAG_IGNORED("-hier", "X")
