#include "data/dataset.h"

#include "base/file.h"
#include "base/text.h"
#include "data/labels.h"
#include "data/paths.h"

static bool read_list(dataset *set, arena *a, const data_file *data, error *err)
{
    const char *data_path = data ? data->section.path : NULL;
    set->skips_bad_labels = data && data->bad_labels == BAD_LABELS_SKIP;
    text_reader list;
    if (!text_open(&list, a, set->path, err)) return false;
    for (const char *written; (written = text_next_line(&list));) {
        dataset_item *item = ARENA_PUSH(a, set->items, set->count, err);
        if (!item) return false;
        item->line = list.line;
        item->path = path_resolve(a, written, set->path, data_path, err);
        if (!item->path) return false;
    }
    set->listed = set->count;
    if (set->count > 0) return true;
    return error_set(err, "%s: lists no image\n  fix: write the path of one image on each line",
                     set->path);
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
    return read_list(set, a, data, err) && dataset_label(set, a, classes, err);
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
    label_reader labels = {.classes = classes, .skips_errors = set->skips_bad_labels};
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
    label_reader labels = {.classes = classes, .skips_errors = set->skips_bad_labels};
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
