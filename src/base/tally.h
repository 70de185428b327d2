/* Faults of one kind, counted so that they can be reported once, with the first few as examples. */
#pragma once

#include "base/error.h"

enum { TALLY_WARNING_EXAMPLES = 3, TALLY_ERROR_EXAMPLES = 10 };

/* A zeroed tally is empty. */
typedef struct tally {
    int count;
    char examples[3072]; /* a line each */
    int ends[TALLY_ERROR_EXAMPLES];
} tally;

void tally_add(tally *t, const char *format, ...) PRINTF_LIKE(2);

/* Warns "subject: what: count" with examples, unless the tally is empty. */
void tally_warn(const tally *t, const char *subject, const char *what, error *err);

/* Sets the error to the examples and their total. Returns false. */
bool tally_fail(const tally *t, error *err);
