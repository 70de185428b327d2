#include "tasks/results.h"

#include "base/file.h"
#include "tasks/detect_json.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

typedef enum { FORM_COCO, FORM_BDD, FORM_IMAGENET, FORM_KITTI, FORM_VOC } results_form;

static const struct {
    const char *name, *stem, *extension;
} forms[] = {
    [FORM_COCO] = {"coco", "coco_results", "json"},
    [FORM_BDD] = {"bdd", "bdd_results", "json"},
    [FORM_IMAGENET] = {"imagenet", "imagenet-detection", "txt"},
    [FORM_KITTI] = {"kitti", "kitti_results", "txt"},
    [FORM_VOC] = {"voc", "comp4_det_test_", "txt"},
};

static const char *const bdd_names[] = {"bike",  "bus",           "car",          "motor", "person",
                                        "rider", "traffic light", "traffic sign", "train", "truck"};
static const char *const kitti_names[] = {"car", "pedestrian", "cyclist"};

/* A file is gathered in memory, so that it can be replaced whole. */
typedef struct {
    const char *path;
    FILE *stream;
    char *text;
    size_t size;
} results_file;

struct results {
    arena memory;
    results_request request;
    results_form form;
    results_file *files; /* one for each class in voc, and else one */
    int file_count;
    int64_t records, *categories;
};

static bool is_json(const results *r)
{
    return r->form == FORM_COCO || r->form == FORM_BDD;
}

static bool gather_file(results_file *f, const char *path, error *err)
{
    f->path = path;
    return path &&
           ((f->stream = open_memstream(&f->text, &f->size)) || error_set(err, "out of memory"));
}

static void drop_file(results_file *f)
{
    if (f->stream) fclose(f->stream);
    free(f->text);
    *f = (results_file){0};
}

static bool write_file(results_file *f, error *err)
{
    bool written =
        fflush(f->stream) == 0 && !ferror(f->stream)
            ? file_write_unsynced(f->path, f->text, f->size, err)
            : error_set(err, "%s: does not fit in memory\n  fix: list fewer images", f->path);
    drop_file(f);
    return written;
}

/* The file's name up to its first dot. For COCO it is a number: the one that starts that name, or
 * else the one that ends it, as in COCO_val2014_000000000042. */
