#include "api/model.h"

#include "data/paths.h"
#include "net/devices.h"
#include "train/run_record.h"
#include "train/setup.h"

#include <errno.h>
#include <locale.h>
#include <stdio.h>

typedef struct {
    darknet_training asked;
    darknet_progress now;
    atomic_int stop;
    arena memory;
    cfg_source cfg;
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
    if (train_score_exists(&status->score))
        snprintf(now->metric, sizeof now->metric, "%s", status->score.metrics[0].name);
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
    t->cfg = (cfg_source){cfg_path, .edits = asked->set};
    while (asked->set && asked->set[t->cfg.edit_count]) t->cfg.edit_count++;
    net *n = t->net = net_open_edited(t->cfg, err);
    if (!n || !train_choose_data(&t->data, &t->memory, n, asked->data, asked->steps, err))
        return false;
    const char *file = basename(cfg_path);
    train_request request = {
        .weights = asked->weights,
        .clear = asked->clear,
        .seed = asked->seed ? asked->seed : -1,
        .precision = o->precision,
        .folder = asked->backup,
        .name = arena_format(&t->memory, err, "%.*s", path_stem_length(file), file),
    };
    train_complete_request(&request, &t->data);
    return request.name && (t->task = train_task_open(n, &t->data, &SCORE_RULE_AT(0.5f), err)) &&
           (t->device = device_open(o->device, err)) &&
           (t->trainer = trainer_open(n, t->device, t->task, &request, err));
}

static bool run(training *t, error *err)
{
    t->now.steps = t->net->settings.max_batches;
    run_command command = {program_invocation_name, .cfg = t->cfg};
    train_observer observer = {t, report_step, .stop = &t->stop};
    if (!trainer_run_recorded(t->trainer, t->net, &command, &observer, err)) return false;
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
    /* The run's CSV and chart need decimal points, whatever the program's locale has. */
    locale_t callers = uselocale(newlocale(LC_ALL_MASK, "C", NULL));
    bool done = prepare(&t, cfg_path, &o, &err) && run(&t, &err);
    freelocale(uselocale(callers));
    if (result) *result = t.now;
    trainer_close(t.trainer);
    if (t.task) train_task_close(t.task);
    net_close(t.net);
    if (t.device) t.device->close(t.device);
    arena_free(&t.memory);
    return done || api_fail(failure, &err);
}
