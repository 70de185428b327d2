/* What wrappers do with predictions: suppression, ranking, names and JSON. */
#include "api/classic_support.h"

#include "base/text.h"
#include "data/data_file.h"
#include "math/overlap.h"
#include "tasks/detect_json.h"

#include <stdlib.h>
#include <string.h>

enum { BY_OBJECTNESS = -1 };

/* A wrapper may pass the length of its own list of names. */
static int usable_classes(const classic_detection *dets, int count, int classes)
{
    return dets && count > 0 ? MIN(classes, dets->classes) : 0;
}

/* `sort_class` holds each one's old place meanwhile, which makes the sort stable. */
static int compare_in_array(const void *first, const void *second, void *context)
{
    const classic_detection *a = first, *b = second;
    int classes = *(const int *)context;
    int order = classes == BY_OBJECTNESS
                    ? detection_compare_scores(&a->objectness, &b->objectness, 1)
                    : detection_compare_scores(a->prob, b->prob, classes);
    return order ? order : a->sort_class - b->sort_class;
}

static void sort_array(classic_detection *dets, int count, int classes)
{
    for (int i = 0; i < count; i++) dets[i].sort_class = i;
    qsort_r(dets, (size_t)count, sizeof *dets, compare_in_array, &classes);
    for (int i = 0; i < count; i++) dets[i].sort_class = MAX(classes - 1, BY_OBJECTNESS);
}

typedef struct {
    box bounds;
    float *score; /* in its detection */
} entry;

static int stronger_first(const void *first, const void *second)
{
    const entry *a = first, *b = second;
    int order = detection_compare_scores(a->score, b->score, 1);
    return order ? order : (a->score > b->score) - (a->score < b->score);
}

/* Zeroes the losers' scores. */
static void suppress(entry *entries, int count, suppression_rule rule, float limit)
{
    qsort(entries, (size_t)count, sizeof *entries, stronger_first);
    for (int i = 0, kept = 0; i < count; i++) {
        int rival = 0;
        while (rival < kept &&
               !box_suppresses(rule, entries[rival].bounds, entries[i].bounds, limit))
            rival++;
        if (rival < kept)
            *entries[i].score = 0;
        else
            entries[kept++] = entries[i];
    }
}

static void suppress_array(classic_detection *dets, int count, int classes, suppression_rule rule,
                           float limit, error *err)
{
    if (!dets || count < 1) return;
    entry *entries = malloc((size_t)count * sizeof *entries);
    if (!entries) {
        error_set(err, "no memory to suppress %d detections\n  fix: raise the threshold", count);
        classic_fail(err);
        return;
    }
    sort_array(dets, count, classes);
    for (int c = 0; c < (classes == BY_OBJECTNESS ? 1 : classes); c++) {
        int listed = 0;
        for (classic_detection *d = dets; d < dets + count; d++) {
            float *score = classes == BY_OBJECTNESS ? &d->objectness : &d->prob[c];
            if (*score != 0) entries[listed++] = (entry){d->bbox, score};
        }
        suppress(entries, listed, rule, limit);
    }
    free(entries);
}

void do_nms_sort(classic_detection *dets, int count, int classes, float thresh)
{
    suppress_array(dets, count, usable_classes(dets, count, classes), (suppression_rule){0}, thresh,
                   &(error)CLASSIC_ERROR);
}

void diounms_sort(classic_detection *dets, int count, int classes, float thresh, int kind,
                  float beta)
{
    enum { NONE, GREEDY, DIOU };
    suppression_rule rule = {kind == GREEDY || kind == DIOU, kind == GREEDY ? 0.6f : beta};
    suppress_array(dets, count, usable_classes(dets, count, classes), rule,
                   kind == NONE ? INFINITY : thresh, &(error)CLASSIC_ERROR);
}

