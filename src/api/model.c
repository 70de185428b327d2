/* Opening and closing a model. */
#include "api/model.h"

#include "data/data_file.h"

#include <stdio.h>

const char *darknet_version(void)
{
    return DARKNET_VERSION;
}

bool api_fail(darknet_error *failure, const error *err)
{
    if (failure) snprintf(failure->message, sizeof failure->message, "%s", err->message);
    return false;
}

static bool open_plan(darknet_model *m, int size)
{
    net *n = m->model.net;
    if (m->detectors[size] || m->classifiers[size]) return true;
    detector_request request = {m->model.type, 1 << size, .letter_box = n->settings.letter_box};
    if (m->info.task == DARKNET_DETECTOR)
        m->detectors[size] = detector_open(n, &request, &m->err);
    else
        m->classifiers[size] = classifier_open(n, request.type, request.batch, false, &m->err);
    return m->detectors[size] || m->classifiers[size];
}

int api_plan_batch(darknet_model *m, int left)
{
    int size = m->largest;
    while (1 << size > left) size--;
    for (m->err.out_of_memory = false; !open_plan(m, size); m->largest = --size)
        if (!m->err.out_of_memory || size == 0) return -1;
    return size;
}

static bool describe(darknet_model *m, const char *names)
{
    static const darknet_task tasks[] = {[TASK_DETECT] = DARKNET_DETECTOR,
                                         [TASK_CLASSIFY] = DARKNET_CLASSIFIER,
                                         [TASK_FLOW] = DARKNET_FLOW};
    const net *n = m->model.net;
    darknet_info *info = &m->info;
    *info = (darknet_info){tasks[net_task(n)], n->settings.width, n->settings.height,
                           .classes = model_classes(n)};
    if (!info->task)
        return error_set(&m->err,
                         "%s: has no head, so it gives no answer\n"
                         "  fix: end it with [yolo], [softmax] or [flow]",
                         n->path);
    return !info->classes ||
           (info->names = names_read(&m->memory, names, info->classes, n->path, &m->err));
}

static bool load(darknet_model *m, const char *cfg_path, const char *weights_path,
                 const darknet_options *o)
{
    if (!cfg_path || !weights_path)
        return error_set(&m->err,
                         "darknet_open: a path is NULL\n  fix: give a cfg and its weights");
    net *n = m->model.net = net_open(cfg_path, &m->err);
    if (!n || !describe(m, o->names) ||
        !model_load(&m->model, weights_path, o->device, o->precision, &m->err))
        return false;
    m->info.device = n->device->name;
    m->images.device = n->device;
    m->images.channels = m->info.task == DARKNET_FLOW ? 3 : n->settings.channels;
    m->flow = (flow_finder){.net = n, .type = m->model.type};
    int most = model_choose_batch(n, n->settings.width, n->settings.height, 1 << 20);
    while (2 << m->largest <= most) m->largest++;
    return m->info.task == DARKNET_FLOW || open_plan(m, 0);
}

darknet_model *darknet_open(const char *cfg_path, const char *weights_path,
                            const darknet_options *options, darknet_error *failure)
{
    darknet_options o = options ? *options : (darknet_options){0};
    arena memory = {0};
    error err = {.warn = o.warn, .warn_context = o.warn_context};
    darknet_model *m = ARENA_NEW(&memory, darknet_model, 1, &err);
    if (m) *m = (darknet_model){.memory = memory, .err = err};
    if (m && load(m, cfg_path, weights_path, &o)) return m;
    api_fail(failure, m ? &m->err : &err);
    darknet_close(m);
    return NULL;
}

const darknet_info *darknet_describe(const darknet_model *m)
{
    return &m->info;
}

void darknet_close(darknet_model *m)
{
    if (!m) return;
    for (int size = 0; size < BATCH_SIZES; size++) {
        detector_close(m->detectors[size]);
        classifier_close(m->classifiers[size]);
    }
    flow_finder_close(&m->flow);
    image_loader_close(&m->images);
    model_close(&m->model);
    arena_free(&m->results);
    arena memory = m->memory; /* `m` is in it */
    arena_free(&memory);
}
