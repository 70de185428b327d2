/* Ranks that mpirun or Slurm has started. They exchange the host's memory. */
#pragma once

#include "ranks/library.h"

/* How many processes such a launcher has started with this one; 1 if there is no launcher. */
int mpi_launched(void);

/* Joins them all, or fails. From then on the alarm sounds if one of them falls silent. */
rank_group *mpi_join(rank_alarm alarm, error *err);

/* Has the launcher end every rank. */
void mpi_abort(rank_group *r);
