/* Whole-file reads, and writes that leave either the old file or the new one. */
#pragma once

#include "base/arena.h"

/* A zero byte follows the contents and is not counted in `size`. */
char *file_read(arena *a, const char *path, size_t *size, error *err);

/* Writes beside `path`, flushes to the disk and renames. Devices and pipes are written directly. */
bool file_write(const char *path, const void *data, size_t size, error *err);

/* Creates a folder and those above it. */
bool file_make_folder(const char *path, error *err);

bool file_exists(const char *path);
