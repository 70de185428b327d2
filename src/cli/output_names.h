/* Names for the files that a run writes, which replace neither an input nor one another. */
#pragma once

#include "base/arena.h"

/* It starts zeroed. */
typedef struct {
    arena memory;
    void *taken; /* a search tree of names, and of the identities of the inputs */
} output_names;

bool output_names_protect(output_names *names, const char *input, error *err);
bool output_names_is_input(const output_names *names, const char *path);

bool output_names_take(output_names *names, const char *name, error *err); /* keeps a copy */
bool output_names_has(const output_names *names, const char *name);

/* STEM + ENDING if that is free, and else with a number between them, from `number` up. A name that
 * is `reused` is not taken, and so is free the next time too. The result is in `a`. */
typedef struct {
    const char *stem, *ending;
    int64_t number;
    bool reused;
} name_request;

const char *output_names_choose(output_names *names, arena *a, name_request request, error *err);

void output_names_free(output_names *names);
