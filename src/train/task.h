/* What the training loop needs from a task: its samples and its score. */
#pragma once

#include "data/batch.h"
#include "data/cache.h"
#include "data/data_file.h"
#include "net/plan.h"
#include "tasks/precision.h"
#include "train/schedule.h"

enum { TRAIN_METRICS = 2 };

/* The first metric decides which weights are best. Unused ones have no name. */
typedef struct {
    struct {
        const char *name;
        double value;
    } metrics[TRAIN_METRICS];
    bool lower_is_better;
    int64_t step; /* of the weights; the trainer sets it */
} train_score;

static inline bool train_score_exists(const train_score *s)
{
    return s->metrics[0].name != NULL;
}

static inline bool train_score_matches(const train_score *s, const train_score *best)
{
    double lead = s->metrics[0].value - best->metrics[0].value;
    return !train_score_exists(best) || (s->lower_is_better ? lead <= 0 : lead >= 0);
}

typedef struct train_task train_task;

struct train_task {
    const char *noun; /* for its samples, in the plural */
    arena memory;     /* holds the task too */
    net *net;
    dataset training;   /* load() drops the samples that it cannot read */
    dataset validation; /* likewise; empty if the run is not scored */
    batch_source source;
    float random;      /* for schedule_input_size() */
    int max_boxes;     /* for plan_request */
    bool planar_input; /* likewise */
    bool only_checked; /* no step will be taken, so no image is kept */

    /* Brings the data into the memory that the training plans have left. */
    bool (*load)(train_task *task, input_size largest, dtype scoring_type, error *err);
    /* Fills the plan's feeds, as a function of the seed and the step. */
    bool (*feed)(train_task *task, plan *p, input_size size, int64_t step, uint64_t seed,
                 error *err);
    /* Scores the parameters as they are after all queued work. */
    bool (*validate)(train_task *task, train_score *result, error *err);
    void (*close_scorer)(train_task *task);
};

/* Opens the task that the cfg's heads are for. This checks the cfg's settings and reads the lists
 * and labels, which needs no device. A detector is scored by `rule`; neither it nor a classifier is
 * scored if that is NULL. Close the task before the net. */
train_task *train_task_open(net *n, const data_file *data, const score_rule *rule, error *err);
void train_task_close(train_task *task);

/* The rest is for the tasks themselves. */

/* Allocates a struct of `size` bytes that starts with a copy of `kind`, and is zero after it. */
train_task *train_task_new(const train_task *kind, size_t size, net *n, error *err);

typedef struct {
    const char *name;
    bool set;
} unsupported_key;

/* Fails at the first of these keys of [net] that is set. */
bool train_refuse_keys(const net *n, const unsupported_key *keys, int count, error *err);

/* Warns of each that is set. `network` is such as "a detector". */
void train_warn_of_keys(const net *n, const char *network, const unsupported_key *keys, int count,
                        error *err);

/* Caches a training set, with a warning if the device cannot hold it. This sets the shares.
 * Validation images are needed far less often, so they take a share of what it leaves. */
image_cache *train_cache_images(train_task *task, cache_request request, error *err);

static inline float train_validation_share(const train_task *task)
{
    return task->only_checked ? 0 : 0.3f;
}
