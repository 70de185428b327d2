/* Ranks that each have a GPU. */
#pragma once

#include "graph/device.h"
#include "ranks/library.h"

/* The ranks meet through `starters`, which is asked for one broadcast of NCCL_ID_BYTES. Close the
 * result after the plans that use it, and before the GPU. */
enum { NCCL_ID_BYTES = 128 };
rank_group *nccl_join(rank_group *starters, device *gpu, rank_alarm alarm, error *err);
