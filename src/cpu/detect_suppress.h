#pragma once

#include "cpu/queue.h"

void cpu_suppress(cpu_queue *q, const op *o);
