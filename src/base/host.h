#pragma once

#include "base/common.h"

/* The memory that this process can still fill, within the limits of its container and its shell. */
size_t host_free_bytes(void);
