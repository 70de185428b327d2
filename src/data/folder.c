#include "data/folder.h"

#include "data/array.h"
#include "data/paths.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

bool folder_exists(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

const char *folder_join(arena *a, const char *folder, const char *name, error *err)
{
    bool separated = !*folder || folder[strlen(folder) - 1] == '/';
    return arena_format(a, err, "%s%s%s", folder, separated ? "" : "/", name);
}

bool name_list_add(name_list *list, arena *a, const char *name, error *err)
{
    const char **added = name ? ARENA_PUSH(a, list->items, list->count, err) : NULL;
    if (added) *added = name;
    return added != NULL;
}

static int by_bytes(const void *first, const void *second)
{
    return strcmp(*(const char *const *)first, *(const char *const *)second);
}

bool folder_list(name_list *names, arena *a, const char *folder, error *err)
{
    *names = (name_list){0};
    DIR *entries = opendir(folder);
    if (!entries)
        return error_set(err, "%s: cannot be listed: %s\n  fix: check the path and its permissions",
                         folder, strerror(errno));
    bool listed = true;
    for (const struct dirent *entry; listed && (entry = readdir(entries));)
        if (entry->d_name[0] != '.')
            listed = name_list_add(names, a, arena_format(a, err, "%s", entry->d_name), err);
    closedir(entries);
    if (names->count) qsort((void *)names->items, (size_t)names->count, sizeof(char *), by_bytes);
    return listed;
}

bool folder_list_folders(name_list *names, arena *a, const char *folder, error *err)
{
    name_list all;
    *names = (name_list){0};
    if (!folder_list(&all, a, folder, err)) return false;
    for (int i = 0; i < all.count; i++) {
        const char *path = folder_join(a, folder, all.items[i], err);
        if (!path || (folder_exists(path) && !name_list_add(names, a, all.items[i], err)))
            return false;
    }
    return true;
}

/* The folders that led here, to which a link may lead back. */
typedef struct trail {
    struct stat folder;
    const struct trail *outer;
} trail;

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the folders are */
static bool walk(name_list *paths, arena *a, const char *folder, bool (*wanted)(const char *),
                 const trail *outer, error *err)
{
    trail here = {.outer = outer};
    bool is_folder = stat(folder, &here.folder) == 0 && S_ISDIR(here.folder.st_mode);
    for (const trail *t = outer; t; t = t->outer)
        if (!is_folder ||
            (t->folder.st_dev == here.folder.st_dev && t->folder.st_ino == here.folder.st_ino))
            return true;
    name_list names;
    if (!folder_list(&names, a, folder, err)) return false;
    for (int i = 0; i < names.count; i++) {
        const char *path = folder_join(a, folder, names.items[i], err);
        if (!path || !(wanted(path) ? name_list_add(paths, a, path, err)
                                    : walk(paths, a, path, wanted, &here, err)))
            return false;
    }
    return true;
}

bool folder_find_images(name_list *paths, arena *a, const char *folder, error *err)
{
    return walk(paths, a, folder, path_is_image, NULL, err);
}

bool folder_find_arrays(name_list *paths, arena *a, const char *folder, error *err)
{
    return walk(paths, a, folder, path_is_array, NULL, err);
}
