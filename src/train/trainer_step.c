/* Queuing a step, and undoing one whose loss or gradient is not finite.
 *
 * By the time the host learns of such a step, it has changed the weights and the rolling
 * statistics, and later steps have built on it. The run goes back to the last sound snapshot and
 * repeats the steps since, which give the same bytes again. Sound steps thus pay nothing for the
 * guard. Ranks all see the same losses and gradients, so they go back together. */
#include "train/trainer_state.h"

#include "base/clock.h"

#include <inttypes.h>

enum { TRIAL_BATCHES = 3, SKIPS_FORGIVEN = 10, STEPS_PER_FURTHER_SKIP = 100 };

static bool submit(trainer *t, step_report *step, int64_t samples_of, error *err)
{
    uint64_t seed = t->status.history.seed;
    double before = clock_seconds();
    if (!t->task->feed(t->task, step->plan, step->size, samples_of, seed, err)) return false;
    step->feed_seconds = clock_seconds() - before;
    plan_set_step(step->plan, step->step, step->rate, seed);
    plan_set_vote(step->plan, trainer_is_told_to_stop(t));
    return plan_submit(step->plan, err);
}

static step_report describe_step(const trainer *t, int64_t number)
{
    const net_settings *settings = &t->net->settings;
    uint64_t seed = t->status.history.seed;
    input_size size = schedule_input_size(settings, t->task->random, number, seed);
    return (step_report){.step = number,
                         .size = size,
                         .rate = schedule_rate(settings, number, seed),
                         .plan = plan_set_find(&t->plans, size)};
}

bool trainer_queue_step(trainer *t, error *err)
{
    int64_t number = ++t->queued;
    *trainer_step_under_way(t, number) = describe_step(t, number);
    return submit(t, trainer_step_under_way(t, number), number, err);
}

static bool run_step(trainer *t, step_report step, int64_t samples_of, error *err)
{
    return submit(t, &step, samples_of, err) && plan_collect(step.plan, err);
}

bool trainer_take_snapshot(trainer *t, snapshot *s, error *err)
{
    return t->net->device->wait(t->net->device, snapshot_take(s, t->net), err);
}

/* Makes the saver's sound snapshot, and the device, hold the state before the step. */
static bool rewind_to(trainer *t, int64_t step, error *err)
{
    for (int64_t later = step + 1; later <= t->queued; later++)
        if (!plan_collect(trainer_step_under_way(t, later)->plan, err)) return false;
    saver_wait(&t->saver);
    snapshot_spread(&t->saver.sound, t->net);
    for (int64_t again = net_steps_done(t->net) + 1; again < step; again++)
        if (!run_step(t, describe_step(t, again), again, err)) return false;
    return trainer_take_snapshot(t, &t->saver.sound, err);
}

/* Tells a bad batch from bad weights, by whether other batches fail too. */
static bool try_other_batches(bool *any_sound, trainer *t, step_report step, error *err)
{
    *any_sound = false;
    for (int i = 1; i <= TRIAL_BATCHES && !*any_sound; i++) {
        if (!run_step(t, step, step.step + i, err)) return false;
        *any_sound = plan_first_bad_layer(step.plan) < 0;
        snapshot_restore(&t->saver.sound, t->net);
    }
    return true;
}

/* A fault in the forward pass spreads to every gradient, but the rolling statistics keep where it
 * began. */
static bool fail_diverged(trainer *t, step_report step, const char *evidence, error *err)
{
    const net *n = t->net;
    snapshot *after = &t->saver.copying;
    if (!run_step(t, step, step.step, err) || !trainer_take_snapshot(t, after, err)) return false;
    int layer = net_first_layer_not_finite(n, after->values);
    if (layer < 0) layer = MAX(plan_first_bad_layer(step.plan), 0);
    return cfg_fail(err, &n->cfg.sections[0], "learning_rate",
                    "training has diverged: values are not finite at step %" PRId64
                    ", at a rate of %g, first in layer %d (line %d), and %s. Nothing from that "
                    "step on is saved\n  fix: try learning_rate=%g, or a longer burn_in%s",
                    step.step, step.rate, layer, net_layer_line(n, layer), evidence,
                    fmin(n->settings.learning_rate / 10, 0.001),
                    t->status.type == DTYPE_F16 ? ", or --precision bf16" : "");
}

/* Queues the steps that followed the skipped one, and the snapshot that was among them. */
static bool queue_again(trainer *t, int64_t skipped, error *err)
{
    int64_t last = t->queued;
    for (t->queued = skipped;;) {
        if (t->saver.state == SAVER_COPYING && t->queued == t->snapshot_step)
            saver_snapshot(&t->saver, t->saver.paths);
        if (t->queued == last) return true;
        if (!trainer_queue_step(t, err)) return false;
    }
}

bool trainer_skip_step(trainer *t, step_report step, error *err)
{
    bool weights_are_sound = false;
    if (!rewind_to(t, step.step, err) || !try_other_batches(&weights_are_sound, t, step, err))
        return false;
    if (!weights_are_sound) return fail_diverged(t, step, "other batches fail too", err);
    uint64_t skipped = ++t->status.history.skipped_steps;
    if (skipped > SKIPS_FORGIVEN + (uint64_t)step.step / STEPS_PER_FURTHER_SKIP)
        return fail_diverged(t, step, "too many steps have been skipped for that", err);
    error_warn(err,
               "step %" PRId64 " is skipped, as its loss or gradient is not finite (%" PRIu64
               " so far)",
               step.step, skipped);
    t->net->seen = t->saver.sound.seen += (uint64_t)t->net->settings.batch;
    return queue_again(t, step.step, err);
}
