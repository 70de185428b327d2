#include "data/generated.h"

#include "base/file.h"
#include "base/random.h"
#include "base/threads.h"
#include "data/paths.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum { TRAIN_SPLIT, VALID_SPLIT, MEMORY_SPLIT };

static bool run_on_all_cores(int count, thread_task *task, void *context, error *err)
{
    thread_pool *pool = thread_pool_open(0, err);
    if (!pool) return false;
    thread_pool_run(pool, (size_t)count, task, context);
    thread_pool_close(pool);
    return true;
}

bool generated_create(dataset *set, arena *a, int count, int width, int height, error *err)
{
    *set = (dataset){.path = "generated shapes", .count = count, .listed = count};
    set->items = ARENA_NEW(a, dataset_item, count, err);
    for (int i = 0; set->items && i < count; i++) {
        dataset_item *item = &set->items[i];
        *item = (dataset_item){
            .path = set->path, .line = i + 1, .contents = {.width = width, .height = height}};
        item->contents.pixels = ARENA_NEW(a, uint8_t, image_bytes(&item->contents), err);
        if (!item->contents.pixels) return false;
    }
    return set->items != NULL;
}

typedef struct {
    dataset_item *items;
    void (*paint)(dataset_item *item, uint64_t key);
} painting;

static void paint_item(void *context, size_t index, int thread)
{
    (void)thread;
    const painting *p = context;
    p->paint(&p->items[index], random_mix(MEMORY_SPLIT, index));
}

bool generated_paint(dataset *set, void (*paint)(dataset_item *item, uint64_t key), error *err)
{
    return run_on_all_cores(set->count, paint_item, &(painting){set->items, paint}, err);
}

/* Not file_write(): nothing names these files until the list is written, and thousands of flushes
 * to the disk would take longer than the training. */
bool generated_write_file(generated_item item, const char *ending, const void *bytes, size_t size)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%04zu%s", item.folder, item.index, ending);
    FILE *file = fopen(path, "wb");
    if (!file) return false;
    bool written = fwrite(bytes, 1, size, file) == size;
    return fclose(file) == 0 && written;
}

bool generated_write_jpeg(generated_item item, const char *ending, const image *im)
{
    size_t size = 0;
    void *jpeg = image_encode_jpeg(im, NULL, &size, &(error){0});
    bool written = jpeg && generated_write_file(item, ending, jpeg, size);
    free(jpeg);
    return written;
}

typedef struct {
    const generator *kind;
    const char *list, *folder;
    int id, count;
    atomic_int failure; /* an errno */
} split;

static void write_item(void *context, size_t index, int thread)
{
    (void)thread;
    split *s = context;
    if (!s->kind->write((generated_item){s->folder, index}, random_mix((uint64_t)s->id, index)))
        s->failure = errno ? errno : EIO;
}

static bool write_list(const split *s, arena *scratch, error *err)
{
    const char *slash = strrchr(s->folder, '/'), *name = slash ? slash + 1 : s->folder;
    const char *quote = s->kind->listed[1] && strpbrk(name, " \t") ? "\"" : "";
    size_t path_bytes = strlen(name) + 48, size = 0;
    char *text =
        arena_alloc(scratch, (size_t)s->count * COUNT_OF(s->kind->listed), path_bytes, err);
    if (!text) return false;
    for (int i = 0; i < s->count; i++) {
        const char *of_class[] = {
            s->kind->classes ? s->kind->class_endings[i % s->kind->classes] : NULL, NULL};
        for (const char *const *ending = *of_class ? of_class : s->kind->listed; *ending; ending++)
            size += (size_t)snprintf(text + size, path_bytes, "%s%s/%04d%s%s%c", quote, name, i,
                                     *ending, quote, ending[1] ? ' ' : '\n');
    }
    return file_write(s->list, text, size, err);
}

static bool fail_to_write(const split *s, int cause, error *err)
{
    return error_set(err,
                     "%s: the generated images cannot be written: %s\n"
                     "  fix: check the folder, its permissions and space",
                     s->folder, strerror(cause));
}

static bool write_images(split *s, error *err)
{
    return run_on_all_cores(s->count, write_item, s, err) &&
           (!s->failure || fail_to_write(s, s->failure, err));
}

/* The lock makes a second process wait for the first, and then find the list. */
static bool write_split(split *s, arena *scratch, error *err)
{
    if (file_exists(s->list)) return true;
    s->folder = arena_format(scratch, err, "%.*s_images", path_stem_length(s->list), s->list);
    if (!s->folder || !file_make_folder(s->folder, err)) return false;
    int lock = open(s->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock < 0) return fail_to_write(s, errno, err);
    flock(lock, LOCK_EX);
    bool written = file_exists(s->list) || (write_images(s, err) && write_list(s, scratch, err));
    close(lock);
    return written;
}

bool generated_write(const generator *kind, const char *train_list, const char *valid_list,
                     error *err)
{
    arena scratch = {0};
    split train = {kind, train_list, .id = TRAIN_SPLIT, .count = kind->train_items};
    split valid = {kind, valid_list, .id = VALID_SPLIT, .count = kind->valid_items};
    bool written = write_split(&train, &scratch, err) && write_split(&valid, &scratch, err);
    arena_free(&scratch);
    return written;
}
