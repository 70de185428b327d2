/* Text to sections and entries. */
#include "cfg/cfg.h"

#include "base/input_limits.h"
#include "base/text.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* A path may hold a '#', so only one after white space starts a comment. */
static bool cut_comment(char *line)
{
    for (char *mark = strchr(line, '#'); mark; mark = strchr(mark + 1, '#'))
        if (mark > line && isspace((unsigned char)mark[-1])) {
            *mark = '\0';
            return true;
        }
    return false;
}

static char *unquote(char *value)
{
    size_t length = strlen(value);
    if (length < 2 || value[0] != '"' || value[length - 1] != '"') return value;
    value[length - 1] = '\0';
    return value + 1;
}

static char *next_statement(text_reader *reader)
{
    char *line = text_next_line(reader);
    while (line && (line[0] == '#' || line[0] == ';')) line = text_next_line(reader);
    return line;
}

static bool add_entry(cfg_section *section, arena *a, char *line, int number, error *err)
{
    bool commented = cut_comment(line);
    char *equals = strchr(line, '=');
    if (!equals || equals == line)
        return error_set(err,
                         "%s:%d: \"%.60s\" is not of the form key=value\n"
                         "  fix: write it so, or put # before it to make it a comment",
                         section->path, number, text_trim(line));
    *equals = '\0';
    const char *key = text_trim(line), *value = unquote(text_trim(equals + 1));
    if (!*value) {
        error_warn(err, "%s:%d: %s has no value, so it is ignored", section->path, number, key);
        return true;
    }
    if (section->count == LIMIT_SECTION_KEYS)
        return error_set(err,
                         "%s:%d: is past the limit of %d keys in a section\n"
                         "  fix: delete the repeated ones, or add the missing headers",
                         section->path, number, LIMIT_SECTION_KEYS);
    cfg_entry *entry = ARENA_PUSH(a, section->entries, section->count, err);
    if (entry) *entry = (cfg_entry){key, value, number, commented, NULL};
    return entry != NULL;
}

static bool add_section(cfg_file *cfg, arena *a, char *line, const text_reader *at, error *err)
{
    line[strcspn(line, "#")] = '\0';
    size_t length = strlen(text_trim(line));
    if (line[length - 1] != ']')
        return error_set(err,
                         "%s:%d: \"%.60s\" is not a section header\n"
                         "  fix: write the name in brackets, alone on its line",
                         at->path, at->line, line);
    line[length - 1] = '\0';
    cfg_section *section = ARENA_PUSH(a, cfg->sections, cfg->count, err);
    if (section) *section = (cfg_section){at->path, text_trim(line + 1), at->line, NULL, 0};
    return section != NULL;
}

static bool fail_before_sections(const text_reader *at, const char *line, error *err)
{
    if (line[0] == '<')
        return error_set(err,
                         "%s:%d: this is an HTML page, not a cfg\n  fix: download the raw file",
                         at->path, at->line);
    return error_set(err,
                     "%s:%d: \"%.60s\" comes before the first section\n"
                     "  fix: start the file with [net], or check that this file is the cfg",
                     at->path, at->line, line);
}

bool cfg_read(cfg_file *cfg, arena *a, const char *path, error *err)
{
    *cfg = (cfg_file){0};
    text_reader reader;
    if (!text_open(&reader, a, path, err)) return false;
    for (char *line; (line = next_statement(&reader));) {
        if (line[0] != '[' && cfg->count == 0) return fail_before_sections(&reader, line, err);
        if (line[0] == '[' ? !add_section(cfg, a, line, &reader, err)
                           : !add_entry(&cfg->sections[cfg->count - 1], a, line, reader.line, err))
            return false;
    }
    return true;
}

bool cfg_read_flat(cfg_section *section, arena *a, const char *path, error *err)
{
    *section = (cfg_section){.path = path, .name = "", .line = 1};
    text_reader reader;
    if (!text_open(&reader, a, path, err)) return false;
    for (char *line; (line = next_statement(&reader));) {
        if (line[0] == '[')
            return error_set(err,
                             "%s:%d: has a section, so it looks like a cfg, not a .data file\n"
                             "  fix: check the order of the arguments",
                             path, reader.line);
        if (!add_entry(section, a, line, reader.line, err)) return false;
    }
    return true;
}

const cfg_entry *cfg_find(const cfg_section *section, const char *key)
{
    for (int i = 0; i < section->count; i++)
        if (strcmp(section->entries[i].key, key) == 0) return &section->entries[i];
    return NULL;
}

bool cfg_set(cfg_section *section, arena *a, const char *key, const char *value, const char *edit,
             error *err)
{
    bool placed = !*value;
    int kept = 0;
    for (int i = 0; i < section->count; i++) {
        cfg_entry entry = section->entries[i];
        if (strcmp(entry.key, key) == 0) {
            if (placed) continue;
            entry = (cfg_entry){key, value, entry.line, false, edit};
            placed = true;
        }
        section->entries[kept++] = entry;
    }
    section->count = kept;
    if (placed) return true;
    cfg_entry *added = ARENA_PUSH(a, section->entries, section->count, err);
    if (added) *added = (cfg_entry){key, value, section->line, false, edit};
    return added != NULL;
}

bool cfg_same_value(const char *a, const char *b)
{
    double x = 0, y = 0;
    if (text_to_number(a, &x) && text_to_number(b, &y)) return x == y;
    for (;; a++, b++) {
        a += strspn(a, " \t");
        b += strspn(b, " \t");
        if (*a != *b || !*a) return *a == *b;
    }
}

bool cfg_fail(error *err, const cfg_section *section, const char *key, const char *format, ...)
{
    char cause[sizeof err->message];
    va_list args;
    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    const cfg_entry *entry = key ? cfg_find(section, key) : NULL;
    error_set(err, "%s:%d: ", section->path, entry ? entry->line : section->line);
    if (entry && entry->edit) error_append(err, "after --set %s, ", entry->edit);
    if (*section->name) error_append(err, "[%s] ", section->name);
    return error_append(err, "%s", cause);
}
