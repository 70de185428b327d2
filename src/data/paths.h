/* Finding the files that users name. */
#pragma once

#include "base/arena.h"

/* Looks for `written` from the working folder, as Darknet does, then from the folders of `list` and
 * of `data`, either of which may be NULL. Quotes and backslashes are repaired if that finds it.
 * Returns `written` itself if nothing does, and NULL only for lack of memory. */
const char *path_resolve(arena *a, const char *written, const char *list, const char *data,
                         error *err);

/* A relative `path` as seen from the folder of `file`. */
const char *path_beside(arena *a, const char *path, const char *file, error *err);

/* `written` without the quotes around it, if it has any. */
char *path_unquote(arena *a, const char *written, error *err);

/* The length of a path without its last extension. */
int path_stem_length(const char *path);

/* By its extension, which may be that of a format that cannot be read. */
bool path_is_image(const char *path);

/* Where an image's labels may be: beside it, or with its last `images` or `JPEGImages` folder
 * changed to `labels`. `apart` is NULL if it has no such folder. */
typedef struct {
    const char *beside, *apart;
} label_paths;

bool path_of_labels(label_paths *paths, arena *a, const char *image_path, error *err);
