/* What a run keeps beside its weights: its cfg, how it was started, its metrics and their chart. */
#pragma once

#include "train/trainer.h"

typedef struct {
    const char *program;
    char *const *arguments;
    int argument_count;
    cfg_source cfg;
} run_command;

/* trainer_run(), with the record kept up to date. A file of it that cannot be written gives a
 * warning, and training goes on. */
bool trainer_run_recorded(trainer *t, const net *n, const run_command *command,
                          const train_observer *observer, error *err);

/* Such as "NVIDIA H100 in bf16", from a run's record; NULL if that cannot be read. */
const char *run_record_device(arena *a, const run_folder *files);
