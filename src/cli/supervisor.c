#include "cli/supervisor.h"

#include "cli/command.h"
#include "cli/stop_signals.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIGNALLED = 128 };

typedef struct {
    rank_group base;
    int pipe[2];
    pid_t *processes; /* by rank; 0 for one that has ended */
    int running;
    int asked_to_stop; /* by this signal */
} family;

/* A pipe keeps short writes whole, so each of the others reads one copy. */
static void hand_round(rank_group *r, void *bytes, size_t size, int root)
{
    family *f = (family *)r;
    bool passed = r->rank == root || read(f->pipe[0], bytes, size) == (ssize_t)size;
    for (int i = 1; passed && r->rank == root && i < r->count; i++)
        passed = write(f->pipe[1], bytes, size) == (ssize_t)size;
    if (!passed) abort();
}

static void close_pipe(rank_group *r)
{
    close(((family *)r)->pipe[0]);
    close(((family *)r)->pipe[1]);
}

static void signal_ranks(const family *f, int number)
{
    for (int rank = 0; rank < f->base.count; rank++)
        if (f->processes[rank] > 0) kill(f->processes[rank], number);
}

static void end_ranks(const family *f)
{
    signal_ranks(f, SIGKILL);
    for (int rank = 0; rank < f->base.count; rank++)
        if (f->processes[rank] > 0) waitpid(f->processes[rank], NULL, 0);
}

/* A rank that exits has said why itself. */
static int exit_status(const family *f, int rank, int ending)
{
    int status = WIFEXITED(ending) ? WEXITSTATUS(ending) : SIGNALLED + WTERMSIG(ending);
    if (f->asked_to_stop && (status == SIGNALLED + SIGINT || status == SIGNALLED + SIGTERM))
        return SIGNALLED + f->asked_to_stop;
    if (WIFEXITED(ending)) return status;
    error death;
    error_set(&death,
              "rank %d has died of signal %d (%s), so the others are stopped\n"
              "  fix: resume from the last checkpoint",
              rank, WTERMSIG(ending), strsignal(WTERMSIG(ending)));
    cli_report(death.message);
    return EXIT_FAILURE;
}

/* Returns the first exit status that is not 0, or 0. */
static int reap(family *f)
{
    for (int rank = 0, ending = 0; rank < f->base.count; rank++) {
        if (f->processes[rank] <= 0 || waitpid(f->processes[rank], &ending, WNOHANG) <= 0) continue;
        f->processes[rank] = 0;
        f->running--;
        if (ending != 0) return exit_status(f, rank, ending);
    }
    return 0;
}

/* A terminal sends Ctrl-C to the ranks too, and a second one ends them, so SIGTERM is passed on. */
static int supervise(family *f, const sigset_t *signals)
{
    int status = 0;
    while (status == 0 && f->running > 0) {
        int number = sigwaitinfo(signals, NULL);
        if (number == SIGINT && f->asked_to_stop == SIGINT) {
            status = SIGNALLED + SIGINT;
        } else if (number > 0 && number != SIGCHLD) {
            f->asked_to_stop = number;
            signal_ranks(f, SIGTERM);
        } else {
            status = reap(f);
        }
    }
    end_ranks(f);
    return status;
}

/* Returns the rank in a new process, the count in this one, or -1. */
static int fork_ranks(family *f)
{
    pid_t supervisor = getpid();
    fflush(NULL);
    if (pipe(f->pipe) != 0) return -1;
    for (; f->running < f->base.count; f->running++) {
        pid_t process = f->processes[f->running] = fork();
        if (process < 0) return -1;
        if (process > 0) continue;
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() != supervisor) _exit(EXIT_FAILURE);
        break;
    }
    return f->running;
}

rank_group *supervisor_start_ranks(int count, arena *a, error *err)
{
    family *f = ARENA_NEW(a, family, 1, err);
    if (!f || !(f->processes = ARENA_NEW(a, pid_t, count, err))) return NULL;
    f->base = (rank_group){0, count, count, .broadcast = hand_round, .close = close_pipe};
    sigset_t signals = stop_signals(), before;
    sigaddset(&signals, SIGCHLD);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &signals, &before);

    f->base.rank = fork_ranks(f);
    if (f->base.rank == count) _exit(supervise(f, &signals));
    sigprocmask(SIG_SETMASK, &before, NULL);
    if (f->base.rank >= 0) return &f->base;
    error_set(err, "%d ranks cannot be started: %s\n  fix: raise ulimit -u", count,
              strerror(errno));
    end_ranks(f);
    return NULL;
}
