/* What a folder holds, in the order of the names' bytes. Hidden names are left out. */
#pragma once

#include "base/arena.h"

/* It starts zeroed. */
typedef struct {
    const char **items;
    int count;
} name_list;

bool folder_exists(const char *path);

bool folder_list(name_list *names, arena *a, const char *folder, error *err);
bool folder_list_folders(name_list *names, arena *a, const char *folder, error *err);

/* Appends the paths of the images, or the arrays, in the folder and in those below it. */
bool folder_find_images(name_list *paths, arena *a, const char *folder, error *err);
bool folder_find_arrays(name_list *paths, arena *a, const char *folder, error *err);

const char *folder_join(arena *a, const char *folder, const char *name, error *err);

bool name_list_add(name_list *list, arena *a, const char *name, error *err); /* fails on NULL */
