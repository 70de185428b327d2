#include "cli/output_names.h"

#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

static int compare_keys(const void *a, const void *b)
{
    return strcmp(a, b);
}

bool output_names_has(const output_names *names, const char *name)
{
    return tfind(name, &names->taken, compare_keys) != NULL;
}

bool output_names_take(output_names *names, const char *name, error *err)
{
    if (output_names_has(names, name)) return true;
    const char *key = arena_format(&names->memory, err, "%s", name);
    return key && (tsearch(key, &names->taken, compare_keys) || error_set(err, "out of memory"));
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

bool output_names_protect(output_names *names, const char *input, error *err)
{
    file_identity identity = identify(input);
    return !*identity.key || output_names_take(names, identity.key, err);
}

bool output_names_is_input(const output_names *names, const char *path)
{
    file_identity identity = identify(path);
    return output_names_has(names, identity.key);
}

const char *output_names_choose(output_names *names, arena *a, name_request request, error *err)
{
    const char *path = arena_format(a, err, "%s%s", request.stem, request.ending);
    while (path && (output_names_has(names, path) || output_names_is_input(names, path)))
        path = arena_format(a, err, "%s-%" PRId64 "%s", request.stem, request.number++,
                            request.ending);
    return path && (request.reused || output_names_take(names, path, err)) ? path : NULL;
}

static void keep_key(void *key)
{
    (void)key; /* it is in the arena */
}

void output_names_free(output_names *names)
{
    tdestroy(names->taken, keep_key);
    arena_free(&names->memory);
    names->taken = NULL;
}
