#include "base/host.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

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

size_t host_free_bytes(void)
{
    size_t machine = read_number("/proc/meminfo", "MemAvailable:", 1024);
    size_t container = room_under(read_number("/sys/fs/cgroup/memory.max", "", 1),
                                  read_number("/sys/fs/cgroup/memory.stat", "anon ", 1));
    struct rlimit address_space;
    size_t shell = SIZE_MAX;
    if (getrlimit(RLIMIT_AS, &address_space) == 0 && address_space.rlim_cur != RLIM_INFINITY)
        shell =
            room_under(address_space.rlim_cur, read_number("/proc/self/status", "VmSize:", 1024));
    return MIN(machine, MIN(container, shell));
}
