/* The one reader for the text files that users write: cfgs, lists, names and labels. */
#pragma once

#include "base/arena.h"

typedef struct {
    const char *path;
    int line; /* of the text that text_next_line() returned last, from 1 */
    char *rest;
} text_reader;

/* The file is UTF-8, with or without a byte-order mark. Its lines live as long as the arena. */
bool text_open(text_reader *reader, arena *a, const char *path, error *err);

/* The next line that is not blank, without white space at its ends; NULL after the last. */
char *text_next_line(text_reader *reader);

char *text_trim(char *text);

/* `patterns` has spaces between them, and they may hold a *. */
bool text_is_one_of(const char *word, const char *patterns);

/* In bytes, of the character that the text starts with; or 0 if that is not UTF-8. */
size_t text_character_length(const char *text);

/* A copy, with U+FFFD for each byte that is not UTF-8. */
char *text_mend_utf8(arena *a, const char *text, error *err);

/* The whole text must be one finite number. */
bool text_to_number(const char *text, double *number);

/* The number of edits that turn one word into the other, ignoring case, for "did you mean". */
int text_distance(const char *a, const char *b);
enum { TEXT_NEAR_MISS = 2 };
