#include "base/text.h"

#include "base/file.h"
#include "base/input_limits.h"

#include <ctype.h>
#include <fnmatch.h>
#include <jansson.h>
#include <limits.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char BYTE_ORDER_MARK[] = "\xEF\xBB\xBF";

/* Returns the length of the next line, and steps over its end. */
static size_t pass_line(text_reader *reader)
{
    size_t length = strcspn(reader->rest, "\r\n");
    const char *end = reader->rest + length;
    reader->rest += length + (end[0] == '\r' && end[1] == '\n' ? 2 : end[0] != '\0');
    reader->line++;
    return length;
}

static bool check_lines(text_reader reader, error *err)
{
    while (*reader.rest)
        if (pass_line(&reader) > LIMIT_LINE_BYTES)
            return error_set(err,
                             "%s:%d: is longer than the limit of %d bytes for a line\n"
                             "  fix: check that this is the file you meant",
                             reader.path, reader.line, LIMIT_LINE_BYTES);
    return true;
}

bool text_open(text_reader *reader, arena *a, const char *path, error *err)
{
    size_t size = 0;
    char *text = file_read(a, path, &size, err);
    if (!text) return false;
    if (strlen(text) != size)
        return error_set(err,
                         "%s: holds zero bytes, so it is UTF-16 or not text at all\n"
                         "  fix: save it as UTF-8, or check that this is the file you meant",
                         path);
    if (strncmp(text, BYTE_ORDER_MARK, 3) == 0) text += 3;
    *reader = (text_reader){.path = path, .rest = text};
    return check_lines(*reader, err);
}

char *text_next_line(text_reader *reader)
{
    while (*reader->rest) {
        char *line = reader->rest;
        line[pass_line(reader)] = '\0';
        line = text_trim(line);
        if (*line) return line;
    }
    return NULL;
}

char *text_trim(char *text)
{
    while (isspace((unsigned char)*text)) text++;
    char *end = text + strlen(text);
    while (end > text && isspace((unsigned char)end[-1])) *--end = '\0';
    return text;
}

bool text_is_one_of(const char *word, const char *patterns)
{
    for (const char *at = patterns; *at; at += strspn(at, " ")) {
        char pattern[64];
        int length = (int)strcspn(at, " ");
        snprintf(pattern, sizeof pattern, "%.*s", length, at);
        if (fnmatch(pattern, word, 0) == 0) return true;
        at += length;
    }
    return false;
}

size_t text_character_length(const char *text)
{
    for (size_t length = 1; length <= 4 && text[length - 1]; length++) {
        json_t *character = json_stringn(text, length);
        if (!character) continue;
        json_decref(character);
        return length;
    }
    return 0;
}

char *text_mend_utf8(arena *a, const char *text, error *err)
{
    static const char replacement[] = "\xEF\xBF\xBD";
    char *mended = ARENA_NEW(a, char, 3 * strlen(text) + 1, err), *end = mended;
    while (mended && *text) {
        size_t length = text_character_length(text);
        end = length ? mempcpy(end, text, length) : mempcpy(end, replacement, 3);
        text += MAX(length, 1);
    }
    return mended;
}

bool text_to_number(const char *text, double *number)
{
    char *end = NULL;
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL); /* a host program's may have commas */
    *number = strtod_l(text, &end, plain);
    freelocale(plain);
    return end != text && *end == '\0' && isfinite(*number);
}

int text_distance(const char *a, const char *b)
{
    enum { LONGEST = 63 };
    size_t length = strlen(b);
    if (length > LONGEST || strlen(a) > LONGEST) return INT_MAX;
    int row[LONGEST + 1];
    for (size_t j = 0; j <= length; j++) row[j] = (int)j;
    for (; *a; a++) {
        int diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            bool differ = tolower((unsigned char)*a) != tolower((unsigned char)b[j - 1]);
            int best = MIN(diagonal + differ, MIN(row[j], row[j - 1]) + 1);
            diagonal = row[j];
            row[j] = best;
        }
    }
    return row[length];
}
