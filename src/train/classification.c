#include "train/classification.h"

#include "base/tally.h"
#include "data/array.h"
#include "data/batch.h"
#include "data/classes.h"
#include "tasks/classify.h"

typedef struct {
    train_task task;
    class_scorer *scorer;
    int top;
    const char *top_name; /* NULL if it would say nothing */
} classification_task;

static bool warn_of_empty_classes(classification_task *t, int classes, error *err)
{
    bool *seen = ARENA_NEW(&t->task.memory, bool, classes, err);
    if (!seen) return false;
    tally empty = {0};
    for (int i = 0; i < t->task.training.count; i++)
        seen[t->task.training.items[i].class_id] = true;
    for (int c = 0; c < classes; c++)
        if (!seen[c]) tally_add(&empty, "  class %d", c);
    tally_warn(&empty, t->task.training.path, "classes that have no image to learn from", err);
    return true;
}

static bool read_sets(classification_task *t, const data_file *data, bool scored, error *err)
{
    class_source classes = {data, classifier_classes(t->task.net), t->task.net->path};
    const char *path = data_file_training_list(data, err);
    if (!path || !classes_read(&t->task.training, &t->task.memory, path, &classes, err) ||
        !warn_of_empty_classes(t, classes.count, err))
        return false;
    t->task.planar_input = dataset_holds_arrays(&t->task.training);
    if (!scored) return true;
    t->top = classes_top(data);
    if (t->top > 1 && t->top < classes.count &&
        !(t->top_name = arena_format(&t->task.memory, err, "top-%d", t->top)))
        return false;
    return classes_read_scored(&t->task.validation, &t->task.memory, &classes, err);
}

static bool load(train_task *task, input_size largest, dtype scoring_type, error *err)
{
    classification_task *t = (classification_task *)task;
    const net_settings *s = &task->net->settings;
    int side = MAX(MAX(s->min_crop, s->max_crop), 2 * MAX(largest.width, largest.height));
    cache_request keep = {s->channels, .min_width = side, .min_height = side};
    if (task->planar_input && !arrays_check(&task->training, s, task->net->ranks, err))
        return false;
    if (!task->planar_input && !(task->source.images = train_cache_images(task, keep, err)))
        return false;
    if (task->validation.count) {
        t->scorer = class_scorer_open(task->net, &task->validation, scoring_type,
                                      train_validation_share(task), err);
        if (!t->scorer) return false;
    }
    return true;
}

static bool feed(train_task *task, plan *p, input_size size, int64_t step, uint64_t seed,
                 error *err)
{
    batch_source source = task->source;
    source.seed = seed;
    const plan_ports *ports = plan_get_ports(p);
    class_rows truth = {plan_feed(p, ports->truth), ports->truth.c, ports->truth.stride};
    if (task->planar_input)
        return batch_draw_arrays(plan_feed(p, ports->input), truth, &source, step, err);
    return batch_draw_classes(plan_feed(p, ports->input), truth, &source, step, size.width,
                              size.height, err);
}

static bool validate(train_task *task, train_score *result, error *err)
{
    classification_task *t = (classification_task *)task;
    const int *places = class_scorer_run(t->scorer, err);
    if (!places) return false;
    int count = task->validation.count;
    *result = (train_score){.metrics = {{"top-1", class_accuracy(places, count, 1)},
                                        {t->top_name, class_accuracy(places, count, t->top)}}};
    return true;
}

static void close_scorer(train_task *task)
{
    class_scorer_close(((classification_task *)task)->scorer);
}

static const train_task kind = {.noun = "images",
                                .load = load,
                                .feed = feed,
                                .validate = validate,
                                .close_scorer = close_scorer};

train_task *classification_task_open(net *n, const data_file *data, bool scored, error *err)
{
    const unsupported_key idle[] = {{"letter_box", n->settings.letter_box},
                                    {"gaussian_noise", n->settings.gaussian_noise != 0}};
    train_warn_of_keys(n, "a classifier", idle, COUNT_OF(idle), err);
    classification_task *t = (classification_task *)train_task_new(&kind, sizeof *t, n, err);
    if (!t) return NULL;
    if (read_sets(t, data, scored, err)) return &t->task;
    train_task_close(&t->task);
    return NULL;
}
