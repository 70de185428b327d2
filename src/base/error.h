/* The library neither prints nor exits. A call that fails returns false or NULL and leaves a
 * message of the form "file:line: cause\n  fix: what to do". */
#pragma once

#include "base/common.h"

C_BEGIN

typedef struct {
    char message[4096];
    bool out_of_memory; /* a smaller request may succeed */
    /* Receives the faults that were repaired or skipped. May be NULL. */
    void (*warn)(void *context, const char *message);
    void *warn_context;
    /* Is told how far a pass over many files has come, of a `total` that is 0 if it is not known.
     * May be NULL. */
    void (*progress)(const char *noun, int done, int total);
} error;

/* Both return false, so that a caller can `return error_set(...)`. */
bool error_set(error *err, const char *format, ...) PRINTF_LIKE(2);
bool error_append(error *err, const char *format, ...) PRINTF_LIKE(2);

void error_warn(error *err, const char *format, ...) PRINTF_LIKE(2);

static inline void error_progress(const error *err, const char *noun, int done, int total)
{
    if (err->progress) err->progress(noun, done, total);
}

C_END
