/* The training loop. It knows steps, scores and files; what a sample is, it leaves to a task. */
#pragma once

#include "train/checkpoint.h"
#include "train/plan_set.h"
#include "train/run_folder.h"
#include "train/task.h"

#include <stdatomic.h>

typedef struct {
    const char *weights;   /* to start from, or NULL */
    bool clear;            /* start at step 0, whatever the weights have seen */
    int seed;              /* negative for that of the weights' checkpoint, or else 0 */
    const char *precision; /* as for device_precision() */
    /* That share the run, or NULL. Rank 0 alone reads the weights, writes files, and is observed.
     */
    rank_group *ranks;

    const char *folder, *name; /* files are FOLDER/NAME_last.weights and so on */
    int last_period;           /* in steps; 0 to save by the clock */
    int numbered_period;       /* 0 for no numbered files */
    int validation_epochs;     /* between validations; 0 for schedule_validation_period() */
} train_request;

typedef struct {
    int64_t step;
    input_size size;
    float rate;
    double loss;
    double feed_seconds;
    plan *plan; /* with this step's results */
} step_report;

/* How the run stands. */
typedef struct {
    int64_t first_step, step; /* the numbers done before this run, and so far */
    int64_t next_validation;  /* 0 if there are none */
    run_history history;
    double seconds; /* since the first step began */
    dtype type;
    train_score score, best; /* the latest, and that of files.best */
    run_folder files;
} train_status;

/* Each is called on the trainer's thread, and may be NULL. */
typedef struct {
    void *context;
    void (*stepped)(void *context, const train_status *status, const step_report *step);
    void (*validated)(void *context, const train_status *status);
    void (*saving)(void *context, const char *path);
    /* Once this is not 0, the run finishes the steps that it has queued, saves and returns. One
     * rank stops them all. */
    const atomic_int *stop;
} train_observer;

typedef struct trainer trainer;

/* Loads the net onto the device, plans every input size and loads the task's data. Whatever can be
 * found wrong before the first step is found here. Close it before the task. */
trainer *trainer_open(net *n, device *d, train_task *task, const train_request *request,
                      error *err);
void trainer_close(trainer *t); /* takes NULL */

/* Trains to max_batches, or until it is told to stop. */
bool trainer_run(trainer *t, const train_observer *observer, error *err);

const train_status *trainer_status(const trainer *t);

/* The parts of trainer_open() that write nothing, in its order. The last two need a loaded net. */
bool trainer_check_settings(const net *n, error *err);
bool trainer_open_plans(plan_set *plans, arena *a, net *n, const train_task *task,
                        const char *precision, uint64_t seed, error *err);
bool trainer_load_data(const net *n, train_task *task, const char *precision, error *err);
