#include "data/dataset.h"

#include "base/file.h"
#include "base/text.h"
#include "data/labels.h"
#include "data/paths.h"

static bool add_item(dataset *set, arena *a, dataset_item item, error *err)
{
    dataset_item *added = item.path ? ARENA_PUSH(a, set->items, set->count, err) : NULL;
    if (added) *added = item;
    return added != NULL;
}

static bool add_lines(dataset *set, arena *a, const char *path, const data_file *data, error *err)
{
    text_reader list;
    if (!text_open(&list, a, path, err)) return false;
    for (const char *written; (written = text_next_line(&list));) {
        const char *found = path_resolve(a, written, path, data ? data->section.path : NULL, err);
        if (!add_item(set, a, (dataset_item){found, .line = path == set->path ? list.line : 0},
                      err))
            return false;
    }
    return true;
}

static bool add_folder(dataset *set, arena *a, const char *folder, error *err)
{
    name_list paths = {0};
    if (!folder_find_images(&paths, a, folder, err)) return false;
    for (int i = 0; i < paths.count; i++)
        if (!add_item(set, a, (dataset_item){.path = paths.items[i]}, err)) return false;
    return paths.count > 0 ||
           error_set(err, "%s: holds no images\n  fix: give the folder with the images", folder);
}

/* The first of the usual places that has one of the first few images. COCO's own
 * annotations/instances_val2017.json goes with val2017/. */
static const char *find_coco_images(const coco_file *file, arena *a, error *err)
{
    enum { TRIES = 16 };
    static const struct {
        const char *folder;
        bool has_split;
    } places[] = {{"", false},          {"", true},        {"images/", true},    {"../", true},
                  {"../images/", true}, {"images", false}, {"../images", false}, {"../", false}};
    const char *name = basename(file->path),
               *split = strrchr(name, '_') ? strrchr(name, '_') + 1 : name;
    for (int p = 0; p < COUNT_OF(places); p++) {
        const char *folder = arena_format(a, err, "%s%.*s", places[p].folder,
                                          places[p].has_split ? path_stem_length(split) : 0, split);
        if (!folder || !(folder = path_beside(a, folder, file->path, err))) return NULL;
        for (int i = 0; i < MIN(file->image_count, TRIES); i++) {
            const char *written = file->images[i].file_name;
            const char *path = *written == '/' ? written : folder_join(a, folder, written, err);
            if (!path || file_exists(path)) return path ? folder : NULL;
        }
    }
    error_set(err,
              "%s: its images, such as %.200s, are in none of the usual folders near it\n  fix: "
              "name this file as train= or valid= in a .data file, and their folder as images=",
              file->path, file->images->file_name);
    return NULL;
}

static bool add_coco(dataset *set, arena *a, const data_file *data, error *err)
{
    coco_file *file = ARENA_NEW(a, coco_file, 1, err);
    if (!file || !coco_read(file, a, set->path, err)) return false;
    set->coco = file;
    const char *folder = data && data->images ? data->images : find_coco_images(file, a, err);
    for (const coco_image *im = file->images; folder && im < file->images + file->image_count;
         im++) {
        const char *path =
            *im->file_name == '/' ? im->file_name : folder_join(a, folder, im->file_name, err);
        if (path) path = path_resolve(a, path, NULL, NULL, err);
        if (!add_item(set, a, (dataset_item){path, im->line, .coco = im}, err)) return false;
    }
    return folder != NULL;
}

static bool add_part(dataset *set, arena *a, const char *path, const data_file *data, error *err)
{
    if (folder_exists(path)) return add_folder(set, a, path, err);
    return path == set->path && path_is_coco(path) ? add_coco(set, a, data, err)
                                                   : add_lines(set, a, path, data, err);
}

static bool read_list(dataset *set, arena *a, const data_file *data, error *err)
{
    set->skips_bad_labels = data && data->bad_labels == BAD_LABELS_SKIP;
    name_list parts = !data                      ? (name_list){0}
                      : set->path == data->train ? data->train_parts
                                                 : data->valid_parts;
    if (!add_part(set, a, set->path, data, err)) return false;
    for (int i = 1; i < parts.count; i++)
        if (!add_part(set, a, parts.items[i], data, err)) return false;
    set->listed = set->count;
    return set->count > 0 ||
           error_set(err, "%s: lists no image\n  fix: write the path of one image on each line",
                     set->path);
}

