#include "train/run_folder.h"

#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool fail_on_folder(const char *folder, error *err)
{
    return error_set(err,
                     "%s: cannot hold the weights: %s\n"
                     "  fix: choose a folder that can be written, with backup= in the .data file",
                     folder, strerror(errno));
}

bool run_folder_open(run_folder *run, arena *a, const char *folder, const char *name, error *err)
{
    int length = (int)strlen(folder);
    while (length > 1 && folder[length - 1] == '/') length--;
    folder = length ? arena_format(a, err, "%.*s", length, folder) : ".";
    const char *inside = folder ? arena_format(a, err, "%s/.", folder) : NULL;
    if (!inside || !file_make_folder(folder, err)) return false;
    if (access(inside, R_OK | W_OK) != 0) return fail_on_folder(folder, err);
    *run = (run_folder){
        .memory = a,
        .folder = folder,
        .name = name,
        .last = arena_format(a, err, "%s/%s_last.weights", folder, name),
        .best = arena_format(a, err, "%s/%s_best.weights", folder, name),
        .final = arena_format(a, err, "%s/%s_final.weights", folder, name),
        .average = arena_format(a, err, "%s/%s_ema.weights", folder, name),
    };
    return run->last && run->best && run->final && run->average;
}

void run_folder_resume(run_folder *run, const char *weights, int64_t step)
{
    struct stat given, last;
    run->resumed_step = step;
    run->keeps_best = file_exists(run->best);
    run->keeps_last = stat(weights, &given) == 0 && stat(run->last, &last) == 0 &&
                      given.st_dev == last.st_dev && given.st_ino == last.st_ino;
}

const char *run_folder_numbered(const run_folder *run, int64_t step, error *err)
{
    return arena_format(run->memory, err, "%s/%s_%" PRId64 ".weights", run->folder, run->name,
                        step);
}

static bool is_earlier_file(const run_folder *run, const char *file)
{
    size_t length = strlen(run->name);
    if (strncmp(file, run->name, length) != 0 || file[length] != '_') return false;
    const char *rest = file + length + 1;
    if (strcmp(rest, "last.weights") == 0 || strcmp(rest, "ema.weights") == 0)
        return !run->keeps_last;
    if (strcmp(rest, "best.weights") == 0) return !run->keeps_best;
    if (strcmp(rest, "final.weights") == 0) return true;
    char *end = NULL;
    return strtoll(rest, &end, 10) > run->resumed_step && strcmp(end, ".weights") == 0;
}

static const char *make_earlier_folder(const run_folder *run, error *err)
{
    for (int number = 1;; number++) {
        const char *path =
            arena_format(run->memory, err, "%s/%s_earlier_%d", run->folder, run->name, number);
        if (!path || mkdir(path, 0777) == 0) return path;
        if (errno == EEXIST) continue;
        fail_on_folder(run->folder, err);
        return NULL;
    }
}

static bool move_aside(const run_folder *run, const char *file, const char **moved_to, error *err)
{
    if (!*moved_to) *moved_to = make_earlier_folder(run, err);
    if (!*moved_to) return false;
    const char *from = arena_format(run->memory, err, "%s/%s", run->folder, file);
    const char *to = arena_format(run->memory, err, "%s/%s", *moved_to, file);
    return from && to && (rename(from, to) == 0 || fail_on_folder(run->folder, err));
}

bool run_folder_clear(const run_folder *run, const char **moved_to, error *err)
{
    *moved_to = NULL;
    DIR *folder = opendir(run->folder);
    if (!folder) return fail_on_folder(run->folder, err);
    bool cleared = true;
    for (const struct dirent *entry; cleared && (entry = readdir(folder));)
        if (is_earlier_file(run, entry->d_name))
            cleared = move_aside(run, entry->d_name, moved_to, err);
    closedir(folder);
    return cleared;
}
