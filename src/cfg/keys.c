/* Entries to typed values, by a table of keys. */
#include "cfg/cfg.h"

#include "base/tally.h"
#include "base/text.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

typedef struct {
    arena *memory;
    const cfg_section *section;
    const cfg_key *key;
    const char *value; /* as written */
    error *err;
} reading;

static bool is_whole(cfg_type type)
{
    return type == CFG_TYPE_INT || type == CFG_TYPE_INTS || type == CFG_TYPE_FLAG;
}

static bool read_number(double *number, const reading *r, const char *text)
{
    const cfg_key *key = r->key;
    if (!text_to_number(text, number)) {
        const char *comma = strchr(text, ',');
        cfg_fail(r->err, r->section, key->name, "%s=%s: \"%s\" is not a number\n  fix: ", key->name,
                 r->value, text);
        if (!comma) return error_append(r->err, "write it in digits");
        return error_append(r->err, "write one number, such as %.*s.%s", (int)(comma - text), text,
                            comma + 1);
    }
    /* Darknet reads 1e3 as 1 here, so neither reading is safe. */
    if (is_whole(key->type) && (*number != floor(*number) || strpbrk(text, "eExX")))
        return cfg_fail(r->err, r->section, key->name,
                        "%s=%s must be a whole number in plain digits\n  fix: write %.0f, say",
                        key->name, r->value, *number);

    bool ranged = key->min != 0 || key->max != 0;
    double widest = is_whole(key->type) ? INT_MAX : FLT_MAX;
    double min = ranged ? key->min : -widest, max = ranged ? key->max : widest;
    if (*number < min || *number > max)
        return cfg_fail(r->err, r->section, key->name, "%s=%s is too %s\n  fix: use %.10g or %s",
                        key->name, r->value, *number < min ? "small" : "large",
                        *number < min ? min : max, *number < min ? "more" : "less");
    return true;
}

static bool read_choice(double *index, const reading *r, const char *text)
{
    const char *const *choices = r->key->choices, *nearest = choices[0];
    for (int i = 0; choices[i]; i++) {
        *index = i;
        if (strcmp(text, choices[i]) == 0) return true;
        if (text_distance(text, choices[i]) < text_distance(text, nearest)) nearest = choices[i];
    }
    cfg_fail(r->err, r->section, r->key->name, "%s=%s is not known\n  fix: ", r->key->name, text);
    if (text_distance(text, nearest) <= TEXT_NEAR_MISS)
        return error_append(r->err, "write %s=%s", r->key->name, nearest);
    for (int i = 0; choices[i]; i++) error_append(r->err, "%s%s", i ? ", " : "use ", choices[i]);
    return false;
}

static bool split_list(cfg_words *words, const reading *r, char *text)
{
    *words = (cfg_words){0};
    do {
        const char **word = ARENA_PUSH(r->memory, words->items, words->count, r->err);
        if (!word) return false;
        *word = text_trim(strsep(&text, ","));
    } while (text && *text);
    return true;
}

/* Darknet deletes spaces, so where a comma was forgotten it reads two numbers as one. */
static void mend_missing_commas(const reading *r, char *text)
{
    for (char *gap = text; *(gap += strcspn(gap, " \t")); gap += strspn(gap, ", \t")) {
        if (!isdigit((unsigned char)gap[-1]) || !isdigit((unsigned char)gap[strspn(gap, " \t")]))
            continue;
        *gap = ',';
        error_warn(r->err,
                   "%s:%d: %s lacks a comma between two numbers. They are read apart, but Darknet "
                   "runs them together\n"
                   "  fix: add the comma, or delete the space if Darknet trained the weights",
                   r->section->path, cfg_find(r->section, r->key->name)->line, r->key->name);
    }
}

static bool read_numbers(void *field, const reading *r, char *text)
{
    cfg_words words;
    if (r->key->type == CFG_TYPE_FLOATS) mend_missing_commas(r, text);
    if (!split_list(&words, r, text)) return false;
    bool whole = r->key->type == CFG_TYPE_INTS;
    void *items =
        arena_alloc(r->memory, (size_t)words.count, whole ? sizeof(int) : sizeof(float), r->err);
    if (!items) return false;
    for (int i = 0; i < words.count; i++) {
        double number = 0;
        if (!read_number(&number, r, words.items[i])) return false;
        if (whole)
            ((int *)items)[i] = (int)number;
        else
            ((float *)items)[i] = (float)number;
    }
    if (whole)
        *(cfg_ints *)field = (cfg_ints){items, words.count};
    else
        *(cfg_floats *)field = (cfg_floats){items, words.count};
    return true;
}

static void store_number(void *field, cfg_type type, double number)
{
    if (type == CFG_TYPE_INT || type == CFG_TYPE_CHOICE) *(int *)field = (int)number;
    if (type == CFG_TYPE_FLOAT) *(float *)field = (float)number;
    if (type == CFG_TYPE_FLAG) *(bool *)field = number != 0;
}

static void store_fallback(void *field, const cfg_key *key)
{
    if (key->type == CFG_TYPE_TEXT || key->type == CFG_TYPE_WORD)
        *(const char **)field = NULL;
    else if (key->type == CFG_TYPE_WORDS)
        *(cfg_words *)field = (cfg_words){0};
    else if (key->type == CFG_TYPE_INTS)
        *(cfg_ints *)field = (cfg_ints){0};
    else if (key->type == CFG_TYPE_FLOATS)
        *(cfg_floats *)field = (cfg_floats){0};
    else
        store_number(field, key->type, key->fallback);
}

