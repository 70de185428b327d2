#include "cli/launch.h"

#include "base/host.h"
#include "base/random.h"
#include "cli/supervisor.h"
#include "cuda/gpu.h"
#include "net/devices.h"
#include "ranks/mpi.h"
#include "ranks/nccl.h"

#include <ctype.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>
#include <zlib.h>

enum { MOST_CARDS = 64, LAST_CARD = 1023 };

/* Most faults strike every rank, and rank 0 ends the others while they wait, so each is told once.
 */
void launch_report_failure(const launch *l, const char *message)
{
    enum { WAIT_SECONDS = 2 };
    if (!ranks_leads(l->starters)) {
        for (unsigned left = WAIT_SECONDS; left > 0;) left = sleep(left);
        fprintf(stderr, "rank %d: ", l->starters->rank);
    }
    cli_report(message);
}

void launch_abort(const launch *l)
{
    enum { PATIENCE_SECONDS = 10 }; /* with a launcher that may be out of reach */
    alarm(PATIENCE_SECONDS);
    if (l->by_mpi) mpi_abort(l->starters);
    _exit(EXIT_FAILURE);
}

static void give_up(void *context, const char *message)
{
    launch_report_failure(context, message);
    launch_abort(context);
}

/* Darknet's scripts often give -i 0 beside -gpus 0,1. */
static bool starts_with_device(const char *gpus, const char *device_name)
{
    char first[32];
    snprintf(first, sizeof first, "gpu:%.*s", (int)strcspn(gpus, ","), gpus);
    return !strcasecmp(device_name, first) || !strcasecmp(device_name, "gpu");
}

static bool read_cards(launch *l, const invocation *call, error *err)
{
    if (call->device && !starts_with_device(l->gpus, call->device)) {
        error_set(err, "--gpus %s and the device %s each choose where to train\n  fix: give one",
                  l->gpus, call->device);
        return device_append_list(err);
    }
    if (!(l->cards = ARENA_NEW(call->memory, int, MOST_CARDS, err))) return false;
    char *end = NULL;
    for (const char *next = l->gpus; isdigit((unsigned char)*next); next = end + 1) {
        long card = strtol(next, &end, 10);
        if (card > LAST_CARD || l->card_count == MOST_CARDS) break;
        l->cards[l->card_count++] = (int)card;
        if (*end == '\0') return true;
        if (*end != ',') break;
    }
    return error_set(err,
                     "--gpus %s is not a list of GPUs\n"
                     "  fix: give up to %d of their numbers, as in --gpus 0,1,2,3",
                     l->gpus, MOST_CARDS);
}

/* How many of the first `among` ranks have this key too. */
static int count_alike(rank_group *r, uint64_t key, int among)
{
    int alike = 0;
    for (int root = 0; root < r->count; root++) {
        uint64_t theirs = key;
        r->broadcast(r, &theirs, sizeof theirs, root);
        alike += root < among && theirs == key;
    }
    return alike;
}

static void set_default(const char *variable, int number)
{
    char text[16];
    snprintf(text, sizeof text, "%d", number);
    setenv(variable, text, false);
}

/* Ranks that the launcher has left on the same CPUs divide them. */
static void meet_neighbours(launch *l)
{
    rank_group *r = l->starters;
    struct utsname machine;
    cpu_set_t cpus = {0};
    uname(&machine);
    sched_getaffinity(0, sizeof cpus, &cpus);
    uint64_t key = crc32_z(0, (const Bytef *)machine.nodename, strlen(machine.nodename));
    l->machine_rank = count_alike(r, key, r->rank);
    r->on_machine = count_alike(r, key, r->count);
    key = random_mix(key, crc32(0, (const Bytef *)&cpus, sizeof cpus));
    int sharing = count_alike(r, key, r->count);
    if (sharing > 1) set_default("DARKNET_THREADS", MAX(1, host_usable_cpus() / sharing));
}

static bool join_launched(launch *l, error *err)
{
    l->starters = mpi_join((rank_alarm){give_up, l}, err);
    if (!l->starters) return false;
    l->by_mpi = true;
    meet_neighbours(l);
    return !l->gpus || l->card_count == l->starters->on_machine ||
           error_set(
               err,
               "--gpus %s names %d GPUs, but this machine's ranks number %d\n"
               "  fix: start one rank for each GPU, and leave out --gpus to use them in order",
               l->gpus, l->card_count, l->starters->on_machine);
}

bool launch_start(launch *l, const invocation *call, const char *gpus, error *err)
{
    l->gpus = gpus;
    if (gpus && !read_cards(l, call, err)) return false;
    if (mpi_launched() > 1) {
        if (!join_launched(l, err)) return false;
    } else if (l->card_count > 1) {
        if (!(l->starters = supervisor_start_ranks(l->card_count, call->memory, err))) return false;
        l->machine_rank = l->starters->rank;
    }
    if (!ranks_leads(l->starters)) *err = (error){0};
    return true;
}

static bool cards_exist(const launch *l, error *err)
{
    for (int i = 0; i < l->card_count; i++) {
        if (l->cards[i] < gpu_count()) continue;
        error_set(err, "--gpus %s: there is no GPU %d\n  fix: name GPUs that exist, or use -nogpu",
                  l->gpus, l->cards[i]);
        return device_append_list(err);
    }
    return true;
}

/* Slurm may show each rank its own GPU alone. */
static device *open_own_device(const launch *l, const invocation *call, error *err)
{
    bool any_gpu =
        !call->device || !strcasecmp(call->device, "gpu") || !strcasecmp(call->device, "auto");
    if (!l->gpus && !(l->starters && any_gpu && gpu_count())) return device_open(call->device, err);
    if (l->card_count > 1 && !cards_exist(l, err)) return NULL;
    int card = l->gpus ? l->cards[l->machine_rank] : l->machine_rank % gpu_count();
    const char *name = arena_format(call->memory, err, "gpu:%d", card);
    return name ? device_open(name, err) : NULL;
}

static bool shares_a_card(const launch *l)
{
    for (int i = 0; i < l->card_count; i++)
        for (int earlier = 0; earlier < i; earlier++)
            if (l->cards[i] == l->cards[earlier]) return true;
    return false;
}

/* Ranks on one machine have no reason to listen to the network. NCCL lets ranks share a GPU only
 * if it takes them for different machines. */
static void advise_nccl(const launch *l)
{
    if (l->starters->on_machine == l->starters->count) setenv("NCCL_SOCKET_IFNAME", "lo", false);
    if (shares_a_card(l)) set_default("NCCL_HOSTID", l->starters->rank);
}

static bool connect_device(launch *l, device *d, error *err)
{
    if (l->by_mpi && !ranks_match(l->starters, d->is_gpu))
        return error_set(err,
                         "its device is the %s, and rank 0 has the other kind\n"
                         "  fix: give every rank a GPU, or all of them --device cpu",
                         d->name);
    if (d->is_gpu) advise_nccl(l);
    l->ranks = d->is_gpu ? nccl_join(l->starters, d, (rank_alarm){give_up, l}, err) : l->starters;
    return l->ranks != NULL;
}

device *launch_open_device(launch *l, const invocation *call, error *err)
{
    device *d = open_own_device(l, call, err);
    if (!d || !l->starters || connect_device(l, d, err)) return d;
    d->close(d);
    return NULL;
}

void launch_close(launch *l, device *d)
{
    if (l->ranks != l->starters && l->ranks) l->ranks->close(l->ranks);
    if (d) d->close(d);
    if (l->starters) l->starters->close(l->starters);
}
