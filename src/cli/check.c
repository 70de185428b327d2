/* darknet check: all that `train` does before its first step, but going on past a fault. */
#include "cli/check_boxes.h"
#include "cli/command.h"
#include "data/copies.h"
#include "net/devices.h"
#include "train/trainer.h"

#include <stdlib.h>

#define SHOW_PATH "batch.jpg"

typedef struct {
    const char *data;
    bool show;
} check_options;

static const flag flags[] = {
    FLAG_TEXT("--data", "FILE", check_options, data,
              .help = "a .data file, data.yaml or COCO JSON file (default: data= in the cfg)"),
    FLAG_SWITCH("--show", check_options, show,
                .help = "draw a detector's augmented samples and their boxes in " SHOW_PATH),
    {0},
};

typedef struct {
    const invocation *call;
    error *err;
    int failures;
    net *net;
    data_file data;
    const char **names; /* of a detector's classes */
    train_task *task;
} checkup;

static bool passes(checkup *c, bool passed)
{
    if (!passed) cli_report(c->err->message);
    c->failures += !passed;
    return passed;
}

/* Weights that are wrong give way to random ones, so that the rest can be checked. */
static bool load_weights(checkup *c, device *d)
{
    const char *path = c->call->operands[1];
    return (path && passes(c, net_load(c->net, d, path, WEIGHTS_MAY_BE_PARTIAL, 0, c->err))) ||
           passes(c, net_load(c->net, d, NULL, WEIGHTS_COMPLETE, 0, c->err));
}

/* Likewise wrong names give way to numbers, and wrong rows of labels are skipped. */
static bool open_task(checkup *c)
{
    arena *a = c->call->memory;
    net *n = c->net;
    if (net_task(n) == TASK_DETECT) {
        c->names = data_file_names(&c->data, a, n->detector.classes, n->path, c->err);
        if (!passes(c, c->names)) c->names = names_read(a, NULL, n->detector.classes, "", c->err);
    }
    c->task = train_task_open(n, &c->data, &SCORE_RULE_AT(0.5f), c->err);
    if (passes(c, c->task)) return true;
    c->data.bad_labels = BAD_LABELS_SKIP;
    c->task = train_task_open(n, &c->data, &SCORE_RULE_AT(0.5f), &(error){0});
    return c->task != NULL;
}

static bool warn_of_copies(const checkup *c)
{
    tally copies = {0};
    if (c->data.valid && !copies_find(&copies, &c->task->training, &c->task->validation, c->err))
        return false;
    tally_warn(&copies, c->task->training.path,
               "images that are in the validation set too, which flatters the scores", c->err);
    return true;
}

static void describe_sets(checkup *c)
{
    const check_options *options = c->call->options;
    arena *a = c->call->memory;
    printf("%d %s for training, and %d for validation\n", c->task->training.count, c->task->noun,
           c->task->validation.count);
    passes(c, warn_of_copies(c));
    if (!c->names) return;
    passes(c, check_boxes(c->net, c->task, c->names, a, c->err));
    if (options->show &&
        passes(c, check_draw_batch(c->net, c->task, c->names, SHOW_PATH, a, c->err)))
        puts("The first samples are drawn in " SHOW_PATH);
}

static void check_training(checkup *c, const char *data_path)
{
    arena *a = c->call->memory;
    net *n = c->net;
    passes(c, trainer_check_settings(n, c->err));
    if (!passes(c, data_file_choose(&c->data, a, data_path, n->settings.data, n->path, c->err)) ||
        !open_task(c))
        return;
    c->task->only_checked = true;
    plan_set plans = {0};
    const char *precision = c->call->precision;
    passes(c, trainer_open_plans(&plans, a, n, c->task, precision, 0, c->err));
    if (passes(c, trainer_load_data(n, c->task, precision, c->err))) describe_sets(c);
    plan_set_close(&plans);
    train_task_close(c->task);
}

static int run(const invocation *call, error *err)
{
    const check_options *options = call->options;
    checkup c = {call, err, .net = net_open_edited(call->cfg, err)};
    if (!c.net) return EXIT_FAILURE;
    if (options->show && net_task(c.net) != TASK_DETECT)
        passes(&c, error_set(err, "--show draws a detector's samples only\n  fix: leave it out"));
    bool has_data = options->data || options->show || c.net->settings.data;
    device *d = device_open(call->device, err);
    if (passes(&c, d) && load_weights(&c, d) && has_data) check_training(&c, options->data);
    net_close(c.net);
    if (d) d->close(d);
    if (c.failures) {
        error_set(err, "%d check%s failed.", c.failures, c.failures == 1 ? "" : "s");
        return EXIT_FAILURE;
    }
    puts(has_data ? "No fault was found that would stop training."
                  : "No fault was found. To check a data set and training too, add --data FILE.");
    return EXIT_SUCCESS;
}

const command check_command = {
    .name = "check",
    .operands = "CFG [WEIGHTS]",
    .summary = "find the faults of a cfg, its weights and its data set, before training",
    .example = "my.cfg --data my.data --show",
    .flags = flags,
    .options_size = sizeof(check_options),
    .run = run,
};
