/* Host memory with one owner and one lifetime. A zeroed arena is empty and ready for use. */
#pragma once

#include "base/error.h"

C_BEGIN

typedef struct {
    struct arena_block *newest;
} arena;

/* Zeroed and aligned to 64 bytes. */
void *arena_alloc(arena *a, size_t count, size_t size, error *err);
char *arena_format(arena *a, error *err, const char *format, ...) PRINTF_LIKE(3);
void arena_free(arena *a);

#define ARENA_NEW(a, type, count, err) ((type *)arena_alloc(a, count, sizeof(type), err))

/* Makes room for item number `count` in the array whose pointer is at `items`. The array must have
 * been grown by this function alone, one item at a time, from NULL. It may move. */
bool arena_grow(arena *a, void *items, size_t count, size_t size, error *err);

/* Appends a zeroed item to a growing array and returns it, or NULL. */
#define ARENA_PUSH(a, items, count, err)                                                           \
    (arena_grow(a, &(items), count, sizeof *(items), err) ? &(items)[(count)++] : NULL)

C_END
