/* Saves without holding up the device. A snapshot is queued between two steps; once those before it
 * are known to be sound, a thread lays it out as files and writes them. One is under way at a time.
 */
#pragma once

#include "train/checkpoint.h"

#include <pthread.h>
#include <stdatomic.h>

enum { SAVER_PATHS = 4 };

typedef struct {
    const char *items[SAVER_PATHS]; /* the first gets a whole checkpoint, the rest its weights */
    int count;
    const char *average; /* for the moving average of the weights, or NULL */
} save_paths;

typedef struct {
    const net *net;
    snapshot copying;
    snapshot sound; /* the latest that is known to be, and what the thread writes */
    uint64_t ticket;
    save_paths paths;
    run_history history;
    enum { SAVER_IDLE, SAVER_COPYING, SAVER_WRITING, SAVER_WRITTEN } state;
    pthread_t writer;
    atomic_bool finished;
    bool written;               /* every file */
    bool replaced[SAVER_PATHS]; /* each of paths.items after the first */
    bool diverged;              /* the snapshot was not written, as it is not finite */
    error failure;
} saver;

bool saver_open(saver *s, arena *a, const net *n, error *err);

/* Queues the copy, after the work queued so far. No earlier one may be being written. */
void saver_snapshot(saver *s, save_paths paths);

/* Waits for the copy, and starts writing it. */
bool saver_write(saver *s, run_history history, error *err);

/* Whether saver_finish() would return at once. */
bool saver_is_done(const saver *s);

/* Waits until the thread has no more use for `sound`. */
void saver_wait(saver *s);

/* Whether the last save put its weights in this file, even if it failed at another. */
bool saver_has_replaced(const saver *s, const char *path);

/* Leaves the saver idle. A snapshot that is being written is waited for, and this fails if it was
 * not finite or not written. One that saver_write() has not been called for is dropped. */
bool saver_finish(saver *s, error *err);
