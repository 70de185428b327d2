/* What trainer_open.c prepares and trainer_run.c works on. */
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

    saver saver;
    int64_t snapshot_step;
    double snapshot_time;
    train_score saved_best; /* status.best, once its file is known to be written */
    bool folder_cleared;
};
