/* What trainer_open.c prepares and the other files work on. */
#pragma once

#include "train/plan_set.h"
#include "train/saver.h"
#include "train/trainer.h"

struct trainer {
    arena memory;
    net *net;
    train_task *task;
    train_request request;
    train_observer observer;
    train_status status;
    plan_set plans;
    int64_t validation_period; /* 0 if the run is not scored */

    int64_t queued;                    /* the last step that was submitted */
    step_report under_way[PLAN_DEPTH]; /* by step, modulo the depth */
    double started;
    bool ranks_stop; /* one of them has voted to */

    saver saver;
    int64_t snapshot_step;
    double snapshot_time;
    train_score saved_best; /* status.best, once its file is known to be written */
    bool resumed;           /* from a whole checkpoint, which the saver holds */
    bool folder_cleared;
};

static inline step_report *trainer_step_under_way(trainer *t, int64_t step)
{
    return &t->under_way[step % PLAN_DEPTH];
}

static inline bool trainer_is_told_to_stop(const trainer *t)
{
    return t->observer.stop && *t->observer.stop;
}

/* Checks that the ranks, if there are any, were given the same run and can share its batch. */
bool trainer_join_ranks(trainer *t, error *err);

bool trainer_queue_step(trainer *t, error *err);

/* Waits for the copy. */
bool trainer_take_snapshot(trainer *t, snapshot *s, error *err);

/* Leaves the run as if the step just collected had changed nothing, or fails if it has diverged. */
bool trainer_skip_step(trainer *t, step_report step, error *err);
