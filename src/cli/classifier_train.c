/* darknet classifier train: Darknet's arguments, file names and lines of output. */
#include "cli/darknet_training.h"
#include "data/classes.h"
#include "tasks/classify.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct {
    training_options training;
    bool topk;
    const char *gpus;
} classifier_options;

static const flag flags[] = {
    FLAG_SWITCH("-topk", classifier_options, topk,
                .help = "validate every two epochs, and keep the best weights"),
    TRAINING_GPUS_FLAG(classifier_options),
    TRAINING_FLAGS(classifier_options),
    DARKNET_TRAINING_FLAGS,
    {0},
};

typedef struct {
    const training *run;
    double seconds; /* at the step before */
} darknet_log;

static void print_step(void *context, const train_status *s, const step_report *step)
{
    darknet_log *log = context;
    int64_t seen = s->step * log->run->net->settings.batch;
    printf("Loaded: %f seconds\n", step->feed_seconds);
    printf(
        "%" PRId64 ", %.3f: %f, %f avg, %f rate, %f seconds, %" PRId64 " images, %f hours left\n",
        s->step, (double)seen / log->run->task->training.count, step->loss, s->history.average_loss,
        step->rate, s->seconds - log->seconds, seen, darknet_training_hours_left(log->run, s));
    log->seconds = s->seconds;
    fflush(stdout);
}

static void print_validation(void *context, const train_status *s)
{
    const training *t = ((const darknet_log *)context)->run;
    printf("\n%d: top 1: %f, top %d: %f\n", t->task->validation.count - 1,
           s->score.metrics[0].value, classes_top(&t->data), s->score.metrics[1].value);
}

static int run(const invocation *call, error *err)
{
    enum { NUMBERED_PERIOD = 1000, VALIDATION_EPOCHS = 2 };
    const classifier_options *options = call->options;
    training t = {.call = call, .options = &options->training};
    darknet_log log = {.run = &t};
    train_observer observer = {&log, .stepped = print_step, .validated = print_validation,
                               .saving = darknet_training_print_saving};
    const score_rule any_rule = {0};
    bool ready = training_join(&t, options->gpus, err) &&
                 training_read(&t, call->operands[0], options->topk ? &any_rule : NULL, err) &&
                 classifier_check(t.net, err) &&
                 darknet_training_prepare(&t, NUMBERED_PERIOD, VALIDATION_EPOCHS, err);
    int status = ready ? training_run(&t, observer, err) : EXIT_FAILURE;
    if (status != EXIT_SUCCESS && status != EXIT_FAILURE) {
        darknet_training_start_resume_line(&t, "classifier train");
        if (options->topk) fputs(" -topk", stdout);
        training_end_resume_line(&t);
    }
    training_close(&t);
    return status;
}

const command classifier_train_command = {
    .name = "classifier train",
    .operands = "DATA CFG [WEIGHTS]",
    .summary = "train a classifier, with Darknet's arguments and output",
    .example = "cifar.data cifar.cfg -topk",
    .flags = flags,
    .options_size = sizeof(classifier_options),
    .run = run,
};
