#include "data/survey.h"

#include "base/file.h"
#include "base/random.h"
#include "base/text.h"
#include "data/paths.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* The names that people give the parts of a set. A test set validates only if nothing else does. */
static const char *const part_names[] = {"train", "valid", "val", "validation", "test"};
enum { PART_TRAIN, PART_COUNT = COUNT_OF(part_names), PART_NONE = PART_COUNT };

static bool add_image(dataset *set, arena *a, const char *path, error *err)
{
    dataset_item *added = path ? ARENA_PUSH(a, set->items, set->count, err) : NULL;
    if (added) *added = (dataset_item){.path = path};
    set->listed = set->count;
    return added != NULL;
}

static const char *within(const survey *s, const char *path)
{
    return path + strlen(s->folder) + 1;
}

/* Whether the folder that starts `path` is named so. A `dated` one may be like train2017. */
static bool is_part(const char *path, int part, bool dated)
{
    size_t length = strlen(part_names[part]);
    return strncasecmp(path, part_names[part], length) == 0 &&
           path[length + (dated ? strspn(path + length, "0123456789") : 0)] == '/';
}

/* Boxes may be in images/train/, but below the top a classifier's folders are its classes. */
static int part_of(const survey *s, const char *path)
{
    for (const char *at = within(s, path) - 1; at; at = s->has_boxes ? strchr(at + 1, '/') : NULL)
        for (int part = 0; part < PART_COUNT; part++)
            if (is_part(at + 1, part, s->has_boxes)) return part;
    return PART_NONE;
}

static bool read_list(dataset *set, const survey *s, arena *a, const char *path, error *err)
{
    text_reader list;
    if (!text_open(&list, a, path, err)) return false;
    for (const char *written; (written = text_next_line(&list));) {
        const char *found = path_resolve(a, written, path, s->folder, err);
        char *here = found && *found != '/' ? realpath(".", NULL) : NULL;
        if (here) found = folder_join(a, here, found, err);
        free(here);
        if (!add_image(set, a, found, err)) return false;
    }
    set->path = path;
    return true;
}

static bool take_lists(survey *s, arena *a, error *err)
{
    for (int part = 0; part < PART_COUNT && s->validation.count == 0; part++) {
        const char *path = arena_format(a, err, "%s/%s.txt", s->folder, part_names[part]);
        dataset *set = part == PART_TRAIN ? &s->training : &s->validation;
        if (!path || (file_exists(path) && !read_list(set, s, a, path, err))) return false;
        if (s->training.count == 0) break;
    }
    return true;
}

static bool take_folders(survey *s, arena *a, const name_list *images, error *err)
{
    int counts[PART_NONE + 1] = {0}, validating = PART_TRAIN + 1;
    for (int i = 0; i < images->count; i++) counts[part_of(s, images->items[i])]++;
    while (validating < PART_COUNT && counts[validating] == 0) validating++;
    for (int i = 0; i < images->count; i++) {
        int part = part_of(s, images->items[i]);
        dataset *set = !counts[PART_TRAIN] || part == PART_TRAIN ? &s->training
                       : part == validating && part != PART_NONE ? &s->validation
                                                                 : NULL;
        if (set && !add_image(set, a, images->items[i], err)) return false;
    }
    return true;
}

/* One image is drawn from each run of five or more, so every class's folder gives its share. */
static bool hold_out(survey *s, arena *a, error *err)
{
    enum { ONE_IN = 5, ENOUGH = 5000 };
    dataset *all = &s->training;
    int run = MIN(all->count, MAX(ONE_IN, all->count / ENOUGH)), kept = 0;
    for (int i = 0; i < all->count; i++) {
        if ((uint64_t)(i % run) != random_mix(0, (uint64_t)(i / run)) % (uint64_t)run)
            all->items[kept++] = all->items[i];
        else if (!add_image(&s->validation, a, all->items[i].path, err))
            return false;
    }
    all->listed = all->count = kept;
    return kept > 0 ||
           error_set(err, "%s: has one image to learn from\n  fix: add more", s->folder);
}

