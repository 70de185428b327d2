#include "cli/stop_signals.h"

#include <stddef.h>

/* A signal handler can reach nothing but a global. */
static atomic_int first_caught;

static void note_signal(int number)
{
    if (!first_caught) first_caught = number;
}

/* `nohup` asks for a run that outlives its terminal. */
static void add_unless_ignored(sigset_t *set, int number)
{
    struct sigaction now;
    if (sigaction(number, NULL, &now) == 0 && now.sa_handler != SIG_IGN) sigaddset(set, number);
}

/* Ctrl-C also ends the `tee` that a run prints to, so SIGPIPE often comes before the save. */
sigset_t stop_signals(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGTERM);
    add_unless_ignored(&set, SIGHUP);
    add_unless_ignored(&set, SIGPIPE);
    return set;
}

/* A second Ctrl-C ends the program at once. A second SIGTERM does not, as `timeout` sends two. */
const atomic_int *stop_signals_catch(void)
{
    sigset_t set = stop_signals();
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESTART};
        if (number == SIGINT) action.sa_flags |= SA_RESETHAND;
        if (sigismember(&set, number) == 1) sigaction(number, &action, NULL);
    }
    return &first_caught;
}
