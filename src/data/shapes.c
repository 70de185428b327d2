#include "data/shapes.h"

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

enum { SIDE = 192, TRAIN_IMAGES = 2000, VALID_IMAGES = 200 };
enum { TRAIN_SPLIT, VALID_SPLIT, MEMORY_SPLIT };

static bool run_on_all_cores(int count, thread_task *task, void *context, error *err)
{
    thread_pool *pool = thread_pool_open(0, err);
    if (!pool) return false;
    thread_pool_run(pool, (size_t)count, task, context);
    thread_pool_close(pool);
    return true;
}

static void paint_item(void *items, size_t index, int thread)
{
    (void)thread;
    dataset_item *item = (dataset_item *)items + index;
    item->box_count = scene_paint(&item->contents, item->boxes, random_mix(MEMORY_SPLIT, index));
}

bool shapes_create(dataset *set, arena *a, int count, int width, int height, int classes,
                   error *err)
{
    *set = (dataset){.path = "generated shapes", .count = count, .listed = count};
    set->items = ARENA_NEW(a, dataset_item, count, err);
    if (!set->items) return false;
    for (int i = 0; i < count; i++) {
        dataset_item *item = &set->items[i];
        *item = (dataset_item){.path = set->path, .line = i + 1, .contents = {NULL, width, height}};
        item->contents.pixels = ARENA_NEW(a, uint8_t, image_bytes(&item->contents), err);
        item->boxes = ARENA_NEW(a, labelled_box, SCENE_MAX_SHAPES, err);
        if (!item->contents.pixels || !item->boxes) return false;
    }
    if (!run_on_all_cores(count, paint_item, set->items, err)) return false;
    for (int i = 0; i < count; i++)
        for (int b = 0; b < set->items[i].box_count; b++)
            set->items[i].boxes[b].class_id %= MAX(1, classes);
    return true;
}

typedef struct {
    const char *list, *folder;
    int id, count;
    atomic_int failure; /* an errno */
} split;

/* Not file_write(): nothing names these files until the list is written, and thousands of flushes
 * to the disk would take longer than the training. */
static bool write_plainly(const split *s, size_t index, const char *ending, const void *bytes,
                          size_t size)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%04zu.%s", s->folder, index, ending);
    FILE *file = fopen(path, "wb");
    if (!file) return false;
    bool written = fwrite(bytes, 1, size, file) == size;
    return fclose(file) == 0 && written;
}

static bool write_labels(const split *s, size_t index, const labelled_box *boxes, int count)
{
    enum { ROW_BYTES = 64 };
    char text[SCENE_MAX_SHAPES * ROW_BYTES];
    size_t size = 0;
    for (int i = 0; i < count; i++) {
        box b = boxes[i].bounds;
        size += (size_t)snprintf(text + size, ROW_BYTES, "%d %.4f %.4f %.4f %.4f\n",
                                 boxes[i].class_id, b.x, b.y, b.w, b.h);
    }
    return write_plainly(s, index, "txt", text, size);
}

static void write_scene(void *context, size_t index, int thread)
{
    (void)thread;
    split *s = context;
    error ignored = {0};
    image im;
    labelled_box boxes[SCENE_MAX_SHAPES];
    if (!image_create(&im, SIDE, SIDE, &ignored)) {
        s->failure = ENOMEM;
        return;
    }
    int count = scene_paint(&im, boxes, random_mix((uint64_t)s->id, index));
    size_t size = 0;
    void *jpeg = image_encode_jpeg(&im, &size, &ignored);
    if (!jpeg || !write_plainly(s, index, "jpg", jpeg, size) ||
        !write_labels(s, index, boxes, count))
        s->failure = errno ? errno : EIO;
    free(jpeg);
    image_free(&im);
}

static bool write_list(const split *s, arena *scratch, error *err)
{
    const char *slash = strrchr(s->folder, '/'), *name = slash ? slash + 1 : s->folder;
    size_t line_bytes = strlen(name) + 16, size = 0;
    char *text = arena_alloc(scratch, (size_t)s->count, line_bytes, err);
    if (!text) return false;
    for (int i = 0; i < s->count; i++)
        size += (size_t)snprintf(text + size, line_bytes, "%s/%04d.jpg\n", name, i);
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
    return run_on_all_cores(s->count, write_scene, s, err) &&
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

bool shapes_write(const char *train_list, const char *valid_list, error *err)
{
    arena scratch = {0};
    split train = {.list = train_list, .id = TRAIN_SPLIT, .count = TRAIN_IMAGES};
    split valid = {.list = valid_list, .id = VALID_SPLIT, .count = VALID_IMAGES};
    bool written = write_split(&train, &scratch, err) && write_split(&valid, &scratch, err);
    arena_free(&scratch);
    return written;
}
