/* There are two binary interfaces to MPI: Open MPI's, whose handles are the addresses of its
 * globals, and MPICH's, whose handles are fixed ints. Either kind travels in one register. */
#include "ranks/mpi.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

enum { THREAD_MULTIPLE = 3, LARGEST_MESSAGE = 1 << 28 };
enum { TICKS_PER_SECOND = 100, SILENT_SECONDS = 30 };

typedef uintptr_t handle;

typedef struct {
    int (*init_thread)(int *argc, char ***argv, int required, int *provided);
    int (*comm_rank)(handle group, int *rank);
    int (*comm_size)(handle group, int *size);
    int (*comm_dup)(handle group, handle *copy);
    int (*bcast)(void *items, int count, handle type, int root, handle group);
    int (*allreduce)(handle in, void *out, int count, handle type, handle how, handle group);
    int (*iallreduce)(handle in, void *out, int count, handle type, handle how, handle group,
                      handle *request);
    int (*test)(handle *request, int *done, handle status);
    int (*abort)(handle group, int status);
    int (*finalize)(void);
} mpi_functions;

static const char *const function_names[] = {"MPI_Init_thread",
                                             "MPI_Comm_rank",
                                             "MPI_Comm_size",
                                             "MPI_Comm_dup",
                                             "MPI_Bcast",
                                             "MPI_Allreduce",
                                             "MPI_Iallreduce",
                                             "MPI_Test",
                                             "MPI_Abort",
                                             "MPI_Finalize",
                                             NULL};

typedef struct {
    handle world, bytes, floats, sum, in_place, no_status;
} mpi_constants;

/* MPI ends the job at any error, so no call's result needs checking. */
typedef struct {
    rank_group base;
    mpi_functions call;
    mpi_constants is;
    rank_alarm alarm;
    handle pulse_group;
    pthread_t pulse;
    atomic_bool leaving;
} mpi_ranks;

