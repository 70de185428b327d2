/* The CPU back end. */
#pragma once

#include "graph/device.h"

/* 0 threads means one for each CPU that the process may use. */
device *cpu_open(int threads, error *err);
