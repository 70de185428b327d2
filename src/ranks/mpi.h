/* Ranks that mpirun or Slurm has started. They exchange the host's memory. */
#pragma once

#include "ranks/library.h"

/* How many processes such a launcher has started with this one; 1 if there is no launcher. */
int mpi_launched(void);

/* Fails if there are others: for a run that cannot share its work, and would only repeat theirs. */
bool mpi_check_alone(error *err);

/* Joins them all, or fails. From then on the alarm sounds if one of them falls silent. */
rank_group *mpi_join(rank_alarm alarm, error *err);

/* Has the launcher end every rank. */
void mpi_abort(rank_group *r);
