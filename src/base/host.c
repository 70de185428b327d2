#include "base/host.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define OWN_GROUPS "/proc/self/cgroup"
#define GROUP_MOUNT "/sys/fs/cgroup"

/* The number after `label` at the start of one of the file's lines, or SIZE_MAX. */
static size_t read_number(const char *path, const char *label, size_t unit)
{
    FILE *file = fopen(path, "r");
    size_t number = SIZE_MAX, length = strlen(label);
    for (char line[256], *end; file && number == SIZE_MAX && fgets(line, sizeof line, file);) {
        if (strncmp(line, label, length) != 0) continue;
        size_t value = strtoull(line + length, &end, 10);
        if (end > line + length) number = value * unit;
    }
    if (file) fclose(file);
    return number;
}

static size_t room_under(size_t limit, size_t used)
{
    if (limit == SIZE_MAX || used == SIZE_MAX) return limit;
    return limit > used ? limit - used : 0;
}

void host_prefer_huge_pages(void *memory, size_t bytes)
{
    size_t before = -(uintptr_t)memory % HUGE_PAGE;
    if (bytes >= before + HUGE_PAGE)
        (void)madvise((char *)memory + before, (bytes - before) / HUGE_PAGE * HUGE_PAGE,
                      MADV_HUGEPAGE);
}

size_t host_cache_bytes(void)
{
    size_t bytes = read_number("/sys/devices/system/cpu/cpu0/cache/index2/size", "", 1024);
    return bytes == SIZE_MAX ? 1 << 20 : bytes;
}

/* What one control group allows of something, or SIZE_MAX. `unified` is for the second version. */
typedef size_t group_limit(const char *folder, bool unified);

/* Every group above counts too. A container that has only its own group mounted finds it last. */
static size_t least_along_path(const char *mount, const char *controller, const char *path,
                               group_limit *limit_of)
{
    char folder[PATH_MAX];
    (void)snprintf(folder, sizeof folder, "%s%s%s%s", mount, *controller ? "/" : "", controller,
                   path);
    size_t least = SIZE_MAX;
    for (char *end = strchr(folder, 0); end && end >= folder + strlen(mount);
         end = strrchr(folder, '/')) {
        *end = 0;
        size_t limit = limit_of(folder, !*controller);
        least = MIN(least, limit);
    }
    return least;
}

static size_t least_of_groups(const char *membership, const char *mount, const char *controller,
                              group_limit *limit_of)
{
    FILE *file = fopen(membership, "r");
    size_t least = SIZE_MAX;
    for (char line[PATH_MAX]; file && fgets(line, sizeof line, file);) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":"), *path = strsep(&rest, "\n");
        for (const char *name; path && (name = strsep(&controllers, ","));) {
            if (*name && strcmp(name, controller) != 0) continue;
            size_t limit = least_along_path(mount, name, path, limit_of);
            least = MIN(least, limit);
        }
    }
    if (file) fclose(file);
    return least;
}

static size_t read_group_bytes(const char *folder, const char *name, const char *label)
{
    char path[PATH_MAX + 32];
    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    return read_number(path, label, 1);
}

/* The files that a group has cached give way, so they do not count as used. */
static size_t room_in_group(const char *folder, bool unified)
{
    size_t limit = read_group_bytes(folder, unified ? "memory.max" : "memory.limit_in_bytes", "");
    if (limit > SIZE_MAX / 4) return SIZE_MAX; /* the first version writes 2^63 for none */
    return room_under(limit,
                      read_group_bytes(folder, "memory.stat", unified ? "anon " : "total_rss "));
}

size_t host_memory_quota(const char *membership, const char *mount)
{
    return least_of_groups(membership, mount, "memory", room_in_group);
}

size_t host_free_bytes(void)
{
    size_t machine = read_number("/proc/meminfo", "MemAvailable:", 1024);
    size_t job = host_memory_quota(OWN_GROUPS, GROUP_MOUNT), shell = SIZE_MAX;
    struct rlimit address_space;
    if (getrlimit(RLIMIT_AS, &address_space) == 0 && address_space.rlim_cur != RLIM_INFINITY)
        shell =
            room_under(address_space.rlim_cur, read_number("/proc/self/status", "VmSize:", 1024));
    return MIN(machine, MIN(job, shell));
}

/* The first two numbers of a group's file. A word such as "max", and all after it, reads as 0. */
static void read_pair(long long pair[2], const char *folder, const char *name)
{
    char path[PATH_MAX + 32], line[64] = "", *rest;
    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "r");
    if (file && !fgets(line, sizeof line, file)) line[0] = 0;
    if (file) fclose(file);
    pair[0] = strtoll(line, &rest, 10);
    pair[1] = strtoll(rest, NULL, 10);
}

static size_t cpus_of_group(const char *folder, bool unified)
{
    long long first[2], second[2];
    read_pair(first, folder, unified ? "cpu.max" : "cpu.cfs_quota_us");
    read_pair(second, folder, "cpu.cfs_period_us");
    long long quota = first[0], period = unified ? first[1] : second[0];
    return quota > 0 && period > 0 ? (size_t)DIVIDE_UP(quota, period) : SIZE_MAX;
}

int host_cpu_quota(const char *membership, const char *mount)
{
    size_t cpus = least_of_groups(membership, mount, "cpu", cpus_of_group);
    return (int)MIN(cpus, INT_MAX);
}

int host_usable_cpus(void)
{
    cpu_set_t allowed; /* the call fails on a machine with more than this holds */
    long cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed)
                                                                    : sysconf(_SC_NPROCESSORS_ONLN);
    int quota = host_cpu_quota(OWN_GROUPS, GROUP_MOUNT);
    return (int)MAX(MIN(cpus, quota), 1);
}
