/* Cfg and .data files: text to sections, and sections to typed values. A key is declared once, in a
 * table that gives its type, default, range and help. */
#pragma once

#include "base/arena.h"

#include <float.h>
#include <limits.h>

typedef struct {
    const char *key, *value;
    int line;
    bool commented;   /* a trailing comment was cut off */
    const char *edit; /* the --set that gave the value, or NULL */
} cfg_entry;

typedef struct {
    const char *path;
    const char *name; /* without brackets; "" in a .data file */
    int line;
    cfg_entry *entries;
    int count;
} cfg_section;

typedef struct {
    cfg_section *sections;
    int count;
} cfg_file;

/* A cfg file, and the changes that --set makes to it, in their order. */
typedef struct {
    const char *path;
    const char *const *edits;
    int edit_count;
} cfg_source;

bool cfg_read(cfg_file *cfg, arena *a, const char *path, error *err);

/* Reads a file of keys with no section headers. */
bool cfg_read_flat(cfg_section *section, arena *a, const char *path, error *err);

/* The first entry with this key, or NULL. */
const cfg_entry *cfg_find(const cfg_section *section, const char *key);

/* Adds or replaces a key, or deletes it if `value` is "". The texts are not copied. */
bool cfg_set(cfg_section *section, arena *a, const char *key, const char *value, const char *edit,
             error *err);

/* Whether two values are the same number, or the same text but for spaces. */
bool cfg_same_value(const char *a, const char *b);

/* Starts the message with the file, the line of `key` (or else of the section) and the section's
 * name. Returns false. */
bool cfg_fail(error *err, const cfg_section *section, const char *key, const char *format, ...)
    PRINTF_LIKE(4);

typedef struct {
    int *items;
    int count;
} cfg_ints;

typedef struct {
    float *items;
    int count;
} cfg_floats;

typedef struct {
    const char **items;
    int count;
} cfg_words;

typedef enum {
    CFG_TYPE_INT,
    CFG_TYPE_FLOAT,
    CFG_TYPE_FLAG,   /* bool */
    CFG_TYPE_CHOICE, /* an int or an enum: the index in `choices` */
    CFG_TYPE_TEXT,   /* const char *, NULL if absent */
    CFG_TYPE_INTS,
    CFG_TYPE_FLOATS,
    CFG_TYPE_WORDS,   /* cfg_words */
    CFG_TYPE_WORD,    /* const char *, NULL if absent */
    CFG_TYPE_IGNORED, /* Darknet accepts it, and it changes no result */
    CFG_TYPE_REFUSED, /* it would change the result, so only `fallback` is accepted */
} cfg_type;

typedef struct {
    const char *name; /* NULL ends a table */
    cfg_type type;
    size_t offset;
    double fallback;
    double min, max;            /* of a number or a list's items; any value if both are 0 */
    const char *const *choices; /* ends with NULL */
    bool required;
    const char *help;
} cfg_key;

/* The key has the name of the field. Further arguments are designated fields of cfg_key. */
/* clang-format off */
#define CFG_KEY(kind, owner, field, ...) \
    {.name = #field, .type = (kind), .offset = offsetof(owner, field), __VA_ARGS__}
#define CFG_IGNORED(key) {.name = (key), .type = CFG_TYPE_IGNORED}
#define CFG_REFUSED(key, off) {.name = (key), .type = CFG_TYPE_REFUSED, .fallback = (off)}
/* clang-format on */
#define CFG_INT(...) CFG_KEY(CFG_TYPE_INT, __VA_ARGS__)
#define CFG_FLOAT(...) CFG_KEY(CFG_TYPE_FLOAT, __VA_ARGS__)
#define CFG_FLAG(...) CFG_KEY(CFG_TYPE_FLAG, __VA_ARGS__)
#define CFG_CHOICE(...) CFG_KEY(CFG_TYPE_CHOICE, __VA_ARGS__)
#define CFG_TEXT(...) CFG_KEY(CFG_TYPE_TEXT, __VA_ARGS__)
#define CFG_INTS(...) CFG_KEY(CFG_TYPE_INTS, __VA_ARGS__)
#define CFG_FLOATS(...) CFG_KEY(CFG_TYPE_FLOATS, __VA_ARGS__)
#define CFG_WORDS(...) CFG_KEY(CFG_TYPE_WORDS, __VA_ARGS__)
#define CFG_WORD(...) CFG_KEY(CFG_TYPE_WORD, __VA_ARGS__)
#define CFG_RANGE(low, high) .min = (low), .max = (high)

/* NULL if the table has no such key, or is NULL itself. */
const cfg_key *cfg_find_key(const cfg_key *keys, const char *name);

/* The name that is spelt most like `word`, of the table's and `nearest`, which may be NULL. */
const char *cfg_nearest_key(const char *nearest, const char *word, const cfg_key *keys);

/* A key's value without its comment; or else its default, if `key` is not NULL and has one; or "".
 */
const char *cfg_value_text(arena *a, const cfg_section *section, const char *name,
                           const cfg_key *key, error *err);

/* Fills the struct at `values` from the section, by the table. */
bool cfg_parse(void *values, arena *a, const cfg_section *section, const cfg_key *keys, error *err);

/* Checks for keys that are in neither table (`more_keys` may be NULL), and for repeated ones. A
 * near miss of a real key is an error; the rest are warnings. */
bool cfg_check_keys(const cfg_section *section, const cfg_key *keys, const cfg_key *more_keys,
                    error *err);

struct tally;

/* For a section that has failed with the message in `err`: adds that of every entry that is wrong
 * by itself, or else that one. */
void cfg_tally_faults(struct tally *faults, const cfg_section *section, const cfg_key *keys,
                      const cfg_key *more_keys, const error *err);
