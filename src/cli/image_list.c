#include "cli/image_list.h"

#include "base/text.h"
#include "cli/operands.h"
#include "data/paths.h"

#include <dirent.h>
#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static bool append(word_list *list, arena *a, char *word, error *err)
{
    char **added = word ? ARENA_PUSH(a, list->items, list->count, err) : NULL;
    if (added) *added = word;
    return added != NULL;
}

static int is_image_entry(const struct dirent *entry)
{
    const char *role = operand_apparent_role(entry->d_name);
    return entry->d_name[0] != '.' && role && strcmp(role, "IMAGE") == 0;
}

static bool append_folder(word_list *images, arena *a, const char *folder, error *err)
{
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_image_entry, alphasort);
    bool listed = count > 0 || error_set(err, "%s: %s\n  fix: give images, or a folder of them",
                                         folder, count ? strerror(errno) : "holds no images");
    const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
    for (int i = 0; i < count; i++) {
        listed = listed &&
                 append(images, a,
                        arena_format(a, err, "%s%s%s", folder, slash, entries[i]->d_name), err);
        free(entries[i]);
    }
    free((void *)entries);
    return listed;
}

bool image_list_expand(word_list *images, arena *a, word_list operands, error *err)
{
    *images = (word_list){0};
    for (int i = 0; i < operands.count; i++) {
        struct stat status;
        bool folder = stat(operands.items[i], &status) == 0 && S_ISDIR(status.st_mode);
        if (!(folder ? append_folder(images, a, operands.items[i], err)
                     : append(images, a, operands.items[i], err)))
            return false;
    }
    return true;
}

const char *image_list_read(arena *a, bool *failed, error *err)
{
    char *line = NULL, *written = NULL;
    size_t capacity = 0;
    ssize_t length = 0;
    *failed = false;
    while (!written && !*failed && (length = getline(&line, &capacity, stdin)) > 0) {
        if (strlen(line) != (size_t)length) {
            *failed =
                !error_set(err, "standard input holds zero bytes, so it is UTF-16 or not text\n"
                                "  fix: give it paths in UTF-8, one a line");
            break;
        }
        const char *text = text_trim(line + (strncmp(line, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0));
        if (*text) *failed = !(written = arena_format(a, err, "%s", text));
    }
    free(line);
    if (!written) return NULL;
    const char *path = path_resolve(a, written, NULL, NULL, err);
    *failed = !path;
    return path;
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(a, b);
}

static bool take(picture_namer *namer, const char *key, error *err)
{
    return tsearch(key, &namer->taken, compare_keys) || error_set(err, "out of memory");
}

/* The same for all of a file's names, and empty if there is no such file. */
typedef struct {
    char key[48];
} file_identity;

static file_identity identify(const char *path)
{
    file_identity identity = {""};
    struct stat status;
    if (stat(path, &status) == 0)
        snprintf(identity.key, sizeof identity.key, "%ju:%ju", (uintmax_t)status.st_dev,
                 (uintmax_t)status.st_ino);
    return identity;
}

bool picture_namer_protect(picture_namer *namer, const char *input, error *err)
{
    file_identity identity = identify(input);
    if (!*identity.key) return true;
    const char *key = arena_format(namer->memory, err, "%s", identity.key);
    return key && take(namer, key, err);
}

const char *picture_namer_next(picture_namer *namer, const char *folder, const char *input,
                               int frame, error *err)
{
    enum { LONGEST_STEM = 200 }; /* a file's name may have 255 bytes */
    const char *slash = strrchr(input, '/'), *name = slash ? slash + 1 : input;
    int stem = MIN(path_stem_length(name), LONGEST_STEM);
    char suffix[16] = "";
    for (int number = frame;; number++) {
        const char *path = folder ? arena_format(namer->memory, err, "%s/%.*s%s.boxes.jpg", folder,
                                                 stem, name, suffix)
                                  : arena_format(namer->memory, err, "predictions%s.jpg", suffix);
        if (!path) return NULL;
        file_identity identity = identify(path);
        if (!tfind(path, &namer->taken, compare_keys) &&
            !tfind(identity.key, &namer->taken, compare_keys))
            return !folder || take(namer, path, err) ? path : NULL;
        snprintf(suffix, sizeof suffix, "-%d", number);
    }
}

static void keep_key(void *key)
{
    (void)key; /* it is in the arena */
}

void picture_namer_free(picture_namer *namer)
{
    tdestroy(namer->taken, keep_key);
    namer->taken = NULL;
}
