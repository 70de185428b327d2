#include "net/cfg_text.h"

#include "base/file.h"
#include "base/text.h"
#include "data/paths.h"
#include "net/cfg_edits.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

bool net_key_names_layers(const char *key)
{
    return text_is_one_of(key, "layers from share_index");
}

static void print_references(FILE *to, const net *n, char *list)
{
    for (const char *comma = ""; list && *list; comma = ",") {
        const char *word = text_trim(strsep(&list, ","));
        int index = net_layer_named(n, word);
        if (index >= 0)
            fprintf(to, "%s%d", comma, index);
        else
            fprintf(to, "%s%s", comma, word);
    }
}

static bool print_entry(FILE *to, arena *a, const net *n, net_change place, error *err)
{
    char full[PATH_MAX];
    const char *value = net_setting(a, n, place, err);
    if (value && place.section == 0 && strcmp(place.key, "data") == 0) {
        const char *found = path_resolve(a, value, NULL, n->path, err);
        if (found && realpath(found, full) && !strpbrk(full, "\r\n")) value = full;
    }
    char *copy = value ? arena_format(a, err, "%s", value) : NULL;
    if (!copy) return false;
    fprintf(to, "%s=", place.key);
    if (net_key_names_layers(place.key))
        print_references(to, n, copy);
    else
        fputs(copy, to);
    fputc('\n', to);
    return true;
}

char *net_cfg_text(arena *a, const net *n, error *err)
{
    file_draft text;
    if (!file_draft_open(&text, err)) return NULL;
    bool printed = true;
    for (int i = 0; i < n->cfg.count && printed; i++) {
        const cfg_section *section = &n->cfg.sections[i];
        if (i > 0) fprintf(text.stream, "\n# %d\n", i - 1);
        fprintf(text.stream, "[%s]\n", net_setting(a, n, (net_change){i, NULL}, err));
        for (int e = 0; e < section->count && printed; e++) {
            const char *key = section->entries[e].key;
            if (cfg_find(section, key) == &section->entries[e])
                printed = print_entry(text.stream, a, n, (net_change){i, key}, err);
        }
    }
    char *whole = file_draft_text(&text, a, err);
    return printed ? whole : NULL;
}
