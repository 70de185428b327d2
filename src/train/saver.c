#include "train/saver.h"

#include "base/file.h"

void saver_snapshot(saver *s, save_paths paths)
{
    const net *n = s->net;
    s->paths = paths;
    s->seen = n->seen;
    if (paths.average)
        n->device->download(n->device, s->lags, net_average_lags(n),
                            n->params.floats * sizeof *s->lags);
    s->ticket = n->device->download(n->device, s->values, n->homes[HOME_VALUES],
                                    n->params.floats * sizeof *s->values);
    s->state = SAVER_COPYING;
}

static bool write_values(saver *s, float *values, const char *const *paths, int count)
{
    arena scratch = {0};
    size_t size = 0;
    const void *bytes = net_serialize_values(s->net, values, s->seen, &scratch, &size, &s->failure);
    bool written = bytes != NULL;
    for (int i = 0; bytes && i < count; i++)
        written &= file_write(paths[i], bytes, size, &s->failure);
    arena_free(&scratch);
    return written;
}

static bool write_average(saver *s)
{
    for (size_t i = 0; i < s->net->params.floats; i++) s->values[i] += s->lags[i];
    return write_values(s, s->values, &s->paths.average, 1);
}

static void *write_files(void *context)
{
    saver *s = context;
    s->written = write_values(s, s->values, s->paths.items, s->paths.count) &&
                 (!s->paths.average || write_average(s));
    s->finished = true;
    return NULL;
}

bool saver_write(saver *s, error *err)
{
    if (!s->net->device->wait(s->net->device, s->ticket, err)) return false;
    s->finished = false;
    if (pthread_create(&s->writer, NULL, write_files, s) != 0)
        return error_set(err, "%s: no thread can be started to write it\n  fix: raise ulimit -u",
                         s->paths.items[0]);
    s->state = SAVER_WRITING;
    return true;
}

bool saver_is_done(const saver *s)
{
    return s->state == SAVER_IDLE || (s->state == SAVER_WRITING && s->finished);
}

bool saver_finish(saver *s, error *err)
{
    bool writing = s->state == SAVER_WRITING;
    if (s->state == SAVER_COPYING) s->net->device->wait(s->net->device, s->ticket, &s->failure);
    if (writing) pthread_join(s->writer, NULL);
    s->state = SAVER_IDLE;
    return !writing || s->written || error_set(err, "%s", s->failure.message);
}
