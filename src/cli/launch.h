/* How a training command becomes one of several ranks, by --gpus or under mpirun or Slurm, and
 * which device it then has. */
#pragma once

#include "cli/command.h"
#include "graph/device.h"

/* Zeroed, it is a process that is alone. It must not move once it is started. */
typedef struct {
    const char *gpus; /* as given */
    int *cards, card_count;
    rank_group *starters; /* MPI, or the supervisor's pipe */
    bool by_mpi;
    int machine_rank;
    rank_group *ranks; /* for the trainer, once the device is open */
} launch;

/* `gpus` is a list such as 0,1,2,3, or NULL. This comes before any use of a GPU, and returns in
 * every rank. All but rank 0 lose their warnings. */
bool launch_start(launch *l, const invocation *call, const char *gpus, error *err);

/* Opens this process's device, and connects it to those of the other ranks. */
device *launch_open_device(launch *l, const invocation *call, error *err);

/* Closes the device too, which may be NULL. All ranks must get here. */
void launch_close(launch *l, device *d);

/* For a rank that cannot go on, which the others may be waiting for. The first says why, and the
 * second ends them all. */
void launch_report_failure(const launch *l, const char *message);
_Noreturn void launch_abort(const launch *l);
