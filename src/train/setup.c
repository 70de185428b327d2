#include "train/setup.h"

bool train_choose_data(data_file *data, arena *a, net *n, const char *data_path, int steps,
                       error *err)
{
    net_settings *s = &n->settings;
    if (!data_file_choose(data, a, data_path, s->data, n->path, err) ||
        !cfg_set(&n->cfg.sections[0], &n->memory, "data", data->section.path, NULL, err))
        return false;
    if (!steps) return true;
    s->max_batches = steps;
    return net_note_setting(n, "max_batches", s->max_batches, err) &&
           (s->policy != POLICY_SGDR || net_note_setting(n, "sgdr_cycle", s->sgdr_cycle, err));
}

void train_complete_request(train_request *request, const data_file *data)
{
    if (!request->folder) request->folder = data->backup ? data->backup : "backup";
    if (data->savelast) request->last_period = data->savelast;
    if (data->saveweights) request->numbered_period = data->saveweights;
}
