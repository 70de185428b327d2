/* The launcher behind --gpus: one process for each rank, on this machine. */
#pragma once

#include "base/arena.h"
#include "base/ranks.h"

/* Returns in each of `count` new processes. The result serves nccl_join(), and nothing else.
 *
 * This process stays behind, passes signals on, ends the ranks if one of them dies, and exits as
 * rank 0 does. It must not have used a GPU. */
rank_group *supervisor_start_ranks(int count, arena *a, error *err);
