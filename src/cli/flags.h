/* Command-line flags. A flag is declared once, in a table that gives its type, default, range and
 * help. It may be written with one dash or two, with `-` or `_` between words, and with its value
 * after a space or after `=`. Flags may stand anywhere; `--` ends them. */
#pragma once

#include "base/arena.h"

#include <stdio.h>

typedef enum {
    FLAG_TYPE_SWITCH,  /* bool */
    FLAG_TYPE_INT,     /* int */
    FLAG_TYPE_FLOAT,   /* float */
    FLAG_TYPE_TEXT,    /* const char *, NULL if absent */
    FLAG_TYPE_LIST,    /* text_list, with the value of each use */
    FLAG_TYPE_IGNORED, /* Darknet accepts it, and it changes no result */
    FLAG_TYPE_REFUSED, /* Darknet has it and we do not; `help` says what to do instead */
} flag_type;

typedef struct {
    const char *name;  /* as the help shows it, with its dashes; NULL ends a table */
    const char *alias; /* another spelling, or NULL */
    const char *value; /* what the help calls its value; NULL if it takes none */
    flag_type type;
    size_t offset;
    double fallback;
    double min, max; /* any value if both are 0 */
    bool takes_one;  /* a switch that Darknet's users often write with a 1 after it */
    const char *help;
} flag;

/* Further arguments are designated fields of `flag`. */
/* clang-format off */
#define FLAG(kind, spelling, value_name, owner, field, ...) \
    {.name = (spelling), .value = (value_name), .type = (kind), .offset = offsetof(owner, field), \
     __VA_ARGS__}
#define FLAG_IGNORED(spelling, value_name) \
    {.name = (spelling), .value = (value_name), .type = FLAG_TYPE_IGNORED}
#define FLAG_REFUSED(spelling, fix) {.name = (spelling), .type = FLAG_TYPE_REFUSED, .help = (fix)}
/* clang-format on */
#define FLAG_SWITCH(spelling, ...) FLAG(FLAG_TYPE_SWITCH, spelling, NULL, __VA_ARGS__)
#define FLAG_INT(spelling, ...) FLAG(FLAG_TYPE_INT, spelling, "N", __VA_ARGS__)
#define FLAG_FLOAT(spelling, ...) FLAG(FLAG_TYPE_FLOAT, spelling, "X", __VA_ARGS__)
#define FLAG_TEXT(spelling, value_name, ...) FLAG(FLAG_TYPE_TEXT, spelling, value_name, __VA_ARGS__)
#define FLAG_LIST(spelling, value_name, ...) FLAG(FLAG_TYPE_LIST, spelling, value_name, __VA_ARGS__)
#define FLAG_RANGE(low, high) .min = (low), .max = (high)

typedef struct {
    const char **items;
    int count;
} text_list;

extern const flag no_flags[];

/* A table, and the struct that it fills. A list of these ends with a NULL table. */
typedef struct {
    const flag *table;
    void *values;
} flag_set;

typedef struct {
    char **items;
    int count;
} word_list;

/* Fills the structs, and gives the words that are neither flags nor their values. */
bool flags_parse(word_list *operands, arena *a, const flag_set *sets, word_list words, error *err);

/* The index of the first operand at or after `from`, or words.count. This never fails. */
int flags_next_operand(const flag_set *sets, word_list words, int from);

void flags_print_help(FILE *to, const flag *table);
