#include "data/cache.h"

#include "base/host.h"
#include "base/threads.h"
#include "data/tally.h"

#include <stdlib.h>
#include <string.h>

/* Images are decoded this many for each thread at a time, and share one block of the device. */
enum { IMAGES_PER_THREAD = 8 };

typedef enum { KEPT_NOWHERE, KEPT_ON_HOST, KEPT_ON_DEVICE } image_home;

typedef struct {
    image picture; /* with no pixels if it is kept nowhere */
    image_home home;
    float mean[3];
} cache_entry;

typedef struct {
    const dataset_item *item;
    image picture;
    float mean[3];
    error err;
} decoding;

struct image_cache {
    arena memory;
    dataset *set;
    cache_request request;
    thread_pool *pool;
    cache_entry *entries;
    int count;
    size_t device_room, host_room;
    image_stage *blocks;
    int block_count;
    image_stage passing;
};

/* The means of a grid of pixels, which are close enough for a fill colour. */
static void find_mean_colour(float mean[3], const image *im)
{
    enum { GRID = 64 };
    int rows = MIN(GRID, im->height), columns = MIN(GRID, im->width), sums[3] = {0};
    for (int j = 0; j < rows; j++) {
        int y = (int)((2LL * j + 1) * im->height / (2LL * rows));
        for (int i = 0; i < columns; i++) {
            const uint8_t *pixel =
                image_pixel(im, (int)((2LL * i + 1) * im->width / (2LL * columns)), y);
            for (int c = 0; c < 3; c++) sums[c] += pixel[c];
        }
    }
    for (int c = 0; c < 3; c++) mean[c] = (float)sums[c] / (float)(rows * columns);
}

static bool obtain(image *im, const dataset_item *item, int channels, error *err)
{
    const image *contents = &item->contents;
    if (!contents->pixels) return image_read(im, item->path, channels, err);
    if (!image_create(im, contents->width, contents->height, err)) return false;
    memcpy(im->pixels, contents->pixels, image_bytes(im));
    return true;
}

typedef struct {
    const cache_request *request;
    decoding *jobs;
} decoding_round;

/* A failure leaves the picture without pixels. */
static void decode_one(void *context, size_t index, int thread)
{
    (void)thread;
    const decoding_round *round = context;
    const cache_request *request = round->request;
    decoding *job = &round->jobs[index];
    if (!obtain(&job->picture, job->item, request->channels, &job->err)) return;
    find_mean_colour(job->mean, &job->picture);
    if (!request->min_width || !request->min_height) return;
    image whole = job->picture;
    int factor = MIN(whole.width / request->min_width, whole.height / request->min_height);
    if (factor < 2) return;
    image_reduce(&job->picture, &whole, factor, &job->err);
    image_free(&whole);
}

static void decode_all(image_cache *cache, decoding *jobs, int count)
{
    decoding_round round = {&cache->request, jobs};
    thread_pool_run(cache->pool, (size_t)count, decode_one, &round);
}

static void free_pictures(decoding *jobs, int count)
{
    for (int i = 0; i < count; i++) image_free(&jobs[i].picture);
}

/* Gives the newest `count` entries their homes. The host's pixels remain the caller's, unless the
 * entry is kept on the host. */
static bool house(image_cache *cache, image *pictures, int count, error *err)
{
    cache_entry *entries = cache->entries + cache->count - count;
    int fitting = 0;
    while (fitting < count && image_bytes(&pictures[fitting]) <= cache->device_room)
        cache->device_room -= image_bytes(&pictures[fitting++]);
    image_stage *block = ARENA_PUSH(&cache->memory, cache->blocks, cache->block_count, err);
    if (!block) return false;
    block->device = cache->passing.device;
    if (!image_stage_put(block, pictures, pictures, fitting, err)) {
        if (!err->out_of_memory) return false;
        cache->device_room = 0;
        fitting = 0;
    }
    for (int i = 0; i < count; i++) {
        entries[i].picture = pictures[i];
        if (i < fitting) {
            entries[i].home = KEPT_ON_DEVICE;
        } else if (image_bytes(&pictures[i]) <= cache->host_room) {
            entries[i].home = KEPT_ON_HOST;
            cache->host_room -= image_bytes(&pictures[i]);
        } else {
            entries[i].picture.pixels = NULL;
        }
    }
    return true;
}

typedef struct {
    tally unreadable, turned, dim;
} image_faults;

/* Appends the readable images of one round to the cache, and closes the set's gaps behind them. */
static bool admit(image_cache *cache, decoding *jobs, image *pictures, int count,
                  image_faults *faults, error *err)
{
    int first = cache->count;
    for (decoding *job = jobs; job < jobs + count; job++) {
        const dataset_item *item = job->item;
        if (job->err.out_of_memory) return error_set(err, "%s: %s", item->path, job->err.message);
        if (!job->picture.pixels) {
            tally_add(&faults->unreadable, "  %s:%d: %.*s", cache->set->path, item->line,
                      (int)strcspn(job->err.message, "\n"), job->err.message);
            continue;
        }
        if (job->picture.turned) tally_add(&faults->turned, "  %s", item->path);
        if (job->picture.dim) tally_add(&faults->dim, "  %s", item->path);
        pictures[cache->count - first] = job->picture;
        memcpy(cache->entries[cache->count].mean, job->mean, sizeof job->mean);
        cache->set->items[cache->count++] = *item;
    }
    if (!house(cache, pictures, cache->count - first, err)) return false;
    const cache_entry *entry = cache->entries + first;
    for (decoding *job = jobs; job < jobs + count; job++)
        if (job->picture.pixels && entry++->home == KEPT_ON_HOST) job->picture.pixels = NULL;
    return true;
}

