#include "base/arena.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* So that AddressSanitizer sees an overrun within a block. These do nothing in other builds. */
#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes) (void)0
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes) (void)0
#endif

enum { ALIGNMENT = 64, BLOCK_BYTES = 64 << 10, FIRST_CAPACITY = 8 };

struct arena_block {
    struct arena_block *older;
    char *next, *end;
};

static bool add_block(arena *a, size_t bytes)
{
    size_t total = sizeof(struct arena_block) + ALIGNMENT + MAX(bytes, (size_t)BLOCK_BYTES);
    struct arena_block *block = calloc(1, total);
    if (!block) return false;
    char *start = (char *)(block + 1);
    block->older = a->newest;
    block->next = start + -(uintptr_t)start % ALIGNMENT;
    block->end = (char *)block + total;
    ASAN_POISON_MEMORY_REGION(start, total - sizeof *block);
    a->newest = block;
    return true;
}

void *arena_alloc(arena *a, size_t count, size_t size, error *err)
{
    size_t bytes = 0;
    if (!__builtin_mul_overflow(count, size, &bytes) && bytes < SIZE_MAX / 2) {
        bytes = ROUND_UP(bytes, ALIGNMENT);
        bool fits = a->newest && bytes <= (size_t)(a->newest->end - a->newest->next);
        if (fits || add_block(a, bytes)) {
            ASAN_UNPOISON_MEMORY_REGION(a->newest->next, count * size);
            a->newest->next += bytes;
            return a->newest->next - bytes;
        }
    }
    error_set(err, "out of memory: %.0f MiB more are needed",
              (double)count * (double)size / (1 << 20));
    err->out_of_memory = true;
    return NULL;
}

char *arena_format(arena *a, error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    size_t bytes = (size_t)vsnprintf(NULL, 0, format, args) + 1;
    va_end(args);
    char *text = arena_alloc(a, bytes, 1, err);
    if (!text) return NULL;
    va_start(args, format);
    vsnprintf(text, bytes, format, args);
    va_end(args);
    return text;
}

/* The capacity is always a power of two, so it need not be stored. */
bool arena_grow(arena *a, void *items, size_t count, size_t size, error *err)
{
    bool full = count == 0 || (count >= FIRST_CAPACITY && (count & (count - 1)) == 0);
    if (!full) return true;
    void *larger = arena_alloc(a, MAX(2 * count, (size_t)FIRST_CAPACITY), size, err);
    if (!larger) return false;
    void *old = NULL;
    memcpy(&old, items, sizeof old);
    if (count) memcpy(larger, old, count * size);
    memcpy(items, &larger, sizeof larger);
    return true;
}

void arena_free(arena *a)
{
    while (a->newest) {
        struct arena_block *older = a->newest->older;
        free(a->newest);
        a->newest = older;
    }
}
