#include "ranks/nccl.h"

#include "cuda/gpu.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

enum { NCCL_SUM = 0, NCCL_BYTES = 1, NCCL_FLOATS = 7, NCCL_IN_PROGRESS = 7 };
enum { RELAY_BYTES = 16 << 20, WATCH_MICROSECONDS = 50000 };

typedef struct {
    char bytes[NCCL_ID_BYTES];
} nccl_id;

typedef struct {
    int (*get_unique_id)(nccl_id *id);
    int (*init_rank)(void **group, int count, nccl_id id, int rank);
    int (*broadcast)(const void *in, void *out, size_t count, int type, int root, void *group,
                     void *stream);
    int (*all_reduce)(const void *in, void *out, size_t count, int type, int how, void *group,
                      void *stream);
    int (*get_async_error)(void *group, int *result);
    const char *(*get_error_string)(int result);
    const char *(*get_last_error)(void *group);
    int (*destroy)(void *group);
} nccl_functions;

static const char *const function_names[] = {
    "ncclGetUniqueId",  "ncclCommInitRank",      "ncclBroadcast",
    "ncclAllReduce",    "ncclCommGetAsyncError", "ncclGetErrorString",
    "ncclGetLastError", "ncclCommDestroy",       NULL};

typedef struct {
    rank_group base;
    nccl_functions call;
    rank_alarm alarm;
    device *gpu;
    void *group;
    void *relay; /* on the GPU, for the host's bytes */
    pthread_t watcher;
    atomic_bool leaving;
} nccl_ranks;

static bool succeeded(const nccl_ranks *n, int result, error *err)
{
    return result == 0 ||
           error_set(err,
                     "NCCL failed: %s. %s\n"
                     "  fix: check that every rank is alive, and has a GPU of its own; "
                     "NCCL_DEBUG=INFO says more",
                     n->call.get_error_string(result), n->call.get_last_error(NULL));
}

static void insist(const nccl_ranks *n, int result)
{
    error failure;
    if (!succeeded(n, result, &failure)) n->alarm.sound(n->alarm.context, failure.message);
}

static void broadcast_piece(nccl_ranks *n, void *bytes, size_t size, int root)
{
    device *d = n->gpu;
    bool sends = n->base.rank == root;
    if (sends) d->upload(d, n->relay, bytes, size);
    insist(n,
           n->call.broadcast(n->relay, n->relay, size, NCCL_BYTES, root, n->group, gpu_stream(d)));
    error failure;
    if (!device_read(d, bytes, n->relay, sends ? 0 : size, &failure))
        n->alarm.sound(n->alarm.context, failure.message);
}

static void broadcast(rank_group *r, void *bytes, size_t size, int root)
{
    for (size_t done = 0; done < size; done += RELAY_BYTES)
        broadcast_piece((nccl_ranks *)r, (char *)bytes + done, MIN(size - done, RELAY_BYTES), root);
}

static void sum(rank_group *r, float *values, size_t count, void *stream)
{
    nccl_ranks *n = (nccl_ranks *)r;
    insist(n, n->call.all_reduce(values, values, count, NCCL_FLOATS, NCCL_SUM, n->group, stream));
}

/* A broken link leaves the GPU waiting for ever, and is reported only to whoever asks. */
static void *watch_links(void *context)
{
    nccl_ranks *n = context;
    for (int result = 0; !n->leaving; usleep(WATCH_MICROSECONDS)) {
        n->call.get_async_error(n->group, &result);
        if (result != NCCL_IN_PROGRESS) insist(n, result);
    }
    return NULL;
}

static void leave(rank_group *r)
{
    nccl_ranks *n = (nccl_ranks *)r;
    n->leaving = true;
    pthread_join(n->watcher, NULL);
    n->gpu->release(n->gpu, n->relay);
    n->call.destroy(n->group);
    free(n);
}

static bool start(nccl_ranks *n, rank_group *starters, error *err)
{
    if (!library_load(&n->call, "libnccl.so.2", function_names, err))
        return error_set(err,
                         "training on several GPUs needs NCCL: %s\n"
                         "  fix: install libnccl2, or add its folder to LD_LIBRARY_PATH",
                         err->message);
    nccl_id id = {0};
    gpu_stream(n->gpu); /* NCCL takes the current GPU */
    if (ranks_leads(starters) && !succeeded(n, n->call.get_unique_id(&id), err)) return false;
    ranks_broadcast(starters, &id, sizeof id);
    return succeeded(n, n->call.init_rank(&n->group, starters->count, id, starters->rank), err) &&
           (n->relay = n->gpu->alloc(n->gpu, RELAY_BYTES, err)) &&
           (pthread_create(&n->watcher, NULL, watch_links, n) == 0 ||
            error_set(err, "no thread can be started to watch NCCL\n  fix: raise ulimit -u"));
}

rank_group *nccl_join(rank_group *starters, device *gpu, rank_alarm alarm, error *err)
{
    nccl_ranks *n = malloc(sizeof *n);
    if (!n) {
        error_set(err, "out of memory");
        return NULL;
    }
    rank_group base = {starters->rank, starters->count, starters->on_machine, broadcast, sum,
                       leave};
    *n = (nccl_ranks){base, .alarm = alarm, .gpu = gpu};
    if (start(n, starters, err)) return &n->base;
    free(n);
    return NULL;
}
