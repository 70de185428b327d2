/* The files of a run: its weights, under Darknet's names, and its record. */
#pragma once

#include "base/arena.h"

typedef struct {
    arena *memory;
    const char *folder, *name;
    const char *last, *best, *final, *average;
    const char *cfg, *description, *metrics, *chart; /* see run_record.h */
    bool had_record;                                 /* when the folder was opened */
    const char *lock_path;                           /* NULL unless `lock` is open */
    int lock;

    /* What a resumed run carries on with. Every other file of its name is an earlier run's. */
    int64_t resumed_step;
    bool keeps_last, keeps_best;
    bool continues; /* from weights of its own, so that its record goes on too */
} run_folder;

/* Only gives the paths. */
bool run_folder_name(run_folder *run, arena *a, const char *folder, const char *name, error *err);

/* Creates the folder, and clears what a killed run left half written. Fails if the folder cannot be
 * written, or if another run is saving there under this name. */
bool run_folder_open(run_folder *run, arena *a, const char *folder, const char *name, error *err);
void run_folder_close(run_folder *run); /* takes a zeroed one */

/* Marks the run as one that goes on from `weights`, after `step` steps. */
void run_folder_resume(run_folder *run, const char *weights, int64_t step);

const char *run_folder_numbered(const run_folder *run, int64_t step, error *err);

bool run_folder_has_earlier_files(const run_folder *run);

/* Moves an earlier run's files to a new folder NAME_earlier_N, which it gives in `moved_to`. That
 * is NULL if there were none. */
bool run_folder_clear(const run_folder *run, const char **moved_to, error *err);