void do_nms_obj(classic_detection *dets, int count, int classes, float thresh)
{
    suppress_array(dets, count, BY_OBJECTNESS, (suppression_rule){0}, thresh,
                   &(error)CLASSIC_ERROR);
    classes = usable_classes(dets, count, classes);
    for (int i = 0; i < count; i++)
        for (int c = 0; c < classes && dets[i].objectness == 0; c++) dets[i].prob[c] = 0;
}

static bool list_shown(detection_list *list, arena *a, const classic_detection *dets, int count,
                       int classes, const char *const *names, error *err)
{
    const float least = 0.005f;
    for (int i = 0; i < count; i++)
        for (int c = 0; c < classes; c++) {
            if (dets[i].prob[c] <= least || detection_is_hidden(names[c])) continue;
            detection *added = ARENA_PUSH(a, list->items, list->count, err);
            if (!added) return false;
            *added = (detection){dets[i].bbox, dets[i].prob[c], c, i};
        }
    return true;
}

char *detection_to_json(const classic_detection *dets, int count, int classes,
                        const char *const *names, long long frame_id, const char *filename)
{
    error err = CLASSIC_ERROR;
    arena memory = {0};
    json_frame frame = {frame_id, .path = filename};
    char *text = NULL;
    size_t size = 0;
    FILE *stream = names ? open_memstream(&text, &size) : NULL;
    bool whole = stream &&
                 list_shown(&frame.found, &memory, dets, count,
                            usable_classes(dets, count, classes), names, &err) &&
                 detect_json_write_frame(stream, &frame, names) && !ferror(stream);
    whole = stream && fclose(stream) == 0 && whole;
    arena_free(&memory);
    if (whole) return text;
    free(text);
    error_set(&err,
              names ? "out of memory" : "the names are NULL\n  fix: give those of get_metadata");
    classic_fail(&err);
    return NULL;
}

/* Places beyond `count` get -1. */
void top_k(const float *values, int count, int k, int *indices)
{
    for (int place = 0; place < k; place++) indices[place] = -1;
    for (int i = 0; values && i < count; i++) {
        int place = MIN(i, k);
        for (; place > 0 && values[i] > values[indices[place - 1]]; place--)
            if (place < k) indices[place] = indices[place - 1];
        if (place < k) indices[place] = i;
    }
}

static const char *find_names_file(const data_file *data, error *err)
{
    if (data->names || data->labels) return data->names ? data->names : data->labels;
    error_set(err, "%s: names no file of class names\n  fix: add names=FILE", data->section.path);
    return NULL;
}

/* A list may have more names than `classes`, as ImageNet's has. */
static bool read_names(cfg_words *names, arena *a, const char *data_path, error *err)
{
    data_file data;
    text_reader text;
    const char *path =
        data_file_read(&data, a, data_path, err) ? find_names_file(&data, err) : NULL;
    if (!path || !text_open(&text, a, path, err)) return false;
    for (const char *name;
         (!data.classes || names->count < data.classes) && (name = text_next_line(&text));) {
        const char **added = ARENA_PUSH(a, names->items, names->count, err);
        if (!added) return false;
        *added = name;
    }
    return names->count >= data.classes ||
           error_set(err,
                     "%s: has %d names, but %s has classes=%d\n  fix: use the names that go with "
                     "this network, one a line",
                     path, names->count, data_path, data.classes);
}

classic_metadata get_metadata(const char *data_path)
{
    error err = CLASSIC_ERROR;
    arena memory = {0};
    cfg_words names = {0};
    classic_metadata meta = {0};
    bool read = read_names(&names, &memory, data_path ? data_path : "", &err);
    if (read) meta.names = (char **)calloc((size_t)names.count + 1, sizeof *meta.names);
    while (meta.names && meta.classes < names.count &&
           (meta.names[meta.classes] = strdup(names.items[meta.classes])))
        meta.classes++;
    if (read && meta.classes < names.count) read = error_set(&err, "out of memory");
    if (!read) classic_fail(&err);
    arena_free(&memory);
    return meta;
}

void free_ptrs(void **pointers, int count)
{
    for (int i = 0; pointers && i < count; i++) free(pointers[i]);
    free((void *)pointers);
}
