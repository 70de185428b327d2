#include "train/flow.h"

#include "data/batch.h"
#include "tasks/flow.h"

typedef struct {
    train_task task;
    arena memory;
    net *net;
    dataset training, validation;
    batch_source source;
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
    if (!list || !pairs_read(&t->training, &t->memory, list, data->section.path, err)) return false;
    list = data_file_scoring_list(data, err);
    return list && pairs_read(&t->validation, &t->memory, list, data->section.path, err);
}

static bool load(train_task *task, input_size largest, dtype scoring_type, error *err)
{
    (void)largest;
    flow_task *t = (flow_task *)task;
    t->source.images =
        train_cache_images(t->net, &t->training, (cache_request){.read = pair_read_stack}, err);
    if (!t->source.images) return false;
    t->scorer = flow_scorer_open(t->net, &t->validation, scoring_type, VALIDATION_SHARE, err);
    task->training_images = t->training.count;
    task->validation_images = t->validation.count;
    return t->scorer != NULL;
}

static bool feed(train_task *task, plan *p, input_size size, int64_t step, uint64_t seed,
                 error *err)
{
    batch_source source = ((flow_task *)task)->source;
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

static void close_task(train_task *task)
{
    flow_task *t = (flow_task *)task;
    flow_scorer_close(t->scorer);
    image_cache_close(t->source.images);
    arena memory = t->memory;
    arena_free(&memory);
}

train_task *flow_task_open(net *n, const data_file *data, error *err)
{
    arena memory = {0};
    flow_task *t = check_settings(n, err) ? ARENA_NEW(&memory, flow_task, 1, err) : NULL;
    if (!t) return NULL;
    *t = (flow_task){
        .task = {.noun = "pairs",
                 .training = &t->training,
                 .validation = &t->validation,
                 .load = load,
                 .feed = feed,
                 .validate = validate,
                 .close = close_task},
        .memory = memory,
        .net = n,
        .source = {.set = &t->training, .settings = &n->settings, .detector = &n->detector},
    };
    if (read_sets(t, data, err)) return &t->task;
    close_task(&t->task);
    return NULL;
}
