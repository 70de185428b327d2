#include "api/model.h"

#include "data/paths.h"
#include "net/devices.h"
#include "train/trainer.h"

#include <stdio.h>

typedef struct {
    darknet_training asked;
    darknet_progress now;
    atomic_int stop;
    arena memory;
    net *net;
    data_file data;
    train_task *task;
    device *device;
    trainer *trainer;
} training;

static void note_status(darknet_progress *now, const train_status *status)
{
    now->step = status->step;
    now->loss = status->history.average_loss;
    now->metric = status->score.metrics[0].name;
    now->score = status->score.metrics[0].value;
}

static void report_step(void *context, const train_status *status, const step_report *step)
{
    (void)step;
    training *t = context;
    note_status(&t->now, status);
    if (t->asked.progress && !t->stop)
        t->stop = !t->asked.progress(t->asked.progress_context, &t->now);
}

static bool prepare(training *t, const char *cfg_path, const darknet_options *o, error *err)
{
    const darknet_training *asked = &t->asked;
    if (!cfg_path || asked->steps < 0 || asked->seed < 0) {
        error_set(err, "darknet_train: the cfg is NULL, or steps or seed is negative\n"
                       "  fix: give a cfg, and numbers from 0");
        return false;
    }
    cfg_source cfg = {cfg_path, .edits = asked->set};
    while (cfg.edits && cfg.edits[cfg.edit_count]) cfg.edit_count++;
    net *n = t->net = net_open_edited(cfg, err);
    if (!n || !data_file_choose(&t->data, &t->memory, asked->data, n->settings.data, cfg_path, err))
        return false;
    if (asked->steps) n->settings.max_batches = asked->steps;
    const char *file = basename(cfg_path);
    train_request request = {
        .weights = asked->weights,
        .clear = asked->clear,
        .seed = asked->seed ? asked->seed : -1,
        .precision = o->precision,
        .folder = asked->backup    ? asked->backup
                  : t->data.backup ? t->data.backup
                                   : "backup",
        .name = arena_format(&t->memory, err, "%.*s", path_stem_length(file), file),
        .last_period = t->data.savelast,
        .numbered_period = t->data.saveweights,
    };
    return request.name && (t->task = train_task_open(n, &t->data, &SCORE_RULE_AT(0.5f), err)) &&
           (t->device = device_open(o->device, err)) &&
           (t->trainer = trainer_open(n, t->device, t->task, &request, err));
}

static bool run(training *t, error *err)
{
    t->now.steps = t->net->settings.max_batches;
    if (!trainer_run(t->trainer, &(train_observer){t, report_step, .stop = &t->stop}, err))
        return false;
    const train_status *status = trainer_status(t->trainer);
    note_status(&t->now, status);
    snprintf(t->now.weights, sizeof t->now.weights, "%s",
             t->now.step < t->now.steps ? status->files.last : status->files.best);
    return true;
}

bool darknet_train(const char *cfg_path, const darknet_training *asked,
                   const darknet_options *options, darknet_progress *result, darknet_error *failure)
{
    darknet_options o = options ? *options : (darknet_options){0};
    error err = {.warn = o.warn, .warn_context = o.warn_context};
    training t = {.asked = asked ? *asked : (darknet_training){0}};
    bool done = prepare(&t, cfg_path, &o, &err) && run(&t, &err);
    if (result) *result = t.now;
    trainer_close(t.trainer);
    if (t.task) train_task_close(t.task);
    net_close(t.net);
    if (t.device) t.device->close(t.device);
    arena_free(&t.memory);
    return done || api_fail(failure, &err);
}