/* Outside paths, a '#' starts a comment even with no space before it. */
static char *without_comment(arena *a, const char *value, error *err)
{
    char *text = arena_format(a, err, "%.*s", (int)strcspn(value, "#"), value);
    return text ? text_trim(text) : NULL;
}

const char *cfg_value_text(arena *a, const cfg_section *section, const char *name,
                           const cfg_key *key, error *err)
{
    const cfg_entry *entry = cfg_find(section, name);
    cfg_type type = key ? key->type : CFG_TYPE_IGNORED;
    if (entry) return type == CFG_TYPE_TEXT ? entry->value : without_comment(a, entry->value, err);
    if (key && type == CFG_TYPE_CHOICE) return key->choices[(int)key->fallback];
    bool is_number = type == CFG_TYPE_INT || type == CFG_TYPE_FLOAT || type == CFG_TYPE_FLAG;
    return key && is_number ? arena_format(a, err, "%.10g", key->fallback) : "";
}

static bool read_value(void *field, const reading *r)
{
    const cfg_key *key = r->key;
    char *text = without_comment(r->memory, r->value, r->err);
    if (!text) return false;
    double number = 0;
    switch (key->type) {
    case CFG_TYPE_IGNORED: return true;
    case CFG_TYPE_TEXT: *(const char **)field = r->value; return true;
    case CFG_TYPE_INTS:
    case CFG_TYPE_FLOATS: return read_numbers(field, r, text);
    case CFG_TYPE_WORDS: return split_list(field, r, text);
    case CFG_TYPE_WORD: *(const char **)field = text; return true;
    case CFG_TYPE_REFUSED:
        return (text_to_number(text, &number) && number == key->fallback) ||
               cfg_fail(r->err, r->section, key->name,
                        "%s=%s is not supported\n  fix: delete the line, if you can do without it",
                        key->name, text);
    default:
        if (!(key->type == CFG_TYPE_CHOICE ? read_choice : read_number)(&number, r, text))
            return false;
        store_number(field, key->type, number);
        return true;
    }
}

bool cfg_parse(void *values, arena *a, const cfg_section *section, const cfg_key *keys, error *err)
{
    for (const cfg_key *key = keys; key->name; key++) {
        void *field = (char *)values + key->offset;
        const cfg_entry *entry = cfg_find(section, key->name);
        if (entry) {
            if (!read_value(field, &(reading){a, section, key, entry->value, err})) return false;
        } else if (key->required) {
            return cfg_fail(err, section, NULL, "has no %s\n  fix: add %s= (%s)", key->name,
                            key->name, key->help);
        } else {
            store_fallback(field, key);
        }
    }
    return true;
}

const cfg_key *cfg_find_key(const cfg_key *keys, const char *name)
{
    for (const cfg_key *key = keys; key && key->name; key++)
        if (strcmp(name, key->name) == 0) return key;
    return NULL;
}

const char *cfg_nearest_key(const char *nearest, const char *word, const cfg_key *keys)
{
    for (const cfg_key *key = keys; key && key->name; key++) {
        if (!nearest || text_distance(word, key->name) < text_distance(word, nearest))
            nearest = key->name;
    }
    return nearest;
}

bool cfg_check_keys(const cfg_section *section, const cfg_key *keys, const cfg_key *more_keys,
                    error *err)
{
    for (int i = 0; i < section->count; i++) {
        const cfg_entry *entry = &section->entries[i];
        bool known = cfg_find_key(keys, entry->key) || cfg_find_key(more_keys, entry->key);
        const char *nearest =
            known ? NULL
                  : cfg_nearest_key(cfg_nearest_key(NULL, entry->key, keys), entry->key, more_keys);
        if (known) {
            const cfg_entry *first = cfg_find(section, entry->key);
            if (strcmp(first->value, entry->value) != 0)
                error_warn(err, "%s:%d: %s=%s is ignored, as line %d has %s=%s", section->path,
                           entry->line, entry->key, entry->value, first->line, first->key,
                           first->value);
        } else if (nearest && text_distance(entry->key, nearest) <= TEXT_NEAR_MISS) {
            return cfg_fail(err, section, entry->key,
                            "%s is not a known key, and Darknet would ignore it\n"
                            "  fix: write %s, or delete the line",
                            entry->key, nearest);
        } else {
            error_warn(err, "%s:%d: %s is not a known key, so it is ignored", section->path,
                       entry->line, entry->key);
        }
    }
    return true;
}

static bool check_value(const cfg_section *alone, const cfg_key *keys, error *err)
{
    const cfg_key *key = cfg_find_key(keys, alone->entries->key);
    if (!key) return true;
    arena scratch = {0};
    cfg_words field; /* no type is larger */
    bool read = read_value(&field, &(reading){&scratch, alone, key, alone->entries->value, err});
    arena_free(&scratch);
    return read;
}

void cfg_tally_faults(tally *faults, const cfg_section *section, const cfg_key *keys,
                      const cfg_key *more_keys, const error *err)
{
    int before = faults->count;
    error fault = {0};
    for (int i = 0; i < section->count; i++) {
        cfg_entry *entry = &section->entries[i];
        cfg_section alone = {section->path, section->name, section->line, entry, 1};
        if (cfg_find(section, entry->key) != entry) continue;
        if (!cfg_check_keys(&alone, keys, more_keys, &fault) ||
            !check_value(&alone, keys, &fault) || !check_value(&alone, more_keys, &fault))
            tally_add(faults, "%s", fault.message);
    }
    if (faults->count == before) tally_add(faults, "%s", err->message);
}
