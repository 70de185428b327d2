#include "tasks/model.h"

#include "net/devices.h"
#include "tasks/detect.h"

bool model_open_detector(model *m, const char *cfg_path, error *err)
{
    *m = (model){.net = net_open(cfg_path, err)};
    return m->net && detector_check(m->net, err);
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
