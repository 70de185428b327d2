#include "train/detection.h"

#include <string.h>

typedef struct {
    train_task task;
    scorer *scorer;
    score_rule rule;
    const char *metric_name;
} detection_task;

static bool read_set(dataset *set, detection_task *t, const data_file *data, const char *list,
                     error *err)
{
    const detector_traits *d = &t->task.net->detector;
    return list &&
           dataset_read_mapped(set, &t->task.memory, list, data, d->classes, d->class_map, err);
}

/* Whoever has to mend one set is told of the other's faults too. */
static bool add_validation_faults(detection_task *t, const data_file *data, error *err)
{
    error more = {0};
    if (data->valid &&
        !read_set(&t->task.validation, t, data, data_file_scoring_list(data, &more), &more) &&
        strcmp(more.message, err->message) != 0)
        error_append(err, "\n%s", more.message);
    return false;
}

static bool read_sets(detection_task *t, const data_file *data, bool scored, error *err)
{
    if (!read_set(&t->task.training, t, data, data_file_training_list(data, err), err))
        return scored && add_validation_faults(t, data, err);
    int most = dataset_most_boxes(&t->task.training), limit = t->task.net->detector.max_boxes;
    if (limit > 0 && most > limit)
        error_warn(err, "%s: has images with up to %d boxes, but max=%d in %s leaves out the rest",
                   t->task.training.path, most, limit, t->task.net->path);
    return !scored ||
           read_set(&t->task.validation, t, data, data_file_scoring_list(data, err), err);
}

static bool load(train_task *task, input_size largest, dtype scoring_type, error *err)
{
    enum { ROOM_TO_ZOOM = 2 };
    detection_task *t = (detection_task *)task;
    cache_request keep = {.channels = task->net->settings.channels,
                          .min_width = ROOM_TO_ZOOM * largest.width,
                          .min_height = ROOM_TO_ZOOM * largest.height};
    task->source.images = train_cache_images(task, keep, err);
    if (!task->source.images) return false;
    if (task->validation.count) {
        scorer_request scoring = {.type = scoring_type,
                                  .device_share = train_validation_share(task),
                                  .host_share = train_validation_share(task),
                                  .darknet_order = t->rule.counts_in_order};
        t->scorer = scorer_open(task->net, &task->validation, &scoring, err);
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
    return batch_draw(plan_feed(p, ports->input), plan_feed(p, ports->truth), task->max_boxes,
                      &source, step, size.width, size.height, err);
}

score detection_task_score(train_task *task)
{
    detection_task *t = (detection_task *)task;
    return scorer_measure(t->scorer, t->rule);
}

static bool validate(train_task *task, train_score *result, error *err)
{
    detection_task *t = (detection_task *)task;
    if (!scorer_run(t->scorer, err)) return false;
    double tight = scorer_measure(t->scorer, SCORE_RULE_AT(0.75f)).all.average_precision;
    double chosen = detection_task_score(task).all.average_precision;
    *result = (train_score){.metrics = {{t->metric_name, chosen}, {"mAP75", tight}}};
    return true;
}

static void close_scorer(train_task *task)
{
    scorer_close(((detection_task *)task)->scorer);
}

static const train_task kind = {.noun = "images",
                                .load = load,
                                .feed = feed,
                                .validate = validate,
                                .close_scorer = close_scorer};

train_task *detection_task_open(net *n, const data_file *data, const score_rule *rule, error *err)
{
    const unsupported_key idle[] = {{"angle", n->settings.angle != 0},
                                    {"cutmix", n->settings.cutmix}};
    train_warn_of_keys(n, "a detector", idle, COUNT_OF(idle), err);
    detection_task *t = (detection_task *)train_task_new(&kind, sizeof *t, n, err);
    if (!t) return NULL;
    if (rule) t->rule = *rule;
    t->metric_name = arena_format(&t->task.memory, err, "mAP%.0f", 100 * t->rule.iou);
    if (!t->metric_name || !read_sets(t, data, rule != NULL, err)) {
        train_task_close(&t->task);
        return NULL;
    }
    t->task.random = n->detector.random;
    t->task.max_boxes = batch_max_boxes(&t->task.source);
    return &t->task;
}
