/* The host runs ahead of the device: it queues a step, and then collects one that was queued
 * several steps before. It catches up only to validate and to end.
 *
 * Ranks must each have queued the same steps when they collect one, in case it has to be undone.
 * So nothing that rank 0 alone knows, such as the time or the state of the disk, makes it catch up.
 */
#include "train/trainer_state.h"

#include "base/clock.h"

enum { SAVE_SECONDS = 30 };

/* A snapshot is written only once every step in it is known to have been finite. An earlier
 * run's files stay where they are until there is something to take their place. */
static bool write_snapshot_if_sound(trainer *t, error *err)
{
    const train_observer *o = &t->observer;
    if (t->saver.state != SAVER_COPYING || t->status.step < t->snapshot_step) return true;
    if (!t->folder_cleared) {
        const char *moved_to = NULL;
        if (!run_folder_clear(&t->status.files, &moved_to, err)) return false;
        if (moved_to) error_warn(err, "an earlier run's files are now in %s", moved_to);
        t->folder_cleared = true;
    }
    for (int i = 0; o->saving && i < t->saver.paths.count; i++)
        o->saving(o->context, t->saver.paths.items[i]);
    if (o->saving && t->saver.paths.average) o->saving(o->context, t->saver.paths.average);
    return saver_write(&t->saver, t->status.history, err);
}

static void report_step(trainer *t, step_report *step)
{
    train_status *s = &t->status;
    double *average = &s->history.average_loss;
    step->loss = plan_loss(step->plan);
    *average += (*average == 0 ? 1 : 0.1) * (step->loss - *average);
    if (t->observer.stepped) t->observer.stepped(t->observer.context, s, step);
}

static bool collect_step(trainer *t, error *err)
{
    step_report step = *trainer_step_under_way(t, t->status.step + 1);
    if (!plan_collect(step.plan, err)) return false;
    t->status.step = step.step;
    t->ranks_stop |= plan_has_votes(step.plan);
    t->status.seconds = clock_seconds() - t->started;
    if (plan_first_bad_layer(step.plan) < 0)
        report_step(t, &step);
    else if (!trainer_skip_step(t, step, err))
        return false;
    return write_snapshot_if_sound(t, err);
}

static bool collect_up_to(trainer *t, int64_t step, error *err)
{
    while (t->status.step < step)
        if (!collect_step(t, err)) return false;
    return true;
}

/* Training goes on after a save that failed, since the next one may succeed. */
static bool finish_earlier_save(trainer *t, error *err)
{
    if (!collect_up_to(t, t->snapshot_step, err)) return false;
    if (t->saver.state == SAVER_IDLE) return true;
    error failure = {0};
    bool saved = saver_finish(&t->saver, &failure);
    if (saver_has_replaced(&t->saver, t->status.files.best)) t->saved_best = t->status.best;
    t->status.best = t->saved_best;
    if (saved) return true;
    if (t->saver.diverged) return error_set(err, "%s", failure.message);
    error_warn(err, "%s", failure.message);
    return true;
}

static void plan_next_validation(trainer *t)
{
    const net_settings *settings = &t->net->settings;
    if (!t->validation_period) return;
    int64_t next = (t->status.step / t->validation_period + 1) * t->validation_period;
    t->status.next_validation = MIN(MAX(next, settings->burn_in), settings->max_batches);
}

static bool validate(trainer *t, save_paths *due, error *err)
{
    train_status *s = &t->status;
    if (!collect_up_to(t, t->queued, err) || !t->task->validate(t->task, &s->score, err) ||
        !plan_set_renew(&t->plans, err) || !finish_earlier_save(t, err))
        return false;
    s->score.step = s->step;
    if (train_score_matches(&s->score, &s->best)) {
        s->best = s->score;
        due->items[due->count++] = s->files.best;
    }
    plan_next_validation(t);
    if (t->observer.validated) t->observer.validated(t->observer.context, s);
    return true;
}

static bool save(trainer *t, save_paths paths, error *err)
{
    if (!finish_earlier_save(t, err)) return false;
    if (t->net->settings.ema_alpha > 0 && t->queued >= net_average_steps(t->net).start)
        paths.average = t->status.files.average;
    saver_snapshot(&t->saver, paths);
    t->snapshot_step = t->queued;
    t->snapshot_time = clock_seconds();
    return write_snapshot_if_sound(t, err);
}

static bool last_is_due(const trainer *t)
{
    int period = t->request.last_period;
    return period ? t->queued % period == 0 : clock_seconds() > t->snapshot_time + SAVE_SECONDS;
}

/* Validates and saves as is due after the step just queued. Every save includes the last weights,
 * but they alone are not worth waiting for the disk. */
static bool follow_step(trainer *t, bool ending, error *err)
{
    const run_folder *files = &t->status.files;
    save_paths due = {{files->last}, .count = 1};
    if (t->queued == t->status.next_validation && !validate(t, &due, err)) return false;
    bool numbered = t->request.numbered_period && t->queued % t->request.numbered_period == 0;
    if (t->net->ranks && (numbered || ending) && !collect_up_to(t, t->queued, err)) return false;
    if (!ranks_leads(t->net->ranks)) return true;
    if (numbered) {
        due.items[due.count] = run_folder_numbered(files, t->queued, err);
        if (!due.items[due.count++]) return false;
    }
    if (t->queued == t->net->settings.max_batches) due.items[due.count++] = files->final;
    if (due.count > 1 || ending) return save(t, due, err);
    if (!saver_is_done(&t->saver)) return true;
    return last_is_due(t) ? save(t, due, err) : finish_earlier_save(t, err);
}

bool trainer_run(trainer *t, const train_observer *observer, error *err)
{
    /* A CPU has done a step by the time it is queued, so running ahead would only delay reports. */
    int ahead = t->net->device->is_gpu ? PLAN_DEPTH - 1 : 0;
    rank_group *r = t->net->ranks;
    t->observer = ranks_leads(r) ? *observer : (train_observer){.stop = observer->stop};
    t->started = t->snapshot_time = clock_seconds();
    plan_next_validation(t);
    for (bool ending = false; !ending;) {
        if (!trainer_queue_step(t, err) || !collect_up_to(t, t->queued - ahead, err)) return false;
        ending = t->queued == t->net->settings.max_batches ||
                 (r ? t->ranks_stop : trainer_is_told_to_stop(t));
        if (!follow_step(t, ending, err)) return false;
    }
    return collect_up_to(t, t->queued, err) && ranks_all(r, saver_finish(&t->saver, err), err);
}