/* The first that is set counts, since mpirun may itself run under Slurm. */
static const char *launcher_variable(void)
{
    static const char *const names[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"};
    for (int i = 0; i < COUNT_OF(names); i++)
        if (getenv(names[i])) return names[i];
    return NULL;
}

int mpi_launched(void)
{
    const char *name = launcher_variable(), *value = name ? getenv(name) : NULL;
    long count = value ? strtol(value, NULL, 10) : 1;
    return count > 1 && count <= INT_MAX ? (int)count : 1;
}

bool mpi_check_alone(error *err)
{
    return mpi_launched() == 1 ||
           error_set(err,
                     "this is one of %d processes, by %s, and each would train alone\n"
                     "  fix: share the run with darknet train, or unset %s",
                     mpi_launched(), launcher_variable(), launcher_variable());
}

static bool load_open_mpi(mpi_ranks *m, error *err)
{
    void *library = library_load(&m->call, "libmpi.so.40", function_names, err);
    if (!library) return false;
    m->is = (mpi_constants){(handle)dlsym(library, "ompi_mpi_comm_world"),
                            (handle)dlsym(library, "ompi_mpi_byte"),
                            (handle)dlsym(library, "ompi_mpi_float"),
                            (handle)dlsym(library, "ompi_mpi_op_sum"), .in_place = 1};
    return true;
}

/* Debian gives it a name of its own. */
static bool load_mpich(mpi_ranks *m, error *err)
{
    m->is = (mpi_constants){0x44000000, 0x4c00010d, 0x4c00040a, 0x58000003, UINTPTR_MAX, 1};
    return library_load(&m->call, "libmpi.so.12", function_names, err) ||
           library_load(&m->call, "libmpich.so.12", function_names, &(error){0});
}

/* The error is that of the library which suits the launcher. */
static bool load(mpi_ranks *m, error *err)
{
    error other = {0};
    if (getenv("PMI_SIZE") && !getenv("OMPI_COMM_WORLD_SIZE"))
        return load_mpich(m, err) || load_open_mpi(m, &other);
    return load_open_mpi(m, err) || load_mpich(m, &other);
}

static void broadcast(rank_group *r, void *bytes, size_t size, int root)
{
    mpi_ranks *m = (mpi_ranks *)r;
    for (size_t done = 0; done < size; done += LARGEST_MESSAGE)
        m->call.bcast((char *)bytes + done, (int)MIN(size - done, LARGEST_MESSAGE), m->is.bytes,
                      root, m->is.world);
}

static void sum(rank_group *r, float *values, size_t count, void *stream)
{
    (void)stream;
    mpi_ranks *m = (mpi_ranks *)r;
    m->call.allreduce(m->is.in_place, values, (int)count, m->is.floats, m->is.sum, m->is.world);
}

/* Returns how many ranks are staying. Time is counted in ticks, so that a job that has been
 * suspended as a whole goes on. */
static float call_the_roll(mpi_ranks *m)
{
    float staying = !m->leaving;
    handle request = 0;
    m->call.iallreduce(m->is.in_place, &staying, 1, m->is.floats, m->is.sum, m->pulse_group,
                       &request);
    for (int tick = 0, done = 0; tick < SILENT_SECONDS * TICKS_PER_SECOND; tick++) {
        m->call.test(&request, &done, m->is.no_status);
        if (done) return staying;
        usleep(1000000 / TICKS_PER_SECOND);
    }
    error lost;
    error_set(&lost,
              "another rank has not answered for %d s\n"
              "  fix: check its machine and the network, and resume from the last checkpoint",
              SILENT_SECONDS);
    m->alarm.sound(m->alarm.context, lost.message);
    return 0;
}

/* A launcher need not notice a machine that has lost its power or its network. This thread answers
 * however long the rank's work takes, so a slow rank is never taken for a lost one. */
static void *keep_pulse(void *context)
{
    mpi_ranks *m = context;
    while (call_the_roll(m) > 0)
        for (int tick = 0; tick < TICKS_PER_SECOND && !m->leaving; tick++)
            usleep(1000000 / TICKS_PER_SECOND);
    return NULL;
}

static void leave(rank_group *r)
{
    mpi_ranks *m = (mpi_ranks *)r;
    m->leaving = true;
    pthread_join(m->pulse, NULL);
    m->call.finalize();
    free(m);
}

static bool start(mpi_ranks *m, error *err)
{
    int threading = 0;
    m->call.init_thread(NULL, NULL, THREAD_MULTIPLE, &threading);
    m->call.comm_rank(m->is.world, &m->base.rank);
    m->call.comm_size(m->is.world, &m->base.count);
    if (m->base.count != mpi_launched())
        return error_set(err, "MPI finds only %d of them", m->base.count);
    if (threading < THREAD_MULTIPLE) return error_set(err, "this MPI lacks MPI_THREAD_MULTIPLE");
    m->call.comm_dup(m->is.world, &m->pulse_group);
    return pthread_create(&m->pulse, NULL, keep_pulse, m) == 0 ||
           error_set(err, "no thread can be started");
}

rank_group *mpi_join(rank_alarm alarm, error *err)
{
    mpi_ranks *m = calloc(1, sizeof *m);
    if (m) *m = (mpi_ranks){{.broadcast = broadcast, .sum = sum, .close = leave}, .alarm = alarm};
    if (m && load(m, err) && start(m, err)) return &m->base;
    error_set(err,
              "this is one of %d processes, by %s, but cannot join the others: %s\n"
              "  fix: install the library of the launcher's MPI, and give srun --mpi=pmix or "
              "--mpi=pmi2; or unset %s to train alone",
              mpi_launched(), launcher_variable(), m ? err->message : "out of memory",
              launcher_variable());
    free(m);
    return NULL;
}

void mpi_abort(rank_group *r)
{
    mpi_ranks *m = (mpi_ranks *)r;
    m->call.abort(m->is.world, EXIT_FAILURE);
}
