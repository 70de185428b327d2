#include "train/flow.h"

#include "data/batch.h"
#include "tasks/flow.h"

typedef struct {
    train_task task;
    flow_scorer *scorer;
} flow_task;

static bool check_settings(const net *n, error *err)
{
    const net_settings *s = &n->settings;
    const unsupported_key keys[] = {
        {"mixup", s->mixup != 0},
        {"blur", s->blur != 0},
        {"gaussian_noise", s->gaussian_noise != 0},
        {"mosaic", s->mosaic},
        {"cutmix", s->cutmix},
        {"letter_box", s->letter_box},
        {"angle", s->angle != 0},
    };
    return train_refuse_keys(n, keys, COUNT_OF(keys), err);
}

static bool read_sets(flow_task *t, const data_file *data, error *err)
{
    const char *list = data_file_training_list(data, err);
    if (!list || !pairs_read(&t->task.training, &t->task.memory, list, data->section.path, err))
        return false;
    list = data_file_scoring_list(data, err);
    return list && pairs_read(&t->task.validation, &t->task.memory, list, data->section.path, err);
}

static bool load(train_task *task, input_size largest, dtype scoring_type, error *err)
{
    (void)largest;
    flow_task *t = (flow_task *)task;
    task->source.images = train_cache_images(task, (cache_request){.read = pair_read_stack}, err);
    if (!task->source.images) return false;
    t->scorer = flow_scorer_open(task->net, &task->validation, scoring_type,
                                 train_validation_share(task), err);
    return t->scorer != NULL;
}

static bool feed(train_task *task, plan *p, input_size size, int64_t step, uint64_t seed,
                 error *err)
{
    batch_source source = task->source;
    source.seed = seed;
    return batch_draw_pairs(plan_feed(p, plan_get_ports(p)->input), &source, step, size.width,
                            size.height, err);
}

static bool validate(train_task *task, train_score *result, error *err)
{
    flow_score s;
    if (!flow_scorer_run(((flow_task *)task)->scorer, &s, err)) return false;
    *result = (train_score){.metrics = {{"EPE", s.error}, {"zero-flow", s.zero_flow_error}},
                            .lower_is_better = true};
    return true;
}

static void close_scorer(train_task *task)
{
    flow_scorer_close(((flow_task *)task)->scorer);
}

static const train_task kind = {.noun = "pairs",
                                .load = load,
                                .feed = feed,
                                .validate = validate,
                                .close_scorer = close_scorer};

train_task *flow_task_open(net *n, const data_file *data, error *err)
{
    if (!check_settings(n, err)) return NULL;
    flow_task *t = (flow_task *)train_task_new(&kind, sizeof *t, n, err);
    if (!t) return NULL;
    if (read_sets(t, data, err)) return &t->task;
    train_task_close(&t->task);
    return NULL;
}
