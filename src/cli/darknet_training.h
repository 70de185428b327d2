/* What `detector train` and `classifier train` share. Their operands are DATA CFG [WEIGHTS]. */
#pragma once

#include "cli/darknet_flags.h"
#include "cli/training.h"

/* Of two flags with one name, the first counts. In training, Darknet streams only its chart. */
#define DARKNET_TRAINING_FLAGS                                                                     \
    FLAG_IGNORED("-mjpeg_port", "N"), FLAG_IGNORED("-chart", "FILE"), DARKNET_IDLE_FLAGS,          \
        FLAG_REFUSED("-show_imgs",                                                                 \
                     "leave it out; darknet check --show draws a detector's samples")

/* training_prepare(), with Darknet's file names. */
bool darknet_training_prepare(training *t, int numbered_period, int validation_epochs, error *err);

/* For train_observer.saving. */
void darknet_training_print_saving(void *context, const char *path);

/* Darknet's estimate, which is -1 at first. */
double darknet_training_hours_left(const training *t, const train_status *s);

/* training_start_resume_line(), and the operands. */
void darknet_training_start_resume_line(const training *t, const char *command_name);