/* Turns the regions' categories into classes. */
static bool number_regions(const coco_file *file, arena *a, const data_file *data, int classes,
                           error *err)
{
    const char **names = data ? data_file_names(data, a, classes, "", &(error){0}) : NULL;
    const int *matches = coco_match_classes(file, a, names, classes, err);
    for (const coco_image *im = file->images; matches && im < file->images + file->image_count;
         im++)
        for (int i = 0; i < im->region_count; i++)
            im->regions[i].class_id = matches[im->regions[i].class_id];
    return matches != NULL;
}

/* An image that does not exist gets no boxes here, and is dropped when the others are decoded. */
static bool read_labels(dataset *set, arena *a, label_reader *labels, error *err)
{
    tally absent = {0};
    for (int i = 0; i < set->count; i++) {
        dataset_item *item = &set->items[i];
        if (!file_exists(item->path))
            tally_add(&absent, "%s:%d: there is no file %.200s", set->path, item->line, item->path);
        else if (!labels_read(item, a, labels, err))
            return false;
        error_progress(err, "labels", i + 1, set->count);
    }
    if (absent.count <= set->count / 2) return true;
    tally_fail(&absent, err);
    return error_append(err, "\n  fix: give each image's path in full, or from the working folder, "
                             "the list's folder or the .data file's");
}

static bool fail_without_boxes(const dataset *set, arena *a, error *err)
{
    label_paths paths;
    if (set->coco)
        return error_set(err, "%s: has no boxes\n  fix: give the file with the \"annotations\"",
                         set->path);
    if (!path_of_labels(&paths, a, set->items[0].path, err)) return false;
    return error_set(err,
                     "%s: none of these %d images has a box\n"
                     "  fix: write rows of `class x y w h`; those of the first belong in %s%s%s",
                     set->path, set->count, paths.beside, paths.apart ? " or " : "",
                     paths.apart ? paths.apart : "");
}

bool dataset_read(dataset *set, arena *a, const char *list_path, const data_file *data, int classes,
                  error *err)
{
    *set = (dataset){.path = list_path};
    return read_list(set, a, data, err) &&
           (!set->coco || number_regions(set->coco, a, data, classes, err)) &&
           dataset_label(set, a, classes, err);
}

bool dataset_read_mapped(dataset *set, arena *a, const char *list_path, const data_file *data,
                         int classes, cfg_ints map, error *err)
{
    if (!dataset_read(set, a, list_path, data, map.count ? map.count : classes, err)) return false;
    for (dataset_item *item = set->items; map.count && item < set->items + set->count; item++)
        for (labelled_box *b = item->boxes; b < item->boxes + item->box_count; b++)
            b->class_id = map.items[b->class_id];
    return true;
}

bool dataset_label(dataset *set, arena *a, int classes, error *err)
{
    label_reader labels = {
        .classes = classes, .skips_errors = set->skips_bad_labels, .list_path = set->path};
    if (!read_labels(set, a, &labels, err)) return false;
    if (dataset_most_boxes(set) == 0) {
        if (labels.errors.count == 0) return fail_without_boxes(set, a, err);
        labels.skips_errors = false; /* nothing would be left */
    }
    if (labels_report(&labels, set->path, err)) return true;
    if (dataset_most_boxes(set) > 0)
        error_append(err, "\nTo skip such rows, add bad_labels=skip to the .data file.");
    return false;
}

bool dataset_read_boxes(dataset *set, arena *a, const char *list_path, const data_file *data,
                        int classes, error *err)
{
    *set = (dataset){.path = list_path};
    if (!read_list(set, a, data, err)) return false;
    label_reader labels = {
        .classes = classes, .skips_errors = set->skips_bad_labels, .list_path = set->path};
    for (int i = 0; i < set->count; i++)
        if (!labels_read(&set->items[i], a, &labels, err)) return false;
    return labels_report(&labels, list_path, err);
}

bool dataset_read_paths(dataset *set, arena *a, const char *list_path, const data_file *data,
                        error *err)
{
    *set = (dataset){.path = list_path};
    return read_list(set, a, data, err);
}

int dataset_most_boxes(const dataset *set)
{
    int most = 0;
    for (int i = 0; i < set->count; i++) most = MAX(most, set->items[i].box_count);
    return most;
}

int *dataset_count_boxes(const dataset *set, arena *a, int classes, error *err)
{
    int *counts = ARENA_NEW(a, int, classes, err);
    for (const dataset_item *item = set->items; counts && item < set->items + set->count; item++)
        for (int i = 0; i < item->box_count; i++) counts[item->boxes[i].class_id]++;
    return counts;
}

int dataset_classes(const dataset *set)
{
    int classes = 0;
    for (const dataset_item *item = set->items; item < set->items + set->count; item++)
        for (int i = 0; i < item->box_count; i++)
            classes = MAX(classes, item->boxes[i].class_id + 1);
    return classes;
}
