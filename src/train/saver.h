/* Saves weights without holding up the device. A snapshot is a copy that is queued between two
 * steps; a thread then lays it out as a weights file and writes it. One is under way at a time. */
#pragma once

#include "net/net.h"

#include <pthread.h>
#include <stdatomic.h>

enum { SAVER_PATHS = 4 };

typedef struct {
    const char *items[SAVER_PATHS];
    int count;
    const char *average; /* for the moving average of the weights, or NULL */
} save_paths;

/* It starts zeroed but for `net`, `values` and `lags`. */
typedef struct {
    const net *net;
    float *values; /* room for net.params.floats */
    float *lags;   /* the same, if an average is to be saved */
    uint64_t seen, ticket;
    save_paths paths;
    enum { SAVER_IDLE, SAVER_COPYING, SAVER_WRITING } state;
    pthread_t writer;
    atomic_bool finished;
    bool written;
    error failure;
} saver;

/* Queues the copy, after the work queued so far. The saver must be idle. */
void saver_snapshot(saver *s, save_paths paths);

/* Waits for the copy, and starts writing it. */
bool saver_write(saver *s, error *err);

/* Whether saver_finish() would return at once. */
bool saver_is_done(const saver *s);

/* Leaves the saver idle. A snapshot that is being written is waited for, and this fails if it was
 * not finite or not written. One that saver_write() has not been called for is dropped. */
bool saver_finish(saver *s, error *err);
