#include "train/trainer_state.h"

#include "net/devices.h"
#include "net/trained_with.h"

#include <inttypes.h>

static void warn_of_idle_key(const net *n, const char *key, bool set, const char *why, error *err)
{
    if (set)
        error_warn(err, "%s:%d: %s has no effect here: %s", n->path,
                   cfg_find(&n->cfg.sections[0], key)->line, key, why);
}

bool trainer_check_settings(const net *n, error *err)
{
    const cfg_section *section = &n->cfg.sections[0];
    if (n->settings.batch < 2)
        return cfg_fail(err, section, "batch",
                        "batch=1 is a setting for inference\n"
                        "  fix: train with batch=64, or another number above 1");
    if (n->settings.max_batches <= 0)
        return cfg_fail(err, section, "max_batches",
                        "max_batches, the number of steps, is missing or 0\n"
                        "  fix: add max_batches=%" PRId64,
                        MAX(6000, (int64_t)2000 * n->detector.classes));
    warn_of_idle_key(n, "dynamic_minibatch", n->settings.dynamic_minibatch,
                     "a step has the same batch at every size", err);
    warn_of_idle_key(n, "try_fix_nan", n->settings.try_fix_nan,
                     "a step that is not finite is skipped, and no gradient is clamped", err);
    average_steps average = net_average_steps(n);
    if (n->settings.ema_alpha > 0 && average.adoption <= average.start)
        error_warn(
            err,
            "%s:%d: ema_alpha has no effect on a run of 2000 steps or fewer, here or in Darknet",
            n->path, cfg_find(section, "ema_alpha")->line);
    return true;
}

static bool load_weights(trainer *t, device *d, error *err)
{
    const train_request *r = &t->request;
    net *n = t->net;
    t->status.history.seed = (uint64_t)MAX(r->seed, 0);
    weights_rule rule = r->clear ? WEIGHTS_MAY_BE_RETARGETED : WEIGHTS_MAY_BE_PARTIAL;
    const char *weights = ranks_leads(n->ranks) ? r->weights : NULL;
    if (weights && !r->clear && !net_check_trained_with(n, weights, true, err)) return false;
    if (!net_load(n, d, weights, rule, t->status.history.seed, err)) return false;
    if (r->clear) n->seen = 0;
    if (net_steps_done(n) >= n->settings.max_batches)
        return error_set(err,
                         "%s: has been trained for %" PRId64 " steps, and this run ends at %d\n"
                         "  fix: add --clear to start from step 0 with these weights, or raise "
                         "max_batches",
                         r->weights, net_steps_done(n), n->settings.max_batches);
    ranks_broadcast(n->ranks, &n->seen, sizeof n->seen);
    t->queued = t->status.step = t->status.first_step = net_steps_done(n);
    return true;
}

static bool read_checkpoint(trainer *t, error *err)
{
    const train_request *r = &t->request;
    train_status *s = &t->status;
    if (s->first_step == 0 || !ranks_leads(r->ranks)) return true;
    checkpoint_result found =
        checkpoint_read(&t->saver.sound, &s->history, t->net, r->weights, err);
    if (r->seed >= 0) s->history.seed = (uint64_t)r->seed;
    t->resumed = found == CHECKPOINT_READ;
    if (found == CHECKPOINT_ABSENT)
        error_warn(err,
                   "%s: %s, so training goes on without its momentum, after step %" PRId64
                   " and at a rate of %g",
                   r->weights, err->message, s->first_step,
                   schedule_rate(&t->net->settings, s->first_step + 1, s->history.seed));
    return found != CHECKPOINT_FAILED;
}

bool trainer_open_plans(plan_set *plans, arena *a, net *n, const train_task *task,
                        const char *precision, uint64_t seed, error *err)
{
    plan_request request = {.training = true,
                            .batch = n->settings.batch,
                            .subdivisions = n->settings.subdivisions,
                            .max_boxes = task->max_boxes,
                            .planar_input = task->planar_input,
                            /* A GPU may refuse a program that fits. */
                            .trial = task->only_checked && !n->device->is_gpu};
    return device_precision(&request.type, n->device, precision, true, err) &&
           plan_set_open(plans, a, n, request, task->random, seed, err);
}

