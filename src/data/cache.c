#include "data/cache.h"

#include "base/host.h"
#include "base/tally.h"
#include "base/threads.h"

#include <stdlib.h>
#include <string.h>

/* Images are decoded this many for each thread at a time, and share one block of the device. */
enum { IMAGES_PER_THREAD = 8 };

typedef enum { KEPT_NOWHERE, KEPT_ON_HOST, KEPT_ON_DEVICE } image_home;

typedef struct {
    image_summary summary;
    image_home home;
    uint8_t *pixels; /* in its home */
} cache_entry;

typedef struct {
    const dataset_item *item;
    image picture;
    image_summary summary;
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

/* The mean is that of a grid of pixels, which is close enough for a fill colour. */
static image_summary summarise(const image *im)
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
    image_summary summary = {.width = im->width, .height = im->height};
    for (int c = 0; c < 3; c++) summary.mean[c] = (float)sums[c] / (float)(rows * columns);
    return summary;
}

static bool obtain(image *im, const dataset_item *item, const cache_request *request, error *err)
{
    const image *contents = &item->contents;
    if (!contents->pixels)
        return request->read ? request->read(im, item, err)
                             : image_read(im, item->path, request->channels, err);
    if (!image_create(im, contents->width, contents->height, err)) return false;
    memcpy(im->pixels, contents->pixels, image_bytes(im));
    return true;
}

static bool reduce_to_fit(image *im, const cache_request *request, error *err)
{
    if (!request->min_width || !request->min_height) return true;
    int factor = MIN(im->width / request->min_width, im->height / request->min_height);
    if (factor < 2) return true;
    image whole = *im;
    bool reduced = image_reduce(im, &whole, factor, err);
    image_free(&whole);
    return reduced;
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
    decoding *job = &round->jobs[index];
    if (obtain(&job->picture, job->item, round->request, &job->err) &&
        reduce_to_fit(&job->picture, round->request, &job->err))
        job->summary = summarise(&job->picture);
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
        entries[i].pixels = pictures[i].pixels;
        if (i < fitting) {
            entries[i].home = KEPT_ON_DEVICE;
        } else if (image_bytes(&pictures[i]) <= cache->host_room) {
            entries[i].home = KEPT_ON_HOST;
            cache->host_room -= image_bytes(&pictures[i]);
        } else {
            entries[i].pixels = NULL;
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
            int length = (int)strcspn(job->err.message, "\n");
            if (item->line)
                tally_add(&faults->unreadable, "  %s:%d: %.*s", cache->set->path, item->line,
                          length, job->err.message);
            else
                tally_add(&faults->unreadable, "  %.*s", length, job->err.message);
            continue;
        }
        if (job->picture.turned) tally_add(&faults->turned, "  %s", item->path);
        if (job->picture.dim) tally_add(&faults->dim, "  %s", item->path);
        pictures[cache->count - first] = job->picture;
        cache->entries[cache->count].summary = job->summary;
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
        error_progress(err, "images", first + count, set->count);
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
        if (cache->entries[i].home == KEPT_ON_HOST) free(cache->entries[i].pixels);
    for (int i = 0; i < cache->block_count; i++) image_stage_free(&cache->blocks[i]);
    image_stage_free(&cache->passing);
    if (cache->pool) thread_pool_close(cache->pool);
    arena memory = cache->memory;
    arena_free(&memory);
}

/* The images of one fetch that are not on the device. */
typedef struct {
    image *images;
    row_span *rows;
    decoding *jobs; /* for those that have no pixels */
    int count, job_count;
} shipment;

static bool gather(shipment *s, arena *scratch, const image_cache *cache, const image *pictures,
                   const int *indices, const row_span *rows, int count, error *err)
{
    s->images = ARENA_NEW(scratch, image, count, err);
    s->rows = ARENA_NEW(scratch, row_span, count, err);
    s->jobs = ARENA_NEW(scratch, decoding, count, err);
    if (!s->images || !s->rows || !s->jobs) return false;
    for (int i = 0; i < count; i++) {
        image_home home = cache->entries[indices[i]].home;
        if (home == KEPT_ON_DEVICE) continue;
        if (home == KEPT_NOWHERE) s->jobs[s->job_count++].item = &cache->set->items[indices[i]];
        s->rows[s->count] = rows ? rows[i] : (row_span){0, pictures[i].height};
        s->images[s->count++] = pictures[i];
    }
    return true;
}

static bool send(image_cache *cache, shipment *s, error *err)
{
    decode_all(cache, s->jobs, s->job_count);
    const decoding *job = s->jobs;
    for (image *im = s->images; im < s->images + s->count; im++) {
        if (im->pixels) continue;
        if (!job->picture.pixels) return error_set(err, "%s", job->err.message);
        if (job->picture.width != im->width || job->picture.height != im->height)
            return error_set(err, "%s: has changed during the run\n  fix: start again",
                             job->item->path);
        *im = job++->picture;
    }
    return image_stage_put_rows(&cache->passing, s->images, s->images, s->rows, s->count, err);
}

bool image_cache_fetch_rows(image_cache *cache, image *on_device, const int *indices,
                            const row_span *rows, int count, error *err)
{
    bool all_there = true;
    for (int i = 0; i < count; i++) {
        const cache_entry *entry = &cache->entries[indices[i]];
        on_device[i] =
            (image){entry->pixels, entry->summary.width, .height = entry->summary.height};
        all_there &= entry->home == KEPT_ON_DEVICE;
    }
    if (all_there) return true;

    arena scratch = {0};
    shipment s = {0};
    bool sent =
        gather(&s, &scratch, cache, on_device, indices, rows, count, err) && send(cache, &s, err);
    for (int i = 0, next = 0; sent && i < count; i++)
        if (cache->entries[indices[i]].home != KEPT_ON_DEVICE) on_device[i] = s.images[next++];
    free_pictures(s.jobs, s.job_count);
    arena_free(&scratch);
    return sent;
}

bool image_cache_fetch(image_cache *cache, image *on_device, const int *indices, int count,
                       error *err)
{
    return image_cache_fetch_rows(cache, on_device, indices, NULL, count, err);
}

const image_summary *image_cache_summary(const image_cache *cache, int index)
{
    return &cache->entries[index].summary;
}

cache_census image_cache_census(const image_cache *cache)
{
    int counts[KEPT_ON_DEVICE + 1] = {0};
    for (int i = 0; i < cache->count; i++) counts[cache->entries[i].home]++;
    return (cache_census){counts[KEPT_ON_DEVICE], counts[KEPT_ON_HOST], counts[KEPT_NOWHERE]};
}
