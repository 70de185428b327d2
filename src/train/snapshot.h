/* All that training changes, copied to the host. Samples, sizes, rates and dropout are functions of
 * the seed and the step, so a run that is put back to a snapshot repeats itself exactly. */
#pragma once

#include "net/net.h"

typedef struct {
    float *values;    /* as in HOME_VALUES */
    float *optimizer; /* as in HOME_VELOCITIES */
    uint64_t seen;
} snapshot;

bool snapshot_create(snapshot *s, arena *a, const net *n, error *err);

/* These two need a training plan. The copy follows the work queued so far, and is complete once the
 * device has been waited on with the ticket that is returned. */
uint64_t snapshot_take(snapshot *s, const net *n);
void snapshot_restore(const snapshot *s, net *n);

/* Gives every rank the snapshot of rank 0, and restores it. */
void snapshot_spread(snapshot *s, net *n);

/* 0 for the velocities; see OP_UPDATE for the others. */
static inline float *snapshot_optimizer_array(const snapshot *s, const net *n, int index)
{
    return s->optimizer + (size_t)index * n->params.floats;
}
