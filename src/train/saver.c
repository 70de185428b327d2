#include "train/saver.h"

#include "base/file.h"

#include <string.h>

bool saver_open(saver *s, arena *a, const net *n, error *err)
{
    s->net = n;
    return snapshot_create(&s->copying, a, n, err) && snapshot_create(&s->sound, a, n, err);
}

void saver_snapshot(saver *s, save_paths paths)
{
    s->paths = paths;
    memset(s->replaced, 0, sizeof s->replaced);
    s->ticket = snapshot_take(&s->copying, s->net);
    s->state = SAVER_COPYING;
}

static bool serialize(stored_file *file, saver *s, float *values, arena *a)
{
    file->bytes = net_serialize_values(s->net, values, s->sound.seen, a, &file->size, &s->failure);
    s->diverged = !file->bytes && !s->failure.out_of_memory;
    return file->bytes != NULL;
}

static bool write_average(saver *s, arena *a)
{
    const net *n = s->net;
    const float *lags = snapshot_optimizer_array(&s->sound, n, net_optimizer_arrays(n) - 1);
    float *average = s->copying.values; /* which is not in use */
    for (size_t i = 0; i < n->params.floats; i++) average[i] = s->sound.values[i] + lags[i];
    stored_file file;
    return serialize(&file, s, average, a) &&
           file_write(s->paths.average, file.bytes, file.size, &s->failure);
}

/* The checkpoint comes last, so that a run resumed from it has missed no other file. */
static void *write_files(void *context)
{
    saver *s = context;
    arena scratch = {0};
    stored_file weights = {.path = s->paths.items[0]};
    s->written = serialize(&weights, s, s->sound.values, &scratch);
    if (s->written) {
        for (int i = 1; i < s->paths.count; i++) {
            s->replaced[i] =
                file_write(s->paths.items[i], weights.bytes, weights.size, &s->failure);
            s->written &= s->replaced[i];
        }
        if (s->paths.average) s->written &= write_average(s, &scratch);
        s->written &= checkpoint_write(&weights, &s->sound, s->history, s->net, &s->failure);
    }
    arena_free(&scratch);
    s->finished = true;
    return NULL;
}

bool saver_write(saver *s, run_history history, error *err)
{
    if (!s->net->device->wait(s->net->device, s->ticket, err)) return false;
    snapshot spare = s->sound;
    s->sound = s->copying;
    s->copying = spare;
    s->history = history;
    s->finished = false;
    if (pthread_create(&s->writer, NULL, write_files, s) != 0)
        return error_set(err, "%s: no thread can be started to write it\n  fix: raise ulimit -u",
                         s->paths.items[0]);
    s->state = SAVER_WRITING;
    return true;
}

bool saver_is_done(const saver *s)
{
    return s->state == SAVER_WRITING ? s->finished : s->state != SAVER_COPYING;
}

void saver_wait(saver *s)
{
    if (s->state != SAVER_WRITING) return;
    pthread_join(s->writer, NULL);
    s->state = SAVER_WRITTEN;
}

bool saver_has_replaced(const saver *s, const char *path)
{
    for (int i = 1; i < s->paths.count; i++)
        if (s->replaced[i] && strcmp(s->paths.items[i], path) == 0) return true;
    return false;
}

bool saver_finish(saver *s, error *err)
{
    if (s->state == SAVER_COPYING) s->net->device->wait(s->net->device, s->ticket, &s->failure);
    saver_wait(s);
    bool failed = s->state == SAVER_WRITTEN && !s->written;
    s->state = SAVER_IDLE;
    return !failed || error_set(err, "%s", s->failure.message);
}
