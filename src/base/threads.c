/* Each thread starts on its own run of items, which keeps neighbours in one cache, and then helps
 * with the others' runs. A loop waits only for the threads that joined it, so one that the system
 * has not scheduled delays nothing. */
#include "base/threads.h"

#include "base/arena.h"
#include "base/clock.h"
#include "base/host.h"

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A waiting thread spins for longer than the gap between two layers. Then it sleeps, unless the
 * pool is kept awake: in that case it first offers its core to any other thread that wants it. */
#define SPIN_SECONDS 50e-6
#define YIELD_SECONDS 1e-3

/* A number that threads can wait on. */
typedef struct {
    atomic_uint value;
    atomic_int sleepers;
} beacon;

/* A line that many cores write to passes among them slowly, so each thread has its own. */
typedef struct {
    _Alignas(64) atomic_size_t next;
    size_t end;
    beacon inside; /* 1 while it is in a loop */
    thread_pool *pool;
    pthread_t handle;
} member;

struct thread_pool {
    _Alignas(64) beacon phase; /* odd while a loop may be joined */
    thread_task *task;
    void *context;
    member *members; /* the caller is the first */
    int size;
    atomic_bool closing, awake;
    arena memory;
};

static void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static void beacon_add(beacon *b, int change)
{
    atomic_fetch_add(&b->value, (unsigned)change);
    if (atomic_load(&b->sleepers)) syscall(SYS_futex, &b->value, FUTEX_WAKE_PRIVATE, INT_MAX);
}

static void beacon_await_change(beacon *b, unsigned from, const thread_pool *pool)
{
    for (double start = clock_seconds(), waited = 0; waited < YIELD_SECONDS;) {
        for (int i = 0; i < 32; i++) {
            if (atomic_load(&b->value) != from) return;
            relax();
        }
        waited = clock_seconds() - start;
        if (waited < SPIN_SECONDS) continue;
        if (!atomic_load(&pool->awake)) break;
        sched_yield();
    }
    atomic_fetch_add(&b->sleepers, 1);
    while (atomic_load(&b->value) == from)
        syscall(SYS_futex, &b->value, FUTEX_WAIT_PRIVATE, from, NULL);
    atomic_fetch_sub(&b->sleepers, 1);
}

static void take_items(thread_pool *pool, int thread)
{
    for (int i = 0; i < pool->size; i++) {
        member *owner = &pool->members[(thread + i) % pool->size];
        while (atomic_load(&owner->next) < owner->end) {
            size_t item = atomic_fetch_add(&owner->next, 1);
            if (item < owner->end) pool->task(pool->context, item, thread);
        }
    }
}

static void *work(void *argument)
{
    member *self = argument;
    thread_pool *pool = self->pool;
    for (;;) {
        unsigned phase = atomic_load(&pool->phase.value);
        if (atomic_load(&pool->closing)) return NULL;
        if (phase % 2) {
            /* The caller ends the phase before it looks at the workers, so either it sees this one,
             * or this one sees that the loop is over. */
            beacon_add(&self->inside, 1);
            if (atomic_load(&pool->phase.value) == phase)
                take_items(pool, (int)(self - pool->members));
            beacon_add(&self->inside, -1);
        }
        beacon_await_change(&pool->phase, phase, pool);
    }
}

thread_pool *thread_pool_open(int threads, error *err)
{
    if (threads <= 0) threads = host_usable_cpus();
    arena memory = {0};
    thread_pool *pool = ARENA_NEW(&memory, thread_pool, 1, err);
    member *members = pool ? ARENA_NEW(&memory, member, (size_t)threads, err) : NULL;
    if (!members) {
        arena_free(&memory);
        return NULL;
    }
    *pool = (thread_pool){.memory = memory, .members = members};
    for (pool->size = 1; pool->size < threads; pool->size++) {
        member *worker = &members[pool->size];
        worker->pool = pool;
        int failure = pthread_create(&worker->handle, NULL, work, worker);
        if (failure) {
            error_set(err,
                      "cannot start thread %d of %d: %s\n"
                      "  fix: raise `ulimit -u`, or run on fewer CPUs with taskset",
                      pool->size + 1, threads, strerror(failure));
            thread_pool_close(pool);
            return NULL;
        }
    }
    return pool;
}

void thread_pool_close(thread_pool *pool)
{
    if (!pool) return;
    atomic_store(&pool->closing, true);
    beacon_add(&pool->phase, 2);
    for (int i = 1; i < pool->size; i++) pthread_join(pool->members[i].handle, NULL);
    arena memory = pool->memory;
    arena_free(&memory);
}

int thread_pool_size(const thread_pool *pool)
{
    return pool->size;
}

void thread_pool_keep_awake(thread_pool *pool)
{
    atomic_store(&pool->awake, true);
}

void thread_pool_run(thread_pool *pool, size_t items, thread_task *task, void *context)
{
    if (items <= 1 || pool->size == 1) {
        for (size_t item = 0; item < items; item++) task(context, item, 0);
        return;
    }
    size_t size = (size_t)pool->size;
    for (size_t i = 0; i < size; i++) {
        atomic_store_explicit(&pool->members[i].next, items * i / size, memory_order_relaxed);
        pool->members[i].end = items * (i + 1) / size;
    }
    pool->task = task;
    pool->context = context;
    beacon_add(&pool->phase, 1);
    take_items(pool, 0);
    atomic_fetch_add(&pool->phase.value, 1); /* wakes nobody: there is nothing to do */
    for (size_t i = 1; i < size; i++)
        if (atomic_load(&pool->members[i].inside.value))
            beacon_await_change(&pool->members[i].inside, 1, pool);
}
