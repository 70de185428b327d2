#include "cli/operands.h"

#include "data/paths.h"

#include <string.h>
#include <strings.h>

static const struct {
    const char *extension, *role;
} known_files[] = {
    {".cfg", "CFG"},
    {".weights", "WEIGHTS"},
    {".safetensors", "WEIGHTS"},
    {".data", "DATA"},
};

/* One word of a usage line, such as CFG or [IMAGE...]. */
typedef struct {
    char role[32];
    bool optional, repeats;
} slot;

static slot next_slot(const char **usage)
{
    const char *word = *usage, *end = word + strcspn(word, " "), *role = word + strspn(word, "[");
    size_t length = strcspn(role, " ].");
    slot s = {.optional = role != word, .repeats = role[length] == '.'};
    snprintf(s.role, sizeof s.role, "%.*s", (int)length, role);
    *usage = end + strspn(end, " ");
    return s;
}

const char *operand_apparent_role(const char *path)
{
    const char *dot = strrchr(path, '.');
    for (int i = 0; dot && i < COUNT_OF(known_files); i++)
        if (strcasecmp(dot, known_files[i].extension) == 0) return known_files[i].role;
    return path_is_image(path) ? "IMAGE" : NULL;
}

static bool fits_usage(const char *usage, word_list given, error *err)
{
    slot s = {0};
    for (int i = 0; i < given.count; i++) {
        if (!s.repeats && !*usage) return error_set(err, "'%s' is one too many", given.items[i]);
        if (!s.repeats) s = next_slot(&usage);
        const char *role = operand_apparent_role(given.items[i]);
        if (role && !strstr(s.role, role))
            return error_set(err, "'%s' looks like %s, but stands where %s belongs", given.items[i],
                             role, s.role);
    }
    s = next_slot(&usage);
    return !*s.role || s.optional || error_set(err, "%s is missing", s.role);
}

bool operands_check(const command *c, word_list given, error *err)
{
    return fits_usage(c->operands, given, err) ||
           error_append(err, "\n  fix: write darknet %s %s", c->name, c->operands);
}

const char *operands_find_cfg(const command *c, word_list given)
{
    const char *usage = c->operands;
    for (int i = 0; i < given.count; i++)
        if (strcmp(next_slot(&usage).role, "CFG") == 0) return given.items[i];
    return NULL;
}
