/* What `train` and `detector train` share: all but their flags and their lines of output. */
#pragma once

#include "cli/launch.h"
#include "train/detection.h"
#include "train/trainer.h"

typedef struct {
    const char *backup;
    int seed, steps;
    bool clear;
} training_options;

/* For a struct of options whose `training` is a training_options. */
#define TRAINING_FLAGS(owner)                                                                      \
    FLAG_INT("--seed", owner, training.seed, .fallback = -1, FLAG_RANGE(0, INT_MAX),               \
             .help = "of the first weights and the samples; the same seed gives the same bytes"),  \
        FLAG_INT("--steps", owner, training.steps, FLAG_RANGE(1, INT_MAX),                         \
                 .help = "the step to end at, in place of the cfg's max_batches"),                 \
        FLAG_SWITCH("--clear", owner, training.clear, .takes_one = true,                           \
                    .help = "start at step 0, however long WEIGHTS were trained"),                 \
        FLAG_TEXT("--backup", "FOLDER", owner, training.backup,                                    \
                  .help = "for the weights (default: backup= in the .data file, or backup)")

/* For one that also has a text `gpus`. */
#define TRAINING_GPUS_FLAG(owner)                                                                  \
    FLAG_TEXT("--gpus", "LIST", owner, gpus,                                                       \
              .help = "share each batch among these GPUs, such as 0,1,2,3")

/* It starts zeroed but for its first two fields. */
typedef struct {
    const invocation *call;
    const training_options *options;
    net *net;
    data_file data;
    const char **names; /* if the run is scored */
    train_task *task;
    device *device;
    trainer *trainer;
    launch launch;
    const error *unfinished; /* with ranks, until the run has ended well: where the cause is */
} training;

/* Comes first in a command that can run as several ranks: see launch_start(). Only rank 0 gets
 * past training_prepare(). */
bool training_join(training *t, const char *gpus, error *err);

/* Reads the cfg, and the data set: that at `data_path`, or if it is NULL the cfg's own. */
bool training_read(training *t, const char *data_path, const score_rule *rule, error *err);

/* Opens the device and the trainer. The options and the .data file complete `request`. */
bool training_prepare(training *t, train_request request, error *err);

/* Returns the exit status. SIGINT and SIGTERM end the run early, with 128 + the signal. */
int training_run(training *t, train_observer observer, error *err);

/* A rank whose run has failed does not return: it reports that, and ends the others. */
void training_close(training *t);

/* Prints a space, and a word that a shell reads back unchanged. The second is for standard output.
 */
typedef void text_printer(FILE *to, const char *text);
void training_quote_word(FILE *to, const char *word, text_printer *print);
void training_print_word(const char *word);

/* After an early end: starts the command that resumes, and ends it with the shared flags. The
 * command's own operands and flags go between the two. */
void training_start_resume_line(const training *t, const char *command_name);
void training_end_resume_line(const training *t);
