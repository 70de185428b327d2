/* The processes of one training run, which are called ranks. Wherever a rank_group is taken, NULL
 * stands for a process that is alone.
 *
 * All ranks must make the same exchanges in the same order. An exchange does not fail: a rank that
 * has lost the others ends (see src/ranks). */
#pragma once

#include "base/error.h"

C_BEGIN

typedef struct rank_group rank_group;

struct rank_group {
    int rank, count;
    int on_machine; /* how many of them draw on this machine's memory */

    /* Copies the host memory of rank `root` to the others. */
    void (*broadcast)(rank_group *r, void *bytes, size_t size, int root);
    /* Replaces a device's floats with their sums over the ranks. A GPU queues this on `stream`. */
    void (*sum)(rank_group *r, float *values, size_t count, void *stream);
    void (*close)(rank_group *r);
};

/* Rank 0 reads the weights, writes the files and prints. */
static inline bool ranks_leads(const rank_group *r)
{
    return !r || r->rank == 0;
}

typedef struct {
    int first, count;
} rank_share;

/* This rank's part of `total` things. The parts follow one another, and differ by one at most. */
rank_share ranks_share(const rank_group *r, int total);
rank_share ranks_share_of(const rank_group *r, int rank, int total);

/* The same for things that stay together in `groups` equal groups. */
rank_share ranks_share_groups(const rank_group *r, int total, int groups);

/* From rank 0. */
void ranks_broadcast(rank_group *r, void *bytes, size_t size);

/* Completes an array of which each rank has filled its share. */
void ranks_gather(rank_group *r, void *items, int total, size_t item_size);

/* Whether every rank has succeeded. If not, each gets the error of the first that has failed. */
bool ranks_all(rank_group *r, bool succeeded, error *err);

/* Whether this rank's value is that of rank 0. */
bool ranks_match(rank_group *r, uint64_t value);

C_END
