#include "train/run_folder.h"

#include "base/file.h"
#include "base/text.h"
#include "net/trained_with.h"
#include "train/checkpoint.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define RUN_METRICS "metrics.csv"
#define RUN_CHART "chart.svg"

static bool fail_on_folder(const char *folder, error *err)
{
    return error_set(err,
                     "%s: cannot hold the weights: %s\n"
                     "  fix: choose a folder that can be written, with backup= in the .data file",
                     folder, strerror(errno));
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* The lock ends with the process, however that ends. A file system without locks is let be. */
static bool take_lock(run_folder *run, error *err)
{
    const char *path = arena_format(run->memory, err, "%s/.%s.lock", run->folder, run->name);
    while (path) {
        run->lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
        if (run->lock < 0) return fail_on_folder(run->folder, err);
        bool busy = flock(run->lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
        struct stat held, named; /* they differ if a run that has just ended removed the file */
        if (!busy && fstat(run->lock, &held) == 0 && stat(path, &named) == 0 &&
            is_same_file(&held, &named)) {
            run->lock_path = path;
            return true;
        }
        close(run->lock);
        if (busy)
            return error_set(err,
                             "%s: another run is saving the weights of %s here\n"
                             "  fix: wait for it, or give this run its own folder with --backup",
                             run->folder, run->name);
    }
    return false;
}

/* What follows "NAME_" in a file of a run of this name, such as "last.weights"; or NULL. */
static const char *after_name(const run_folder *run, const char *file)
{
    size_t length = strlen(run->name);
    if (strncmp(file, run->name, length) != 0 || file[length] != '_') return NULL;
    const char *rest = file + length + 1;
    return strchr(rest, '_') ? NULL : rest;
}

static bool remove_leftovers(const run_folder *run, error *err)
{
    DIR *folder = opendir(run->folder);
    if (!folder) return fail_on_folder(run->folder, err);
    for (const struct dirent *entry; (entry = readdir(folder));) {
        const char *rest = after_name(run, entry->d_name);
        const char *ending = rest ? strrchr(rest, '.') : NULL;
        if (ending && strcmp(ending, FILE_PARTIAL) == 0) unlinkat(dirfd(folder), entry->d_name, 0);
    }
    closedir(folder);
    return checkpoint_settle(run->last, err);
}

static const char *name_file(const run_folder *run, const char *ending, error *err)
{
    return arena_format(run->memory, err, "%s/%s_%s", run->folder, run->name, ending);
}

bool run_folder_name(run_folder *run, arena *a, const char *folder, const char *name, error *err)
{
    int length = (int)strlen(folder);
    while (length > 1 && folder[length - 1] == '/') length--;
    *run = (run_folder){.memory = a, .name = name};
    return (run->folder = length ? arena_format(a, err, "%.*s", length, folder) : ".") &&
           (run->last = name_file(run, "last.weights", err)) &&
           (run->best = name_file(run, "best.weights", err)) &&
           (run->final = name_file(run, "final.weights", err)) &&
           (run->average = name_file(run, "ema.weights", err)) &&
           (run->cfg = name_file(run, RUN_CFG, err)) &&
           (run->description = name_file(run, RUN_DESCRIPTION, err)) &&
           (run->metrics = name_file(run, RUN_METRICS, err)) &&
           (run->chart = name_file(run, RUN_CHART, err));
}

bool run_folder_open(run_folder *run, arena *a, const char *folder, const char *name, error *err)
{
    if (!run_folder_name(run, a, folder, name, err)) return false;
    const char *inside = arena_format(a, err, "%s/.", run->folder);
    if (!inside || !file_make_folder(run->folder, err)) return false;
    if (access(inside, R_OK | W_OK) != 0) return fail_on_folder(run->folder, err);
    if (!take_lock(run, err)) return false;
    run->had_record = file_exists(run->cfg) || file_exists(run->description) ||
                      file_exists(run->metrics) || file_exists(run->chart);
    return remove_leftovers(run, err);
}

void run_folder_close(run_folder *run)
{
    if (!run->lock_path) return;
    unlink(run->lock_path);
    close(run->lock);
    run->lock_path = NULL;
}

void run_folder_resume(run_folder *run, const char *weights, int64_t step)
{
    const char *ending = after_name(run, basename(weights));
    const char *own = ending ? name_file(run, ending, &(error){0}) : NULL;
    run->resumed_step = step;
    run->keeps_best = file_exists(run->best);
    run->keeps_last = file_is_same(weights, run->last);
    run->continues = run->keeps_last || (own && file_is_same(weights, own));
}

const char *run_folder_numbered(const run_folder *run, int64_t step, error *err)
{
    return arena_format(run->memory, err, "%s/%s_%" PRId64 ".weights", run->folder, run->name,
                        step);
}

static bool is_earlier_file(const run_folder *run, const char *file)
{
    const char *rest = after_name(run, file);
    if (!rest) return false;
    if (text_is_one_of(rest, "last.weights ema.weights last" CHECKPOINT_STATE))
        return !run->keeps_last;
    if (text_is_one_of(rest, RUN_CFG " " RUN_DESCRIPTION " " RUN_METRICS " " RUN_CHART))
        return run->had_record && !run->keeps_last;
    if (strcmp(rest, "best.weights") == 0) return !run->keeps_best;
    if (strcmp(rest, "final.weights") == 0) return true;
    char *end = NULL;
    return strtoll(rest, &end, 10) > run->resumed_step && strcmp(end, ".weights") == 0;
}

bool run_folder_has_earlier_files(const run_folder *run)
{
    DIR *folder = opendir(run->folder);
    if (!folder) return true;
    const struct dirent *entry = readdir(folder);
    while (entry && !is_earlier_file(run, entry->d_name)) entry = readdir(folder);
    closedir(folder);
    return entry != NULL;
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
    return from && to && file_rename(from, to, err);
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
