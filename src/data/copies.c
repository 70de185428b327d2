#include "data/copies.h"

#include "base/file.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <zlib.h>

typedef struct {
    uint64_t size, hash;
    const char *path;
} fingerprint;

static int by_size(const void *first, const void *second)
{
    const fingerprint *a = first, *b = second;
    return (a->size > b->size) - (a->size < b->size);
}

static int by_size_and_hash(const void *first, const void *second)
{
    const fingerprint *a = first, *b = second;
    return a->size != b->size ? by_size(a, b) : (a->hash > b->hash) - (a->hash < b->hash);
}

static bool measure(fingerprint *print, const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0) return false;
    *print = (fingerprint){.size = (uint64_t)status.st_size, .path = path};
    return true;
}

/* One checksum of 32 bits would pair some of 100,000 files of one size by chance. */
static bool add_hash(fingerprint *print)
{
    arena scratch = {0};
    size_t size = 0;
    const Bytef *bytes = (const Bytef *)file_read(&scratch, print->path, &size, &(error){0});
    if (bytes) print->hash = (uint64_t)crc32_z(0, bytes, size) << 32 | adler32_z(1, bytes, size);
    arena_free(&scratch);
    return bytes != NULL;
}

bool copies_find(tally *copies, const dataset *training, const dataset *validation, error *err)
{
    arena scratch = {0};
    fingerprint *known = ARENA_NEW(&scratch, fingerprint, validation->count, err);
    if (!known) return false;
    size_t count = 0;
    for (int i = 0; i < validation->count; i++)
        count += measure(&known[count], validation->items[i].path) && add_hash(&known[count]);
    qsort(known, count, sizeof *known, by_size_and_hash);

    for (int i = 0; i < training->count; i++) {
        fingerprint print;
        error_progress(err, "compared", i + 1, training->count);
        if (!measure(&print, training->items[i].path) ||
            !bsearch(&print, known, count, sizeof *known, by_size) || !add_hash(&print))
            continue;
        const fingerprint *same = bsearch(&print, known, count, sizeof *known, by_size_and_hash);
        if (same) tally_add(copies, "  %s is %s", print.path, same->path);
    }
    arena_free(&scratch);
    return true;
}
