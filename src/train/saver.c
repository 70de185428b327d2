#include "train/saver.h"

#include "base/file.h"

void saver_snapshot(saver *s, save_paths paths)
{
    const net *n = s->net;
    s->paths = paths;
    s->seen = n->seen;
    s->ticket = n->device->download(n->device, s->values, n->homes[HOME_VALUES],
                                    n->params.floats * sizeof *s->values);
    s->state = SAVER_COPYING;
}

static void *write_files(void *context)
{
    saver *s = context;
    arena scratch = {0};
    size_t size = 0;
    const void *bytes =
        net_serialize_values(s->net, s->values, s->seen, &scratch, &size, &s->failure);
    s->written = bytes != NULL;
    for (int i = 0; bytes && i < s->paths.count; i++)
        s->written &= file_write(s->paths.items[i], bytes, size, &s->failure);
    arena_free(&scratch);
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
