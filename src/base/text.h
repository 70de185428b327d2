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

/* The whole text must be one finite number. */
bool text_to_number(const char *text, double *number);

/* The number of edits that turn one word into the other, ignoring case, for "did you mean". */
int text_distance(const char *a, const char *b);
enum { TEXT_NEAR_MISS = 2 };
