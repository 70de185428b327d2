/* darknet train: one line of progress, a line for each validation, and what to do next. */
#include "cli/train_progress.h"
#include "data/paths.h"
#include "net/devices.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *data, *gpus;
    training_options training;
} train_options;

static const flag flags[] = {
    FLAG_TEXT("--data", "FILE", train_options, data,
              .help = "a .data file, data.yaml or COCO JSON file (default: data= in the cfg)"),
    TRAINING_FLAGS(train_options),
    TRAINING_GPUS_FLAG(train_options),
    {0},
};

static void print_opening(const training *t)
{
    const train_status *s = trainer_status(t->trainer);
    fputs("Training ", stdout);
    cli_print_text(stdout, t->net->path);
    printf(" on %d %s, on ", t->task->training.count, t->task->noun);
    if (t->net->ranks) printf("%d x ", t->net->ranks->count);
    printf("%s in %s", t->device->name, dtype_name(s->type));
    if (s->first_step) printf(", after step %" PRId64, s->first_step);
    fputs("\nThe loss and the scores are drawn in ", stdout);
    cli_print_text(stdout, s->files.chart);
    putchar('\n');
    fflush(stdout);
}

static void print_result(const char *path, const train_score *s)
{
    training_print_score(stdout, s);
    printf("  step %-7" PRId64 " ", s->step);
    cli_print_text(stdout, path);
    putchar('\n');
}

static void print_data_flag(const train_options *options)
{
    if (!options->data) return;
    fputs(" --data", stdout);
    training_print_word(options->data);
}

static void print_next_command(const training *t, const train_options *options)
{
    static const char *const next[][2] = {[TASK_DETECT] = {"detect", "detect"},
                                          [TASK_CLASSIFY] = {"classify", "classify"},
                                          [TASK_FLOW] = {"see the flow", "flow"}};
    task_kind task = net_task(t->net);
    const run_folder *files = &trainer_status(t->trainer)->files;
    const dataset_item *example = &t->task->validation.items[0];
    printf("To %s:\n ", next[task][0]);
    training_print_word(program_invocation_name);
    training_print_word(next[task][1]);
    training_print_word(t->net->change_count ? files->cfg : t->net->path);
    training_print_word(files->best);
    training_print_word(example->path);
    if (task == TASK_FLOW)
        training_print_word(example->second_path);
    else
        print_data_flag(options);
    putchar('\n');
}

static void print_closing(const training *t, const train_options *options)
{
    const train_status *s = trainer_status(t->trainer);
    const dataset *scored = &t->task->validation;
    fputs("Done in ", stdout);
    training_print_duration(stdout, s->seconds);
    printf(". Scores on %d", scored->count);
    if (scored->count < scored->listed) printf(" of %d", scored->listed);
    printf(" %s %s:\n", t->data.valid ? "validation" : "training", t->task->noun);
    print_result(s->files.final, &s->score);
    print_result(s->files.best, &s->best);
    if (t->net->change_count) {
        fputs("The cfg of these weights, with --set applied, is ", stdout);
        cli_print_text(stdout, s->files.cfg);
        puts(". Copy it with them.");
    }
    print_next_command(t, options);
}

static void print_resume_line(const training *t, const train_options *options)
{
    training_start_resume_line(t, "train");
    training_print_word(t->net->path);
    training_print_word(trainer_status(t->trainer)->files.last);
    print_data_flag(options);
    training_end_resume_line(t);
}

static int train_with_progress(training *t, const train_options *options, error *err)
{
    print_opening(t);
    int status = training_run_with_progress(t, stdout, true, err);
    if (status == EXIT_SUCCESS)
        print_closing(t, options);
    else if (status != EXIT_FAILURE)
        print_resume_line(t, options);
    return status;
}

static int run(const invocation *call, error *err)
{
    const train_options *options = call->options;
    const char *cfg = call->operands[0], *file = basename(cfg);
    train_request request = {
        .weights = call->operands[1],
        .name = arena_format(call->memory, err, "%.*s", path_stem_length(file), file),
    };
    training t = {.call = call, .options = &options->training};
    bool ready = request.name && training_join(&t, options->gpus, err) &&
                 training_read(&t, options->data, &SCORE_RULE_AT(0.5f), err) &&
                 training_prepare(&t, request, err);
    int status = ready ? train_with_progress(&t, options, err) : EXIT_FAILURE;
    training_close(&t);
    return status;
}

const command train_command = {
    .name = "train",
    .operands = "CFG [WEIGHTS]",
    .summary = "train a detector, classifier or flow network, from random weights or from WEIGHTS",
    .example = "cfg/net.cfg",
    .flags = flags,
    .options_size = sizeof(train_options),
    .run = run,
};
