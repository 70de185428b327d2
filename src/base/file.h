/* Whole-file reads, and writes that leave either the old file or the new one. */
#pragma once

#include "base/arena.h"

#include <linux/limits.h>
#include <stdio.h>

/* A zero byte follows the contents and is not counted in `size`. */
char *file_read(arena *a, const char *path, size_t *size, error *err);

/* Writes PATH.PID.partial, flushes it to the disk and renames it. Devices and pipes are written
 * directly. */
#define FILE_PARTIAL ".partial"
bool file_write(const char *path, const void *data, size_t size, error *err);

/* Without the flush, for files that are many, and can be made again after a power cut. */
bool file_write_unsynced(const char *path, const void *data, size_t size, error *err);

/* file_write() in steps, for a file that is written to `stream` bit by bit. */
typedef struct {
    FILE *stream;
    const char *path;
    char target[PATH_MAX], partial[PATH_MAX + 32];
    bool unsynced;
} new_file;

bool file_begin(new_file *f, const char *path, error *err);
bool file_commit(new_file *f, error *err);
void file_abandon(new_file *f); /* takes one that is zeroed, failed or committed */

/* Text that is printed to memory. It must stay where it is until one of the last three closes it.
 */
typedef struct {
    FILE *stream;
    char *text;
    size_t size;
} file_draft;

bool file_draft_open(file_draft *draft, error *err);
bool file_draft_write(file_draft *draft, const char *path, error *err);
char *file_draft_text(file_draft *draft, arena *a, error *err);
void file_draft_discard(file_draft *draft);

/* Replaces `to`, if it exists, in one step. */
bool file_rename(const char *from, const char *to, error *err);

/* Creates a folder and those above it. */
bool file_make_folder(const char *path, error *err);

bool file_exists(const char *path);
bool file_has_contents(const char *path); /* false for a device or a pipe */
bool file_is_link(const char *path);
bool file_is_same(const char *path, const char *other_path);