bool trainer_load_data(const net *n, train_task *task, const char *precision, error *err)
{
    dtype scoring_type;
    return device_precision(&scoring_type, n->device, precision, false, err) &&
           task->load(task, schedule_input_size(&n->settings, task->random, 1, 0), scoring_type,
                      err);
}

static bool plan_and_load_data(trainer *t, error *err)
{
    net *n = t->net;
    const char *precision = t->request.precision;
    ranks_broadcast(n->ranks, &t->status.history, sizeof t->status.history);
    return device_precision(&t->status.type, n->device, precision, true, err) &&
           trainer_open_plans(&t->plans, &t->memory, n, t->task, precision, t->status.history.seed,
                              err) &&
           (t->resumed || trainer_take_snapshot(t, &t->saver.sound, err)) &&
           trainer_load_data(n, t->task, precision, err);
}

static bool load_best(trainer *t, error *err)
{
    net *n = t->net;
    snapshot *best = &t->saver.copying;
    bool loaded = !ranks_leads(n->ranks) ||
                  (net_load(n, n->device, t->status.files.best, WEIGHTS_COMPLETE, 0, err) &&
                   (!n->ranks || trainer_take_snapshot(t, best, err)));
    if (!ranks_all(n->ranks, loaded, err)) return false;
    if (n->ranks) snapshot_spread(best, n);
    return true;
}

/* The score to beat is measured, not remembered, so it holds when the validation set has changed.
 * A file that this network cannot load and score is another run's. */
static void score_existing_best(trainer *t)
{
    run_folder *files = &t->status.files;
    net *n = t->net;
    ranks_broadcast(n->ranks, &files->keeps_best, sizeof files->keeps_best);
    if (!files->keeps_best || !t->task->validation.count) return;
    error quiet = {0};
    files->keeps_best = load_best(t, &quiet) && t->task->validate(t->task, &t->saved_best, &quiet);
    t->saved_best.step = net_steps_done(n);
    t->status.best = t->saved_best;
}

static bool open_folder(trainer *t, error *err)
{
    train_status *s = &t->status;
    if (!ranks_leads(t->net->ranks)) return true;
    if (!run_folder_open(&s->files, &t->memory, t->request.folder, t->request.name, err))
        return false;
    if (s->first_step > 0) run_folder_resume(&s->files, t->request.weights, s->first_step);
    return true;
}

/* Leaves every rank's device with the state before the first step. */
static bool set_out(trainer *t, error *err)
{
    score_existing_best(t);
    if (t->status.first_step > 0 || t->net->ranks) snapshot_spread(&t->saver.sound, t->net);
    return plan_set_renew(&t->plans, err);
}

static int64_t validation_period(const trainer *t)
{
    enum { FEWEST_STEPS = 100 };
    const net_settings *settings = &t->net->settings;
    int64_t epochs = t->request.validation_epochs;
    if (!t->task->validation.count) return 0;
    if (!epochs) return schedule_validation_period(settings, t->task->validation.count);
    return MAX(FEWEST_STEPS, epochs * t->task->training.count / settings->batch);
}

trainer *trainer_open(net *n, device *d, train_task *task, const train_request *request, error *err)
{
    arena memory = {0};
    trainer *t = trainer_check_settings(n, err) ? ARENA_NEW(&memory, trainer, 1, err) : NULL;
    if (!t) return NULL;
    *t = (trainer){.memory = memory, .net = n, .task = task, .request = *request};
    if (!trainer_join_ranks(t, err) || !load_weights(t, d, err) ||
        !saver_open(&t->saver, &t->memory, n, err) || !read_checkpoint(t, err) ||
        !plan_and_load_data(t, err) || !open_folder(t, err) || !set_out(t, err)) {
        trainer_close(t);
        return NULL;
    }
    t->validation_period = validation_period(t);
    return t;
}

void trainer_close(trainer *t)
{
    if (!t) return;
    saver_finish(&t->saver, &(error){0});
    run_folder_close(&t->status.files);
    plan_set_close(&t->plans);
    t->net->ranks = NULL;
    arena memory = t->memory;
    arena_free(&memory);
}

const train_status *trainer_status(const trainer *t)
{
    return &t->status;
}
