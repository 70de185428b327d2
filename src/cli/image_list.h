/* The images that a command is given, and the names of the pictures that it draws from them. */
#pragma once

#include "cli/flags.h"

/* Replaces each folder by the images directly in it, sorted by name. */
bool image_list_expand(word_list *images, arena *a, word_list operands, error *err);

/* The next path on standard input, or NULL at its end. A failure sets `failed`. */
const char *image_list_read(arena *a, bool *failed, error *err);

/* Hands out names that replace neither an input nor a picture of the same run. It starts zeroed but
 * for `memory`. */
typedef struct {
    arena *memory;
    void *taken; /* a search tree of names, and of the identities of the inputs */
} picture_namer;

bool picture_namer_protect(picture_namer *namer, const char *input, error *err);

/* In `folder`, a new name that recalls the input's. With no folder, predictions.jpg every time. */
const char *picture_namer_next(picture_namer *namer, const char *folder, const char *input,
                               int frame, error *err);

void picture_namer_free(picture_namer *namer);
