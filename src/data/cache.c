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
    image_summary summary; /* zero if the image cannot be read */
    bool turned, dim;      /* as in `image` */
    bool offered;          /* it has had its chance of a home */
    image_home home;
    uint8_t *pixels; /* in its home */
} cache_entry;

typedef struct {
    const dataset_item *item;
    cache_entry *entry; /* if it is to be kept */
    image picture;
    image_summary summary;
    error err;
} decoding;

struct image_cache {
    arena memory;
    dataset *set;
    cache_request request;
    thread_pool *pool;
    cache_entry *entries; /* by item */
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

static bool has_size(const image_summary *summary, const image *im)
{
    return summary->width == im->width && summary->height == im->height;
}

/* Notes what the decoded images are like, and moves their jobs to the front. Returns how many. */
static int record_findings(decoding *jobs, int count)
{
    int sound = 0;
    for (decoding *job = jobs; job < jobs + count; job++) {
        cache_entry *entry = job->entry;
        if (!job->picture.pixels) continue;
        if (entry->summary.width && !has_size(&entry->summary, &job->picture)) continue;
        *entry =
            (cache_entry){job->summary, job->picture.turned, job->picture.dim, .offered = true};
        if (job > jobs + sound) {
            decoding other = jobs[sound];
            jobs[sound] = *job;
            *job = other;
        }
        sound++;
    }
    return sound;
}

/* Gives the jobs' entries their homes. One that is kept on the host takes its job's pixels. */
static bool house(image_cache *cache, decoding *jobs, image *on_device, int count, error *err)
{
    int fitting = 0;
    for (; fitting < count && image_bytes(&jobs[fitting].picture) <= cache->device_room;
         fitting++) {
        on_device[fitting] = jobs[fitting].picture;
        cache->device_room -= image_bytes(&on_device[fitting]);
    }
    image_stage *block = ARENA_PUSH(&cache->memory, cache->blocks, cache->block_count, err);
    if (!block) return false;
    block->device = cache->passing.device;
    if (!image_stage_put(block, on_device, on_device, fitting, err)) {
        if (!err->out_of_memory) return false;
        cache->device_room = 0;
        fitting = 0;
    }
    for (int i = 0; i < count; i++) {
        image *picture = &jobs[i].picture;
        if (i < fitting) {
            jobs[i].entry->home = KEPT_ON_DEVICE;
            jobs[i].entry->pixels = on_device[i].pixels;
        } else if (image_bytes(picture) <= cache->host_room) {
            cache->host_room -= image_bytes(picture);
            jobs[i].entry->home = KEPT_ON_HOST;
            jobs[i].entry->pixels = picture->pixels;
            picture->pixels = NULL;
        }
    }
    return true;
}

static bool had_memory(const decoding *jobs, int count, error *err)
{
    for (const decoding *job = jobs; job < jobs + count; job++)
        if (job->err.out_of_memory)
            return error_set(err, "%s: %s", job->item->path, job->err.message);
    return true;
}

/* Decodes these items, and keeps those that there is room for. */
static bool admit(image_cache *cache, const int *indices, int count, error *err)
{
    arena scratch = {0};
    decoding *jobs = ARENA_NEW(&scratch, decoding, count, err);
    image *on_device = ARENA_NEW(&scratch, image, count, err);
    bool admitted = jobs && on_device;
    if (admitted) {
        for (int i = 0; i < count; i++) {
            jobs[i].item = &cache->set->items[indices[i]];
            jobs[i].entry = &cache->entries[indices[i]];
        }
        decode_all(cache, jobs, count);
        admitted = had_memory(jobs, count, err) &&
                   house(cache, jobs, on_device, record_findings(jobs, count), err);
        free_pictures(jobs, count);
    }
    arena_free(&scratch);
    return admitted;
}

static bool admit_share(image_cache *cache, rank_share own, arena *scratch, error *err)
{
    int round = IMAGES_PER_THREAD * thread_pool_size(cache->pool);
    int *indices = ARENA_NEW(scratch, int, round, err);
    for (int done = 0; indices && done < own.count; done += round) {
        int count = MIN(round, own.count - done);
        for (int i = 0; i < count; i++) indices[i] = own.first + done + i;
        if (!admit(cache, indices, count, err)) return false;
        error_progress(err, "images", done + count, own.count);
    }
    return indices != NULL;
}

static void learn_of_other_shares(image_cache *cache, rank_share own)
{
    ranks_gather(cache->request.ranks, cache->entries, cache->count, sizeof *cache->entries);
    for (int i = 0; i < cache->count; i++) {
        cache_entry *entry = &cache->entries[i];
        if (i < own.first || i >= own.first + own.count)
            *entry = (cache_entry){entry->summary, entry->turned, .dim = entry->dim};
    }
}

/* The few that are shown are read again for their reasons, as another rank may have found them. */
static void tally_unreadable(tally *t, const image_cache *cache, const dataset_item *item)
{
    decoding job = {.item = item};
    if (t->count < TALLY_ERROR_EXAMPLES) decode_one(&(decoding_round){&cache->request, &job}, 0, 0);
    const char *reason = job.picture.pixels ? item->path : job.err.message;
    int length = (int)strcspn(reason, "\n");
    if (item->line)
        tally_add(t, "  %s:%d: %.*s", cache->set->path, item->line, length, reason);
    else
        tally_add(t, "  %.*s", length, reason);
    image_free(&job.picture);
}

static bool drop_unreadable(image_cache *cache, error *err)
{
    dataset *set = cache->set;
    tally unreadable = {0}, turned = {0}, dim = {0};
    cache->count = 0;
    for (int i = 0; i < set->count; i++) {
        const cache_entry *entry = &cache->entries[i];
        const dataset_item *item = &set->items[i];
        if (!entry->summary.width) {
            tally_unreadable(&unreadable, cache, item);
            continue;
        }
        if (entry->turned) tally_add(&turned, "  %s", item->path);
        if (entry->dim) tally_add(&dim, "  %s", item->path);
        cache->entries[cache->count] = *entry;
        set->items[cache->count++] = *item;
    }
    set->count = cache->count;
    if (unreadable.count > set->count) {
        error_set(err, "%s: most of these images cannot be read\n%s", set->path,
                  unreadable.examples);
        return error_append(err, "\n  fix: mend or remove these lines, %d in all",
                            unreadable.count);
    }
    tally_warn(&unreadable, set->path, "skipped images that cannot be read", err);
    tally_warn(&turned, set->path,
               "images turned upright by their EXIF data, to which their boxes must refer", err);
    tally_warn(&dim, set->path, "nearly black images that use under 7% of their 16-bit range", err);
    return true;
}

static bool fill(image_cache *cache, arena *scratch, error *err)
{
    rank_share own = ranks_share(cache->request.ranks, cache->set->count);
    cache->entries = ARENA_NEW(&cache->memory, cache_entry, cache->set->count, err);
    cache->count = cache->entries ? cache->set->count : 0;
    bool admitted = cache->entries && admit_share(cache, own, scratch, err);
    if (!ranks_all(cache->request.ranks, admitted, err)) return false;
    learn_of_other_shares(cache, own);
    return drop_unreadable(cache, err);
}

static void measure_room(image_cache *cache, device *d)
{
    const cache_request *r = &cache->request;
    double tenants = r->ranks ? r->ranks->on_machine : 1;
    cache->device_room =
        (size_t)((double)d->free_bytes(d) * r->device_share / (d->is_gpu ? 1 : tenants));
    if (d->is_gpu) cache->host_room = (size_t)((double)host_free_bytes() * r->host_share / tenants);
}

image_cache *image_cache_open(device *d, dataset *set, const cache_request *request, error *err)
{
    arena memory = {0}, scratch = {0};
    image_cache *cache = ARENA_NEW(&memory, image_cache, 1, err);
    if (!cache) return NULL;
    *cache = (image_cache){.memory = memory, .set = set, .request = *request, .passing.device = d};
    measure_room(cache, d);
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

static size_t summary_bytes(const image_summary *summary)
{
    return image_bytes(&(image){.width = summary->width, .height = summary->height});
}

/* Keeps the images of other ranks' shares as they come into use. */
static bool admit_newcomers(image_cache *cache, const int *indices, int count, error *err)
{
    arena scratch = {0};
    int *newcomers = NULL, found = 0;
    bool admitted = true;
    for (int i = 0; admitted && i < count; i++) {
        cache_entry *entry = &cache->entries[indices[i]];
        if (entry->offered) continue;
        entry->offered = true;
        if (summary_bytes(&entry->summary) > MAX(cache->device_room, cache->host_room)) continue;
        int *added = ARENA_PUSH(&scratch, newcomers, found, err);
        if (added) *added = indices[i];
        admitted = added != NULL;
    }
    admitted = admitted && (found == 0 || admit(cache, newcomers, found, err));
    arena_free(&scratch);
    return admitted;
}

bool image_cache_fetch_rows(image_cache *cache, image *on_device, const int *indices,
                            const row_span *rows, int count, error *err)
{
    if (!admit_newcomers(cache, indices, count, err)) return false;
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
    size_t room[] = {[KEPT_NOWHERE] = SIZE_MAX,
                     [KEPT_ON_HOST] = cache->host_room,
                     [KEPT_ON_DEVICE] = cache->device_room};
    for (const cache_entry *e = cache->entries; e < cache->entries + cache->count; e++) {
        size_t bytes = e->offered ? 0 : summary_bytes(&e->summary);
        int home = e->offered ? (int)e->home : KEPT_ON_DEVICE;
        while (bytes > room[home]) home--;
        room[home] -= bytes;
        counts[home]++;
    }
    return (cache_census){counts[KEPT_ON_DEVICE], counts[KEPT_ON_HOST], counts[KEPT_NOWHERE]};
}
