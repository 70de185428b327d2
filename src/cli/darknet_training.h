/* What `detector train` and `classifier train` share. Their operands are DATA CFG [WEIGHTS]. */
#pragma once

#include "cli/training.h"

/* training_prepare(), with Darknet's file names. */
bool darknet_training_prepare(training *t, int numbered_period, int validation_epochs, error *err);

/* For train_observer.saving. */
void darknet_training_print_saving(void *context, const char *path);

/* Darknet's estimate, which is -1 at first. */
double darknet_training_hours_left(const training *t, const train_status *s);

/* training_start_resume_line(), and the operands. */
void darknet_training_start_resume_line(const training *t, const char *command_name);
