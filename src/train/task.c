/* Which task a cfg is for, and what the tasks share. */
#include "train/classification.h"
#include "train/detection.h"
#include "train/flow.h"

train_task *train_task_open(net *n, const data_file *data, const score_rule *rule, error *err)
{
    if (!net_check_trainable(n, err)) return NULL;
    switch (net_task(n)) {
    case TASK_DETECT: return detection_task_open(n, data, rule, err);
    case TASK_CLASSIFY: return classification_task_open(n, data, rule != NULL, err);
    default: return flow_task_open(n, data, err);
    }
}

train_task *train_task_new(const train_task *kind, size_t size, net *n, error *err)
{
    arena memory = {0};
    train_task *task = arena_alloc(&memory, 1, size, err);
    if (!task) return NULL;
    *task = *kind;
    task->memory = memory;
    task->net = n;
    task->source =
        (batch_source){.set = &task->training, .settings = &n->settings, .detector = &n->detector};
    return task;
}

void train_task_close(train_task *task)
{
    task->close_scorer(task);
    image_cache_close(task->source.images);
    arena memory = task->memory;
    arena_free(&memory);
}

bool train_refuse_keys(const net *n, const unsupported_key *keys, int count, error *err)
{
    for (int i = 0; i < count; i++)
        if (keys[i].set)
            return cfg_fail(err, &n->cfg.sections[0], keys[i].name,
                            "%s is not supported in training\n  fix: delete this line",
                            keys[i].name);
    return true;
}

void train_warn_of_keys(const net *n, const char *network, const unsupported_key *keys, int count,
                        error *err)
{
    const cfg_section *section = &n->cfg.sections[0];
    for (int i = 0; i < count; i++) {
        if (!keys[i].set) continue;
        const cfg_entry *entry = cfg_find(section, keys[i].name);
        error_warn(err, "%s:%d: %s has no effect on %s, here or in Darknet", n->path,
                   entry ? entry->line : section->line, keys[i].name, network);
    }
}

image_cache *train_cache_images(train_task *task, cache_request request, error *err)
{
    const net *n = task->net;
    dataset *set = &task->training;
    request.device_share = task->only_checked ? 0 : 0.6f;
    request.host_share = task->only_checked ? 0 : 0.5f;
    request.ranks = n->ranks;
    image_cache *images = image_cache_open(n->device, set, &request, err);
    if (!images || task->only_checked) return images;
    cache_census kept = image_cache_census(images);
    if (kept.on_device < set->count)
        error_warn(err,
                   "%s: %d images do not fit on the device, which may slow training; "
                   "%d of them are decoded for every use",
                   set->path, kept.on_host + kept.streamed, kept.streamed);
    return images;
}
