#include "data/classes.h"

#include "base/tally.h"
#include "base/text.h"
#include "data/folder.h"
#include "data/paths.h"

#include <stdlib.h>
#include <string.h>

static const char *class_folder(const data_file *data)
{
    if (data->train && folder_exists(data->train)) return data->train;
    return data->valid && folder_exists(data->valid) ? data->valid : NULL;
}

static const char **folder_names(const class_source *classes, arena *a, error *err)
{
    const char *folder = class_folder(classes->data);
    name_list names;
    if (!folder_list_folders(&names, a, folder, err)) return NULL;
    if (names.count == classes->count) return names.items;
    error_set(err,
              "%s: has %d folders, but %s has %d classes\n"
              "  fix: give the layer before [softmax] an output for each class's folder",
              folder, names.count, classes->cfg_path, classes->count);
    return NULL;
}

/* Darknet's ImageNet files go on past the 1000 classes that its .data file states. */
static const char **listed_names(const class_source *classes, const char *path, arena *a,
                                 error *err)
{
    bool stated = classes->data->classes == classes->count;
    return (stated ? names_read_first : names_read)(a, path, classes->count, classes->cfg_path,
                                                    err);
}

const char **classes_names(const class_source *classes, arena *a, error *err)
{
    const data_file *data = classes->data;
    const char *path = data->names ? data->names : data->labels;
    if (!path && class_folder(data)) return folder_names(classes, a, err);
    if (!path)
        error_warn(err, "%s: has no names= and leads to no folder, so the classes are numbered",
                   data->section.path);
    return listed_names(classes, path, a, err);
}

typedef struct {
    const char *text;
    size_t length;
    int class_id;
} label;

/* Sorted, since a million paths may have to be searched for a thousand labels. */
typedef struct {
    const char *path; /* that they came from */
    label *items;
    int count;
} label_index;

static int by_text(const void *first, const void *second)
{
    return strcmp(((const label *)first)->text, ((const label *)second)->text);
}

static bool index_labels(label_index *index, const class_source *classes, arena *a, error *err)
{
    const data_file *data = classes->data;
    const char *file = data->labels ? data->labels : data->names;
    *index = (label_index){file ? file : class_folder(data), .count = classes->count};
    if (!index->path) {
        error_set(err,
                  "%s: does not say how a path shows its class\n"
                  "  fix: add labels=FILE, with a line for each class that its images' "
                  "paths contain",
                  data->section.path);
        return false;
    }
    const char **texts = file ? listed_names(classes, file, a, err) : folder_names(classes, a, err);
    index->items = texts ? ARENA_NEW(a, label, index->count, err) : NULL;
    if (!index->items) return false;
    for (int i = 0; i < index->count; i++) index->items[i] = (label){texts[i], strlen(texts[i]), i};
    qsort(index->items, (size_t)index->count, sizeof(label), by_text);
    for (int i = 1; i < index->count; i++)
        if (by_text(&index->items[i - 1], &index->items[i]) == 0)
            return error_set(err, "%s: has `%s` twice\n  fix: give each class a label of its own",
                             index->path, index->items[i].text);
    return true;
}

/* The longest label that `text` starts with, or NULL. If the last label that is not above the text
 * is no prefix of it, only what the two share can still be one. */
static const label *label_at(const label_index *index, const char *text)
{
    int end = index->count;
    for (size_t length = strlen(text); length > 0;) {
        for (int low = 0; low < end;) {
            int middle = low + (end - low) / 2;
            if (strncmp(index->items[middle].text, text, length) <= 0)
                low = middle + 1;
            else
                end = middle;
        }
        if (end == 0) return NULL;
        const label *nearest = &index->items[--end];
        size_t shared = 0;
        while (shared < length && nearest->text[shared] == text[shared]) shared++;
        if (shared == nearest->length) return nearest;
        length = shared;
    }
    return NULL;
}

static const label *label_named(const label_index *index, const char *name)
{
    const label *found = label_at(index, name);
    return found && !name[found->length] ? found : NULL;
}

typedef struct {
    const label *first, *second;
} label_match;

/* A label that lies within a longer one, as cat does in bobcat, does not count. */
static label_match match_labels(const label_index *index, const char *path)
{
    label_match match = {0};
    for (const char *at = path, *covered = path; *at && !match.second; at++) {
        const label *found = label_at(index, at);
        if (!found || at + found->length <= covered) continue;
        covered = at + found->length;
        if (found != match.first) *(match.first ? &match.second : &match.first) = found;
    }
    return match;
}

/* The length of the folders that all the paths start with. */
static size_t shared_folders(const name_list *paths)
{
    const char *first = paths->items[0];
    size_t length = strlen(first);
    for (int i = 1; i < paths->count; i++)
        while (strncmp(paths->items[i], first, length) != 0) length--;
    while (length > 0 && first[length - 1] != '/') length--;
    return length;
}