static bool split(survey *s, arena *a, const name_list *images, error *err)
{
    s->training.path = s->validation.path = s->folder;
    if (s->has_boxes && !take_lists(s, a, err)) return false;
    s->split = s->training.count ? SPLIT_BY_LISTS : SPLIT_BY_FOLDERS;
    if (s->training.count == 0 && !take_folders(s, a, images, err)) return false;
    s->left_out = MAX(0, images->count - s->training.count - s->validation.count);
    if (s->validation.count > 0) return true;
    s->split = SPLIT_AT_RANDOM;
    return hold_out(s, a, err);
}

static bool find_task(survey *s, arena *a, const name_list *images, error *err)
{
    for (int i = 0; i < images->count && !s->has_boxes; i++) {
        label_paths labels;
        if (!path_of_labels(&labels, a, images->items[i], err)) return false;
        s->has_boxes = file_exists(labels.beside) || (labels.apart && file_exists(labels.apart));
    }
    return true;
}

/* A .names file at the top, or the classes.txt that labelling tools leave there or among the
 * labels.
 */
static bool find_names_file(survey *s, arena *a, error *err)
{
    name_list places = {0}, top;
    label_paths labels;
    if (!folder_list(&top, a, s->folder, err) ||
        !path_of_labels(&labels, a, s->training.items[0].path, err))
        return false;
    for (int i = 0; i < top.count; i++) {
        const char *name = top.items[i];
        bool fits =
            !strcmp(name + path_stem_length(name), ".names") || !strcmp(name, "classes.txt");
        if (fits && !name_list_add(&places, a, folder_join(a, s->folder, name, err), err))
            return false;
    }
    const char *neighbours[] = {labels.beside, labels.apart};
    for (int i = 0; i < COUNT_OF(neighbours) && neighbours[i]; i++)
        if (!name_list_add(&places, a, path_beside(a, "classes.txt", neighbours[i], err), err))
            return false;
    for (int i = 0; i < places.count && !s->names_path; i++)
        if (file_exists(places.items[i])) s->names_path = places.items[i];
    return true;
}

static bool read_names(survey *s, arena *a, error *err)
{
    const char *yaml = folder_join(a, s->folder, "data.yaml", err);
    if (!yaml || !find_names_file(s, a, err)) return false;
    if (!s->names_path && file_exists(yaml)) {
        data_file data;
        if (!data_file_read(&data, a, yaml, err)) return false;
        for (int i = 0; i < data.listed_names.count; i++)
            if (!name_list_add(&s->names, a, data.listed_names.items[i], err)) return false;
        if (s->names.count) s->names_path = yaml;
        return true;
    }
    text_reader text;
    if (s->names_path && !text_open(&text, a, s->names_path, err)) return false;
    for (const char *name; s->names_path && (name = text_next_line(&text));)
        if (!name_list_add(&s->names, a, name, err)) return false;
    return true;
}

static bool read_boxes(survey *s, arena *a, error *err)
{
    if (!read_names(s, a, err)) return false;
    int limit = s->names.count ? s->names.count : DATASET_UNKNOWN_CLASSES;
    if (!dataset_label(&s->training, a, limit, err) ||
        !dataset_label(&s->validation, a, limit, err))
        return false;
    int classes = MAX(dataset_classes(&s->training), dataset_classes(&s->validation));
    while (s->names.count < classes)
        if (!name_list_add(&s->names, a, arena_format(a, err, "class %d", s->names.count), err))
            return false;
    return true;
}

