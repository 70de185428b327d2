#include "train/classification.h"

#include "base/tally.h"
#include "data/array.h"
#include "data/batch.h"
#include "data/classes.h"
#include "tasks/classify.h"

typedef struct {
    train_task task;
    arena memory;
    net *net;
    dataset training, validation;
    batch_source source;
    class_scorer *scorer;
    int top;
    const char *top_name; /* NULL if it would say nothing */
} classification_task;

static bool warn_of_empty_classes(classification_task *t, int classes, error *err)
{
    bool *seen = ARENA_NEW(&t->memory, bool, classes, err);
    if (!seen) return false;
    tally empty = {0};
    for (int i = 0; i < t->training.count; i++) seen[t->training.items[i].class_id] = true;
    for (int c = 0; c < classes; c++)
        if (!seen[c]) tally_add(&empty, "  class %d", c);
    tally_warn(&empty, t->training.path, "classes that have no image to learn from", err);
    return true;
}

static bool read_sets(classification_task *t, const data_file *data, bool scored, error *err)
{
    class_source classes = {data, classifier_classes(t->net), t->net->path};
    const char *path = data_file_training_list(data, err);
    if (!path || !classes_read(&t->training, &t->memory, path, &classes, err) ||
        !warn_of_empty_classes(t, classes.count, err))
        return false;
    t->task.planar_input = dataset_holds_arrays(&t->training);
    if (t->task.planar_input && !arrays_check(&t->training, &t->net->settings, err)) return false;
    if (!scored) return true;
    t->top = classes_top(data);
    if (t->top > 1 && t->top < classes.count &&
        !(t->top_name = arena_format(&t->memory, err, "top-%d", t->top)))
        return false;
    path = data_file_scoring_list(data, err);
    return path && classes_read(&t->validation, &t->memory, path, &classes, err);
}

static bool load(train_task *task, input_size largest, dtype scoring_type, error *err)
{
    classification_task *t = (classification_task *)task;
    const net_settings *s = &t->net->settings;
    int side = MAX(MAX(s->min_crop, s->max_crop), 2 * MAX(largest.width, largest.height));
    cache_request keep = {s->channels, .min_width = side, .min_height = side};
    if (!task->planar_input &&
        !(t->source.images = train_cache_images(t->net, &t->training, keep, err)))
        return false;
    if (t->validation.count) {
        t->scorer = class_scorer_open(t->net, &t->validation, scoring_type, VALIDATION_SHARE, err);
        if (!t->scorer) return false;
    }
    task->training_images = t->training.count;
    task->validation_images = t->validation.count;
    return true;
}

static bool feed(train_task *task, plan *p, input_size size, int64_t step, uint64_t seed,
                 error *err)
{
    batch_source source = ((classification_task *)task)->source;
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
    int count = t->validation.count;
    *result = (train_score){.metrics = {{"top-1", class_accuracy(places, count, 1)},
                                        {t->top_name, class_accuracy(places, count, t->top)}}};
    return true;
}

static void close_task(train_task *task)
{
    classification_task *t = (classification_task *)task;
    class_scorer_close(t->scorer);
    image_cache_close(t->source.images);
    arena memory = t->memory;
    arena_free(&memory);
}

train_task *classification_task_open(net *n, const data_file *data, bool scored, error *err)
{
    const unsupported_key idle[] = {{"letter_box", n->settings.letter_box},
                                    {"gaussian_noise", n->settings.gaussian_noise != 0}};
    train_warn_of_keys(n, "a classifier", idle, COUNT_OF(idle), err);
    arena memory = {0};
    classification_task *t = ARENA_NEW(&memory, classification_task, 1, err);
    if (!t) return NULL;
    *t = (classification_task){
        .task = {.noun = "images",
                 .training = &t->training,
                 .validation = &t->validation,
                 .load = load,
                 .feed = feed,
                 .validate = validate,
                 .close = close_task},
        .memory = memory,
        .net = n,
        .source = {.set = &t->training, .settings = &n->settings},
    };
    if (read_sets(t, data, scored, err)) return &t->task;
    close_task(&t->task);
    return NULL;
}
