#include "cli/flags.h"

#include "base/text.h"

#include <ctype.h>
#include <limits.h>
#include <math.h>
#include <string.h>

enum { LONGEST_NAME = 64, HELP_COLUMN = 24 };

const flag no_flags[] = {{0}};

/* Word processors turn a hyphen into one of U+2010 to U+2015. */
static bool starts_with_long_dash(const char *word)
{
    return strncmp(word, "\xE2\x80", 2) == 0 && (unsigned char)word[2] >= 0x90 &&
           (unsigned char)word[2] <= 0x95;
}

static bool is_flag(const char *word)
{
    return (word[0] == '-' && word[1] != '\0') || starts_with_long_dash(word);
}

/* The name without its dashes and its value, and with `_` between words. */
static void plain_name(char plain[LONGEST_NAME], const char *word)
{
    if (starts_with_long_dash(word)) word += 3;
    word += strspn(word, "-");
    snprintf(plain, LONGEST_NAME, "%.*s", (int)strcspn(word, "="), word);
    for (char *dash = strchr(plain, '-'); dash; dash = strchr(dash, '-')) *dash = '_';
}

static int spelling_distance(const char *word, const char *spelling)
{
    if (!spelling) return INT_MAX;
    char a[LONGEST_NAME], b[LONGEST_NAME];
    plain_name(a, word);
    plain_name(b, spelling);
    int distance = text_distance(a, b);
    return distance < (int)strlen(b) ? distance : INT_MAX; /* anything is near a one-letter name */
}

typedef struct {
    const flag *flag;
    void *values;
    int distance;
} flag_match;

static flag_match nearest_flag(const flag_set *sets, const char *word)
{
    flag_match best = {.distance = INT_MAX};
    for (const flag_set *set = sets; set->table; set++)
        for (const flag *f = set->table; f->name; f++) {
            int by_name = spelling_distance(word, f->name);
            int by_alias = spelling_distance(word, f->alias);
            if (MIN(by_name, by_alias) < best.distance)
                best = (flag_match){f, set->values, MIN(by_name, by_alias)};
        }
    return best;
}

int flags_next_operand(const flag_set *sets, word_list words, int from)
{
    while (from < words.count && is_flag(words.items[from])) {
        const char *word = words.items[from++];
        flag_match match = nearest_flag(sets, word);
        if (match.distance == 0 && match.flag->value && !strchr(word, '=')) from++;
    }
    return MIN(from, words.count);
}

static void store_number(const flag *f, void *values, double number)
{
    void *field = (char *)values + f->offset;
    if (f->type == FLAG_TYPE_SWITCH) *(bool *)field = number != 0;
    if (f->type == FLAG_TYPE_INT) *(int *)field = (int)number;
    if (f->type == FLAG_TYPE_FLOAT) *(float *)field = (float)number;
}

static bool parse_number(const flag *f, void *values, const char *text, error *err)
{
    bool whole = f->type == FLAG_TYPE_INT, bounded = f->min != 0 || f->max != 0;
    double min = bounded ? f->min : INT_MIN, max = bounded ? f->max : INT_MAX, number = 0;
    if (text_to_number(text, &number) && number >= min && number <= max &&
        (!whole || number == floor(number))) {
        store_number(f, values, number);
        return true;
    }
    error_set(err, "%s cannot be '%s'\n  fix: give a %snumber", f->name, text,
              whole ? "whole " : "");
    if (bounded) error_append(err, " from %.10g to %.10g", min, max);
    if (bounded && !whole) error_append(err, ", such as %g", min + 0.4 * (max - min));
    return false;
}

static bool refuse_unknown(const char *word, flag_match nearest, error *err)
{
    error_set(err, "'%s' is not an option of this command\n  fix: ", word);
    if (nearest.distance > TEXT_NEAR_MISS) return error_append(err, "see the list with --help");
    return error_append(err, "write %s%s", nearest.flag->name,
                        starts_with_long_dash(word) ? ", with a plain hyphen" : "");
}

static bool store_value(const flag *f, void *values, const char *value, arena *a, error *err)
{
    void *field = (char *)values + f->offset;
    if (f->type == FLAG_TYPE_INT || f->type == FLAG_TYPE_FLOAT)
        return parse_number(f, values, value, err);
    if (f->type == FLAG_TYPE_IGNORED) return true;
    text_list *list = field;
    const char **text =
        f->type == FLAG_TYPE_LIST ? ARENA_PUSH(a, list->items, list->count, err) : field;
    if (text) *text = value;
    return text != NULL;
}

/* Reads the flag at words.items[*at], and leaves *at on the last word that it used. */
static bool parse_flag(const flag_set *sets, word_list words, int *at, arena *a, error *err)
{
    const char *word = words.items[*at], *equals = strchr(word, '=');
    flag_match match = nearest_flag(sets, word);
    if (match.distance > 0 || starts_with_long_dash(word)) return refuse_unknown(word, match, err);

    const flag *f = match.flag;
    if (f->type == FLAG_TYPE_REFUSED)
        return error_set(err, "%s is not supported\n  fix: %s", f->name, f->help);
    if (!f->value) {
        if (equals) return error_set(err, "%s takes no value\n  fix: write it alone", f->name);
        store_number(f, match.values, 1);
        if (f->takes_one && *at + 1 < words.count && strcmp(words.items[*at + 1], "1") == 0) ++*at;
        return true;
    }

    const char *next = *at + 1 < words.count ? words.items[*at + 1] : "";
    bool next_is_flag =
        *next && is_flag(next) && !isdigit((unsigned char)next[1]) && next[1] != '.';
    const char *value = equals ? equals + 1 : next_is_flag ? "" : next;
    if (!*value)
        return error_set(err, "%s needs a value\n  fix: write %s %s", f->name, f->name, f->value);
    if (!equals) ++*at;
    return store_value(f, match.values, value, a, err);
}

bool flags_parse(word_list *operands, arena *a, const flag_set *sets, word_list words, error *err)
{
    for (const flag_set *set = sets; set->table; set++)
        for (const flag *f = set->table; f->name; f++) store_number(f, set->values, f->fallback);

    *operands = (word_list){ARENA_NEW(a, char *, (size_t)words.count + 1, err), 0};
    if (!operands->items) return false;
    bool flags_ended = false;
    for (int i = 0; i < words.count; i++) {
        if (flags_ended || !is_flag(words.items[i]))
            operands->items[operands->count++] = words.items[i];
        else if (strcmp(words.items[i], "--") == 0)
            flags_ended = true;
        else if (!parse_flag(sets, words, &i, a, err))
            return false;
    }
    return true;
}

void flags_print_help(FILE *to, const flag *table)
{
    for (const flag *f = table; f->name; f++) {
        if (f->type == FLAG_TYPE_IGNORED || f->type == FLAG_TYPE_REFUSED) continue;
        int used = fprintf(to, "  %s %s", f->name, f->value ? f->value : "");
        fprintf(to, "%*s%s", MAX(HELP_COLUMN - used, 1), "", f->help);
        if (f->fallback > 0) fprintf(to, " (default %g)", f->fallback);
        fputc('\n', to);
    }
}
