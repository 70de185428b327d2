/* What a run keeps beside its weights: its cfg, how it was started, its metrics and their chart. */
#pragma once

#include "train/run_description.h"

/* trainer_run(), with the record kept up to date. A file of it that cannot be written gives a
 * warning, and training goes on. */
bool trainer_run_recorded(trainer *t, const net *n, const run_command *command,
                          const train_observer *observer, error *err);