/* Looks at each path from `skipped` on. Returns whether any has two labels. */
static bool label_paths_from(dataset *set, tally *faults, const name_list *written, size_t skipped,
                             const label_index *index)
{
    bool ambiguous = false;
    *faults = (tally){0};
    for (int i = 0; i < set->count; i++) {
        const char *path = written->items[i];
        label_match match = match_labels(index, path + skipped);
        int line = set->items[i].line;
        ambiguous |= match.second != NULL;
        if (!match.first)
            tally_add(faults, "%s:%d: %.200s has no label in it", set->path, line, path);
        else if (match.second)
            tally_add(faults, "%s:%d: %.200s has both `%s` and `%s` in it", set->path, line, path,
                      match.first->text, match.second->text);
        else
            set->items[i].class_id = match.first->class_id;
    }
    return ambiguous;
}

static bool add_item(dataset *set, arena *a, dataset_item item, error *err)
{
    dataset_item *added = item.path ? ARENA_PUSH(a, set->items, set->count, err) : NULL;
    if (added) *added = item;
    return added != NULL;
}

/* A folder that all paths share, such as cats_and_dogs, cannot be what tells them apart. */
static bool read_list(dataset *set, arena *a, const char *data_path, const label_index *index,
                      error *err)
{
    text_reader list;
    name_list written = {0};
    if (!text_open(&list, a, set->path, err)) return false;
    for (const char *text; (text = text_next_line(&list));) {
        dataset_item item = {path_resolve(a, text, set->path, data_path, err), .line = list.line};
        if (!add_item(set, a, item, err) || !name_list_add(&written, a, text, err)) return false;
    }
    if (written.count == 0) return true;
    tally faults;
    if (label_paths_from(set, &faults, &written, 0, index))
        label_paths_from(set, &faults, &written, shared_folders(&written), index);
    if (faults.count == 0) return true;
    tally_fail(&faults, err);
    return error_append(err,
                        "\n  fix: exactly one label of %s must occur in each path; or give a "
                        "folder, with a folder for each class, in place of the list",
                        index->path);
}

static bool read_class_folder(dataset *set, arena *a, const char *path, const char *name,
                              const label_index *index, error *err)
{
    name_list images = {0};
    if (!folder_find_images(&images, a, path, err) ||
        (images.count == 0 && !folder_find_arrays(&images, a, path, err)))
        return false;
    const label *found = label_named(index, name);
    if (images.count == 0) return true;
    if (!found)
        return error_set(err,
                         "%s: is not one of the classes in %s\n"
                         "  fix: rename or move it, or list the folders' names in a labels= file",
                         path, index->path);
    for (int i = 0; i < images.count; i++)
        if (!add_item(set, a, (dataset_item){images.items[i], .class_id = found->class_id}, err))
            return false;
    return true;
}

static bool read_folder(dataset *set, arena *a, const label_index *index, error *err)
{
    name_list names;
    tally loose = {0};
    if (!folder_list(&names, a, set->path, err)) return false;
    for (int i = 0; i < names.count; i++) {
        const char *path = folder_join(a, set->path, names.items[i], err);
        if (!path) return false;
        if (folder_exists(path)) {
            if (!read_class_folder(set, a, path, names.items[i], index, err)) return false;
        } else if (path_is_image(path)) {
            tally_add(&loose, "  %s", path);
        }
    }
    tally_warn(&loose, set->path, "skipped images that are in no class's folder", err);
    return true;
}

bool classes_read(dataset *set, arena *a, const char *path, const class_source *classes, error *err)
{
    *set = (dataset){.path = path};
    label_index index;
    if (!index_labels(&index, classes, a, err) ||
        !(folder_exists(path) ? read_folder(set, a, &index, err)
                              : read_list(set, a, classes->data->section.path, &index, err)))
        return false;
    set->listed = set->count;
    return set->count > 0 ||
           error_set(err,
                     "%s: has no images\n"
                     "  fix: give a list of paths, or a folder with a folder for each class",
                     path);
}

static bool read_leaves(dataset *set, arena *a, const class_source *classes, error *err)
{
    const char *path = classes->data->leaves;
    bool *leaves = ARENA_NEW(a, bool, classes->count, err);
    label_index index;
    text_reader list;
    error quiet = {0}; /* the labels' warnings have been given */
    if (!index_labels(&index, classes, a, &quiet)) return error_set(err, "%s", quiet.message);
    if (!leaves || !text_open(&list, a, path, err)) return false;
    tally unknown = {0};
    for (const char *name; (name = text_next_line(&list));) {
        const label *found = label_named(&index, name);
        if (found) {
            leaves[found->class_id] = true;
            set->leaves = leaves;
        } else {
            tally_add(&unknown, "  %s:%d: %.200s", path, list.line, name);
        }
    }
    if (!set->leaves)
        return error_set(err,
                         "%s: names no class\n  fix: write on each line one of the labels of %s",
                         path, index.path);
    tally_warn(&unknown, path, "skipped lines that are no class's label", err);
    return true;
}

bool classes_read_scored(dataset *set, arena *a, const class_source *classes, error *err)
{
    const char *path = data_file_scoring_list(classes->data, err);
    return path && classes_read(set, a, path, classes, err) &&
           (!classes->data->leaves || read_leaves(set, a, classes, err));
}