static bool report(const image_faults *faults, const dataset *set, error *err)
{
    if (faults->unreadable.count > set->count) {
        error_set(err, "%s: most of these images cannot be read\n%s", set->path,
                  faults->unreadable.examples);
        return error_append(err, "\n  fix: mend or remove these lines, %d in all",
                            faults->unreadable.count);
    }
    tally_warn(&faults->unreadable, set->path, "skipped images that cannot be read", err);
    tally_warn(&faults->turned, set->path,
               "images turned upright by their EXIF data, to which their boxes must refer", err);
    tally_warn(&faults->dim, set->path,
               "nearly black images that use under 7% of their 16-bit range", err);
    return true;
}

static bool fill(image_cache *cache, arena *scratch, error *err)
{
    dataset *set = cache->set;
    int round = IMAGES_PER_THREAD * thread_pool_size(cache->pool);
    decoding *jobs = ARENA_NEW(scratch, decoding, round, err);
    image *pictures = ARENA_NEW(scratch, image, round, err);
    image_faults *faults = ARENA_NEW(scratch, image_faults, 1, err);
    cache->entries = ARENA_NEW(&cache->memory, cache_entry, set->count, err);
    if (!jobs || !pictures || !faults || !cache->entries) return false;
    for (int first = 0; first < set->count; first += round) {
        int count = MIN(round, set->count - first);
        for (int i = 0; i < count; i++) jobs[i] = (decoding){.item = &set->items[first + i]};
        decode_all(cache, jobs, count);
        bool admitted = admit(cache, jobs, pictures, count, faults, err);
        free_pictures(jobs, count);
        if (!admitted) return false;
    }
    set->count = cache->count;
    return report(faults, set, err);
}

image_cache *image_cache_open(device *d, dataset *set, const cache_request *request, error *err)
{
    arena memory = {0}, scratch = {0};
    image_cache *cache = ARENA_NEW(&memory, image_cache, 1, err);
    if (!cache) return NULL;
    *cache = (image_cache){.memory = memory, .set = set, .request = *request, .passing.device = d};
    cache->device_room = (size_t)((double)d->free_bytes(d) * request->device_share);
    if (d->is_gpu) cache->host_room = (size_t)((double)host_free_bytes() * request->host_share);
    cache->pool = thread_pool_open(0, err);
    bool filled = cache->pool && fill(cache, &scratch, err);
    arena_free(&scratch);
    if (filled) return cache;
    image_cache_close(cache);
    return NULL;
}

void image_cache_close(image_cache *cache)
{
    if (!cache) return;
    for (int i = 0; i < cache->count; i++)
        if (cache->entries[i].home == KEPT_ON_HOST) image_free(&cache->entries[i].picture);
    for (int i = 0; i < cache->block_count; i++) image_stage_free(&cache->blocks[i]);
    image_stage_free(&cache->passing);
    if (cache->pool) thread_pool_close(cache->pool);
    arena memory = cache->memory;
    arena_free(&memory);
}

/* Sends the `away` images that are not on the device, given the decodings of those kept nowhere. */
static bool send(image_cache *cache, image *on_device, const int *indices, int count, image *away,
                 const decoding *decoded, error *err)
{
    int sent = 0;
    for (int i = 0; i < count; i++) {
        const cache_entry *entry = &cache->entries[indices[i]];
        if (entry->home == KEPT_ON_HOST) away[sent++] = entry->picture;
        if (entry->home != KEPT_NOWHERE) continue;
        if (!decoded->picture.pixels) return error_set(err, "%s", decoded->err.message);
        away[sent++] = decoded++->picture;
    }
    if (!image_stage_put(&cache->passing, away, away, sent, err)) return false;
    for (int i = 0; i < count; i++)
        if (cache->entries[indices[i]].home != KEPT_ON_DEVICE) on_device[i] = *away++;
    return true;
}

bool image_cache_fetch(image_cache *cache, image *on_device, const int *indices, int count,
                       error *err)
{
    bool all_there = true;
    for (int i = 0; i < count; i++) {
        on_device[i] = cache->entries[indices[i]].picture;
        all_there &= cache->entries[indices[i]].home == KEPT_ON_DEVICE;
    }
    if (all_there) return true;

    arena scratch = {0};
    decoding *jobs = ARENA_NEW(&scratch, decoding, count, err);
    image *away = jobs ? ARENA_NEW(&scratch, image, count, err) : NULL;
    int streamed = 0;
    for (int i = 0; away && i < count; i++)
        if (cache->entries[indices[i]].home == KEPT_NOWHERE)
            jobs[streamed++].item = &cache->set->items[indices[i]];
    decode_all(cache, jobs, streamed);
    bool sent = away && send(cache, on_device, indices, count, away, jobs, err);
    free_pictures(jobs, streamed);
    arena_free(&scratch);
    return sent;
}

const float *image_cache_mean_colour(const image_cache *cache, int index)
{
    return cache->entries[index].mean;
}

cache_census image_cache_census(const image_cache *cache)
{
    int counts[KEPT_ON_DEVICE + 1] = {0};
    for (int i = 0; i < cache->count; i++) counts[cache->entries[i].home]++;
    return (cache_census){counts[KEPT_ON_DEVICE], counts[KEPT_ON_HOST], counts[KEPT_NOWHERE]};
}
