/* MPI and NCCL are loaded when a run needs them, so neither is needed to build. */
#pragma once

#include "base/ranks.h"

/* Ends the process with a message, and does not return. Any thread may call it. A rank that has
 * lost the others may be waiting for them anywhere, so there is no caller to hand an error to. */
typedef struct {
    void (*sound)(void *context, const char *message);
    void *context;
} rank_alarm;

/* Fills a struct of function pointers, in the order of `names`, which a NULL ends. The library is
 * never unloaded. Returns it, or NULL with the loader's reason in `err`. */
void *library_load(void *functions, const char *file, const char *const *names, error *err);
