/* A checkpoint is a weights file in Darknet's format, X.weights, and X.state beside it, which has
 * the rest of a snapshot. docs/checkpoints.md gives the format. */
#pragma once

#include "net/stored.h"
#include "train/snapshot.h"

#define CHECKPOINT_STATE ".state"
#define CHECKPOINT_NEXT_STATE ".state.next"

/* What a run carries on with, besides its snapshot. */
typedef struct {
    uint64_t seed;
    uint64_t skipped_steps;
    double average_loss;
} run_history;

/* Writes `weights`, which are those of the snapshot, and their state. Wherever this is cut off, the
 * weights file is the old or the new one, and its own state is beside it. Any thread may call it.
 */
bool checkpoint_write(const stored_file *weights, const snapshot *s, run_history history,
                      const net *n, error *err);

typedef enum { CHECKPOINT_FAILED, CHECKPOINT_ABSENT, CHECKPOINT_READ } checkpoint_result;

/* Looks for the state of exactly these weights, beside them or beside their run's last weights. If
 * it is absent or does not suit the cfg, `err` says which in a phrase. A damaged one is a failure.
 */
checkpoint_result checkpoint_read(snapshot *s, run_history *history, const net *n,
                                  const char *weights_path, error *err);

/* Completes or undoes a checkpoint_write() that was cut off. */
bool checkpoint_settle(const char *weights_path, error *err);

/* Reads a state file that is in memory, and the weights that it belongs to. */
checkpoint_result checkpoint_decode(snapshot *s, run_history *history, const net *n,
                                    const stored_file *state, const stored_file *weights,
                                    error *err);
