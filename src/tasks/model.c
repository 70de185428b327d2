#include "tasks/model.h"

#include "net/devices.h"
#include "tasks/classify.h"
#include "tasks/detect.h"

bool model_open_detector(model *m, cfg_source cfg, error *err)
{
    *m = (model){.net = net_open_edited(cfg, err)};
    return m->net && detector_check(m->net, err);
}

bool model_open_flow(model *m, cfg_source cfg, error *err)
{
    *m = (model){.net = net_open_edited(cfg, err)};
    if (!m->net) return false;
    return net_task(m->net) == TASK_FLOW ||
           error_set(err,
                     "%s: has no [flow] head, so it finds no flow\n  fix: give a cfg such as "
                     "cfg/raft-small.cfg",
                     cfg.path);
}

bool model_open_classifier(model *m, cfg_source cfg, error *err)
{
    *m = (model){.net = net_open_edited(cfg, err)};
    return m->net && classifier_check(m->net, err);
}

int model_classes(const net *n)
{
    return net_task(n) == TASK_CLASSIFY ? classifier_classes(n) : n->detector.classes;
}

bool model_load(model *m, const char *weights_path, const char *device_name, const char *precision,
                error *err)
{
    m->device = device_open(device_name, err);
    return m->device && device_precision(&m->type, m->device, precision, false, err) &&
           net_load(m->net, m->device, weights_path, WEIGHTS_COMPLETE, 0, err);
}

void model_close(model *m)
{
    net_close(m->net);
    if (m->device) m->device->close(m->device);
    *m = (model){0};
}

bool model_widen(dtype *type, const net *n, const char *answer, error *err)
{
    if (*type != DTYPE_F16)
        return error_set(err,
                         "%s: the network's outputs are not finite in %s, so it gives no %s\n"
                         "  fix: check that the weights belong to this cfg, and that their "
                         "training did not diverge",
                         n->path, dtype_name(*type), answer);
    error_warn(err, "%s: the network overflows fp16, so it runs in fp32 from here on", n->path);
    *type = DTYPE_F32;
    return true;
}

int model_choose_batch(const net *n, int width, int height, int images)
{
    int64_t pixels = n->device->is_gpu ? 6 << 20 : 1 << 18;
    int64_t most = pixels / ((int64_t)width * height);
    int batches = DIVIDE_UP(images, (int)MIN(MAX(most, 1), MODEL_MOST_IMAGES));
    return DIVIDE_UP(images, batches);
}
