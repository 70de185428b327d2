#include "data/paths.h"

#include "base/file.h"

#include <string.h>
#include <sys/stat.h>

/* Whether `name`, which ends `folder`, is undone by "..". A link is not. */
static bool can_step_out(const char *folder, const char *name)
{
    struct stat status;
    return name[strspn(name, ".")] && lstat(folder, &status) == 0 && S_ISDIR(status.st_mode);
}

const char *path_beside(arena *a, const char *path, const char *file, error *err)
{
    const char *slash = strrchr(file, '/');
    if (path[0] == '/' || !slash) return path;
    char *folder = arena_format(a, err, "%.*s", (int)(slash - file), file);
    if (!folder) return NULL;
    const char *name = basename(folder);
    if (strncmp(path, "../", 3) == 0 && can_step_out(folder, name))
        return arena_format(a, err, "%.*s%s", (int)(name - folder), folder, path + 3);
    return arena_format(a, err, "%s/%s", folder, path);
}

char *path_unquote(arena *a, const char *written, error *err)
{
    int length = (int)strlen(written);
    int quoted = length >= 2 && strchr("\"'", written[0]) && written[length - 1] == written[0];
    return arena_format(a, err, "%.*s", length - 2 * quoted, written + quoted);
}

int path_stem_length(const char *path)
{
    const char *dot = strrchr(path, '.');
    return (int)(dot && !strchr(dot, '/') ? (size_t)(dot - path) : strlen(path));
}

bool path_is_image(const char *path)
{
    static const char *const extensions[] = {".jpg", ".jpeg", ".jfif", ".png", ".bmp",
                                             ".ppm", ".pgm",  ".pnm",  ".gif", ".webp",
                                             ".tif", ".tiff", ".heic", ".avif"};
    const char *extension = path + path_stem_length(path);
    for (int i = 0; i < COUNT_OF(extensions); i++)
        if (strcasecmp(extension, extensions[i]) == 0) return true;
    return false;
}

/* Leaves `found` NULL if the path is in none of the places. */
static bool search(const char **found, arena *a, const char *path, const char *list,
                   const char *data, error *err)
{
    const char *neighbours[] = {"", list, data};
    for (int i = 0; i < COUNT_OF(neighbours) && !*found; i++) {
        if (!neighbours[i]) continue;
        const char *candidate = path_beside(a, path, neighbours[i], err);
        if (!candidate) return false;
        if (file_exists(candidate)) *found = candidate;
    }
    return true;
}

const char *path_resolve(arena *a, const char *written, const char *list, const char *data,
                         error *err)
{
    const char *found = NULL;
    if (!search(&found, a, written, list, data, err)) return NULL;
    if (found) return found;
    char *repaired = path_unquote(a, written, err);
    if (!repaired) return NULL;
    for (char *at = strchr(repaired, '\\'); at; at = strchr(at, '\\')) *at = '/';
    if (!search(&found, a, repaired, list, data, err)) return NULL;
    return found ? found : written;
}

/* The start of the path's last folder of images, or NULL. */
static const char *find_images_folder(const char *path)
{
    const char *last = NULL;
    for (const char *at = path; *at; at++) {
        if (at > path && at[-1] != '/') continue;
        if (strncmp(at, "images/", 7) == 0 || strncmp(at, "JPEGImages/", 11) == 0) last = at;
    }
    return last;
}

bool path_of_labels(label_paths *paths, arena *a, const char *image_path, error *err)
{
    const char *beside = arena_format(a, err, "%.*s.txt", path_stem_length(image_path), image_path);
    *paths = (label_paths){.beside = beside};
    if (!beside) return false;
    const char *folder = find_images_folder(beside);
    if (!folder) return true;
    paths->apart =
        arena_format(a, err, "%.*slabels%s", (int)(folder - beside), beside, strchr(folder, '/'));
    return paths->apart != NULL;
}
