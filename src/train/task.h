/* What the training loop needs from a task: its samples and its score. */
#pragma once

#include "net/plan.h"
#include "train/schedule.h"

enum { TRAIN_METRICS = 2 };

/* The first metric decides which weights are best, and higher is better. Unused ones have no name.
 */
typedef struct {
    struct {
        const char *name;
        double value;
    } metrics[TRAIN_METRICS];
    int64_t step; /* of the weights; the trainer sets it */
} train_score;

static inline bool train_score_exists(const train_score *s)
{
    return s->metrics[0].name != NULL;
}

typedef struct train_task train_task;

struct train_task {
    float random;  /* for schedule_input_size() */
    int max_boxes; /* for plan_request */

    /* load() sets these, to the numbers that it could read. */
    int training_images;
    int validation_images; /* 0 if the run is not scored */

    /* Brings the data into the memory that the training plans have left. */
    bool (*load)(train_task *task, input_size largest, dtype scoring_type, error *err);
    /* Fills the plan's feeds, as a function of the seed and the step. */
    bool (*feed)(train_task *task, plan *p, input_size size, int64_t step, uint64_t seed,
                 error *err);
    /* Scores the parameters as they are after all queued work. */
    bool (*validate)(train_task *task, train_score *result, error *err);
    void (*close)(train_task *task);
};
