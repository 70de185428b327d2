/* NAME_run.json: how a run was started, and what --set changed. docs/experiments.md lists its keys.
 */
#pragma once

#include "train/trainer.h"

typedef struct {
    const char *program;
    char *const *arguments;
    int argument_count;
    cfg_source cfg;
} run_command;

/* The file's text. A run that continues its record adds this start to those in the existing file.
 */
const char *run_description_text(arena *a, const net *n, const train_status *status,
                                 const run_command *command, error *err);

/* Such as "NVIDIA H100 in bf16"; NULL if the file cannot be read. */
const char *run_description_device(arena *a, const run_folder *files);