static const char *image_id(results *r, const dataset_item *item, error *err)
{
    const char *name = basename(item->path), *end = name + strcspn(name, "."), *digits = end;
    if (r->form == FORM_IMAGENET) return arena_format(&r->memory, err, "%d", item->line);
    if (r->form == FORM_COCO && item->coco)
        return arena_format(&r->memory, err, "%" PRId64, item->coco->id);
    if (r->form != FORM_COCO) return arena_format(&r->memory, err, "%.*s", (int)(end - name), name);
    while (digits > name && isdigit((unsigned char)digits[-1])) digits--;
    if (isdigit((unsigned char)*name)) digits = name;
    if (digits < end) return arena_format(&r->memory, err, "%lld", strtoll(digits, NULL, 10));
    error_set(err,
              "%s:%d: %s has no number in its name, to be its image_id\n"
              "  fix: number the images, or write eval=voc in the .data file",
              r->request.set->path, item->line, item->path);
    return NULL;
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Sorts the texts. */
static const char *find_repeated(const char **texts, int count)
{
    qsort((void *)texts, (size_t)count, sizeof *texts, compare_texts);
    for (int i = 1; i < count; i++)
        if (strcmp(texts[i - 1], texts[i]) == 0) return texts[i];
    return NULL;
}

static bool check_ids(results *r, error *err)
{
    const dataset *set = r->request.set;
    const char **ids = ARENA_NEW(&r->memory, const char *, set->count, err);
    for (int i = 0; ids && i < set->count; i++)
        if (!(ids[i] = image_id(r, &set->items[i], err))) return false;
    const char *repeated = ids ? find_repeated(ids, set->count) : NULL;
    if (!repeated) return ids != NULL;
    return error_set(err,
                     "%s: two images would have the id %s in the %s results\n"
                     "  fix: give each a %s of its own, before the first dot",
                     set->path, repeated, forms[r->form].name,
                     r->form == FORM_COCO ? "number" : "name");
}

static const char *path_of(results *r, const char *suffix, error *err)
{
    const results_request *q = &r->request;
    char *path = arena_format(&r->memory, err, "%s/%s%s.%s", q->folder, q->stem, suffix,
                              forms[r->form].extension);
    if (path && r->form == FORM_VOC)
        for (char *slash = path + strlen(q->folder) + 1 + strlen(q->stem);
             (slash = strchr(slash, '/'));)
            *slash = '_';
    return path;
}

static bool open_files(results *r, error *err)
{
    const results_request *q = &r->request;
    int count = r->form == FORM_VOC ? q->classes : 1;
    const char **paths = ARENA_NEW(&r->memory, const char *, count, err);
    r->files = ARENA_NEW(&r->memory, results_file, count, err);
    if (!paths || !r->files) return false;
    r->file_count = count;
    if (r->form == FORM_KITTI) {
        const char *folder = arena_format(&r->memory, err, "%s/%s/data", q->folder, q->stem);
        return folder && file_make_folder(folder, err);
    }
    for (int i = 0; i < count; i++) {
        paths[i] = path_of(r, r->form == FORM_VOC ? q->names[i] : "", err);
        if (!gather_file(&r->files[i], paths[i], err)) return false;
    }
    const char *repeated = find_repeated(paths, count);
    if (repeated)
        return error_set(
            err, "%s: two classes would share this file\n  fix: give each a name of its own",
            repeated);
    if (is_json(r)) fputc('[', r->files->stream);
    return file_make_folder(q->folder, err);
}

/* Darknet gives fewer classes than COCO's the ids of its first ones. */
static bool number_categories(results *r, error *err)
{
    const results_request *q = &r->request;
    r->categories = coco_category_ids(q->set->coco, &r->memory, q->names, q->classes, err);
    for (int c = 0; r->categories && !q->set->coco && q->classes < 80 && c < q->classes; c++)
        r->categories[c] = coco_standard_category(c);
    return r->categories != NULL;
}

results *results_open(const results_request *request, error *err)
{
    arena memory = {0};
    results *r = ARENA_NEW(&memory, results, 1, err);
    if (!r) return NULL;
    *r = (results){.memory = memory, .request = *request};
    while (r->form < FORM_VOC && strcmp(request->form, forms[r->form].name) != 0) r->form++;
    if (!request->stem) r->request.stem = forms[r->form].stem;
    if (r->form == FORM_BDD && request->classes == COUNT_OF(bdd_names))
        r->request.names = bdd_names;
    if (r->form == FORM_KITTI && request->classes == COUNT_OF(kitti_names))
        r->request.names = kitti_names;
    if (check_ids(r, err) && (r->form != FORM_COCO || number_categories(r, err)) &&
        open_files(r, err))
        return r;
    results_close(r);
    return NULL;
}

void results_close(results *r)
{
    if (!r) return;
    for (int i = 0; i < r->file_count; i++) drop_file(&r->files[i]);
    arena memory = r->memory; /* `r` is in it */
    arena_free(&memory);
}

static bool write_record(results *r, const char *id, const detection *d, float width, float height)
{
    FILE *to = r->files[r->form == FORM_VOC ? d->class_id : 0].stream;
    const char *name = r->request.names[d->class_id];
    box b = d->bounds;
    float origin = r->form == FORM_VOC ? 1 : 0;
    float left = fmaxf(b.x - b.w / 2, 0) + origin, right = fminf(b.x + b.w / 2 + origin, width);
    float top = fmaxf(b.y - b.h / 2, 0) + origin, bottom = fminf(b.y + b.h / 2 + origin, height);
    if (is_json(r)) fputs(r->records++ ? ",\n" : "\n", to);
    bool whole = true;
    switch (r->form) {
    case FORM_COCO:
        fprintf(to,
                "{\"image_id\":%s, \"category_id\":%" PRId64
                ", \"bbox\":[%f, %f, %f, %f], \"score\":%f}",
                id, r->categories[d->class_id], left, top, right - left, bottom - top, d->score);
        break;
    case FORM_BDD:
        fputs("\t{\n\t\t\"name\":", to);
        whole = detect_json_write_string(to, id);
        fputs(",\n\t\t\"category\":", to);
        whole &= detect_json_write_string(to, name);
        fprintf(to, ",\n\t\t\"bbox\":[%f, %f, %f, %f],\n\t\t\"score\":%f\n\t}", left, top, right,
                bottom, d->score);
        break;
    case FORM_IMAGENET:
        fprintf(to, "%s %d %f %f %f %f %f\n", id, d->class_id + 1, d->score, left, top, right,
                bottom);
        break;
    case FORM_KITTI: /* with KITTI's marks for the 3D fields that are not known */
        fprintf(to, "%s -1 -1 -10 %f %f %f %f -1 -1 -1 -1000 -1000 -1000 -10 %f\n", name, left, top,
                right, bottom, d->score);
        break;
    case FORM_VOC:
        fprintf(to, "%s %f %f %f %f %f\n", id, d->score, left, top, right, bottom);
        break;
    }
    return whole;
}

bool results_add(results *r, const dataset_item *item, int width, int height, detection_list found,
                 error *err)
{
    const char *id = image_id(r, item, err);
    if (!id) return false;
    if (r->form == FORM_KITTI) {
        const char *suffix = arena_format(&r->memory, err, "/data/%s", id);
        if (!suffix || !gather_file(r->files, path_of(r, suffix, err), err)) return false;
    }
    for (int i = 0; i < found.count; i++)
        if (!write_record(r, id, &found.items[i], (float)width, (float)height))
            return error_set(err, "out of memory");
    return r->form != FORM_KITTI || write_file(r->files, err);
}

bool results_finish(results *r, error *err)
{
    if (is_json(r)) fputs("\n]\n", r->files->stream);
    for (int i = 0; i < r->file_count; i++)
        if (r->files[i].stream && !write_file(&r->files[i], err)) return false;
    return true;
}
