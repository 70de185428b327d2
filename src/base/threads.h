/* A pool of threads that runs one parallel loop at a time. */
#pragma once

#include "base/error.h"

C_BEGIN

typedef struct thread_pool thread_pool;

/* `thread` is below thread_pool_size(), for indexing per-thread memory. */
typedef void thread_task(void *context, size_t item, int thread);

/* The caller counts as one of the threads; 0 means one for each CPU that the process may use. */
thread_pool *thread_pool_open(int threads, error *err);
void thread_pool_close(thread_pool *pool);
int thread_pool_size(const thread_pool *pool);

/* For a pool whose loops follow one another closely: idle threads then wait longer before they
 * sleep. */
void thread_pool_keep_awake(thread_pool *pool);

/* Calls `task` once for every item, in no fixed order, and returns when all are done. */
void thread_pool_run(thread_pool *pool, size_t items, thread_task *task, void *context);

C_END