/* Collects the names of the images' folders. Images of one folder come together. */
static bool read_classes(survey *s, dataset *set, arena *a, bool in_parts, error *err)
{
    int id = 0;
    for (dataset_item *item = set->items; item < set->items + set->count; item++) {
        const char *name = within(s, item->path);
        if (in_parts) name = strchr(name, '/') + 1;
        size_t length = strcspn(name, "/");
        if (!name[length])
            return error_set(err,
                             "%s: has no label file, and is in no class's folder\n"
                             "  fix: to detect, write a .txt file of `class x y w h` rows beside "
                             "each image; to classify, put each image in a folder named for its "
                             "class",
                             item->path);
        int tried = 0;
        for (; tried < s->names.count; tried++, id = (id + 1) % s->names.count)
            if (!strncmp(s->names.items[id], name, length) && !s->names.items[id][length]) break;
        if (tried == s->names.count) {
            id = s->names.count;
            if (!name_list_add(&s->names, a, arena_format(a, err, "%.*s", (int)length, name), err))
                return false;
        }
    }
    return true;
}

static bool read_class_folders(survey *s, arena *a, error *err)
{
    bool in_parts = true;
    for (int i = 0; i < s->training.count; i++)
        in_parts &= part_of(s, s->training.items[i].path) == PART_TRAIN;
    if (!read_classes(s, &s->training, a, in_parts, err) ||
        !read_classes(s, &s->validation, a, in_parts, err))
        return false;
    const dataset *sets[] = {&s->training, &s->validation};
    for (int i = 0; i < COUNT_OF(sets); i++) {
        const char *path = sets[i]->items[0].path, *below = within(s, path);
        const char *end = in_parts ? strchr(below, '/') : below - 1;
        if (!(s->class_roots[i] = arena_format(a, err, "%.*s", (int)(end - path), path)))
            return false;
    }
    return s->names.count > 1 ||
           error_set(err,
                     "%s: has no label files, and only one folder of images\n"
                     "  fix: to detect, write a .txt file of `class x y w h` rows beside each "
                     "image; to classify, make a folder for each class",
                     s->folder);
}

static bool is_grey(const image *im)
{
    for (const uint8_t *p = im->pixels; p < im->pixels + image_bytes(im); p += IMAGE_PIXEL_BYTES)
        if (p[0] != p[1] || p[0] != p[2]) return false;
    return true;
}

static int by_value(const void *first, const void *second)
{
    return *(const int *)first - *(const int *)second;
}

static bool measure_images(survey *s, error *err)
{
    enum { SAMPLE = 31 };
    int widths[SAMPLE], heights[SAMPLE], count = 0, tries = MIN(SAMPLE, s->training.count);
    error failure = {0};
    s->grey = true;
    for (int i = 0; i < tries; i++) {
        image im;
        const char *path = s->training.items[(int64_t)i * s->training.count / tries].path;
        if (!image_read(&im, path, 3, &failure)) continue;
        widths[count] = im.width;
        heights[count++] = im.height;
        s->grey = s->grey && is_grey(&im);
        image_free(&im);
    }
    if (count == 0) return error_set(err, "%s", failure.message);
    qsort(widths, (size_t)count, sizeof *widths, by_value);
    qsort(heights, (size_t)count, sizeof *heights, by_value);
    s->width = widths[count / 2];
    s->height = heights[count / 2];
    return true;
}

static bool find_images(name_list *images, survey *s, arena *a, const char *folder, error *err)
{
    char absolute[PATH_MAX];
    if (!folder_exists(folder) || !realpath(folder, absolute))
        return error_set(err, "%s: is not a folder\n  fix: give the one with the images", folder);
    s->folder = arena_format(a, err, "%s", absolute);
    if (!s->folder || !folder_find_images(images, a, s->folder, err)) return false;
    for (int i = 0; i < images->count; i++)
        if (strpbrk(images->items[i], "\r\n"))
            return error_set(err,
                             "%s: has a line break in it, so no list can hold it\n"
                             "  fix: rename it",
                             images->items[i]);
    return images->count > 0 ||
           error_set(err, "%s: holds no images\n  fix: give the folder with the images", folder);
}

bool survey_folder(survey *s, arena *a, const char *folder, error *err)
{
    *s = (survey){0};
    name_list images = {0};
    return find_images(&images, s, a, folder, err) && find_task(s, a, &images, err) &&
           split(s, a, &images, err) &&
           (s->has_boxes ? read_boxes(s, a, err) : read_class_folders(s, a, err)) &&
           measure_images(s, err);
}
