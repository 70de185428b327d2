/* A tree of a whole file would take ten times its size. So the outermost brackets are stepped
 * through here, and the JSON library is given one record at a time. */
#include "data/coco.h"

#include "base/file.h"
#include "base/tally.h"
#include "base/text.h"
#include "data/paths.h"

#include <inttypes.h>
#include <jansson.h>
#include <limits.h>
#include <stdlib.h>

/* A region whose ids are yet to be looked up. */
typedef struct {
    coco_region region;
    json_int_t image, category;
} loose_region;

typedef struct {
    coco_file *file;
    arena *memory, scratch;
    error *err;
    const char *at, *end;
    int line; /* on which the last value began */
    const char *counted;
    loose_region *regions;
    int region_count;
} reader;

typedef bool record_reader(reader *r, json_t *record);

bool path_is_coco(const char *path)
{
    return strcasecmp(path + path_stem_length(path), ".json") == 0;
}

static void skip_space(reader *r)
{
    r->at += strspn(r->at, " \t\r\n");
    for (; r->counted < r->at; r->counted++) r->line += *r->counted == '\n';
}

static bool accept(reader *r, char mark)
{
    skip_space(r);
    bool found = *r->at == mark;
    r->at += found;
    return found;
}

static bool fail(const reader *r, const char *cause, const char *fix)
{
    return error_set(r->err, "%s:%d: %s\n  fix: %s", r->file->path, r->line, cause, fix);
}

static bool fail_as_json(const reader *r, const char *cause)
{
    return fail(r, r->at >= r->end ? "ends too soon" : cause,
                "save it again, whole, as JSON in UTF-8");
}

static json_t *next_value(reader *r)
{
    json_error_t fault;
    skip_space(r);
    json_t *value = json_loadb(r->at, (size_t)MIN(r->end - r->at, INT_MAX),
                               JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, &fault);
    r->at += fault.position;
    if (value) return value;
    r->line += MAX(fault.line - 1, 0);
    fail_as_json(r, fault.text);
    return NULL;
}

/* After its opening bracket. */
static bool read_array(reader *r, record_reader *read)
{
    if (accept(r, ']')) return true;
    do {
        json_t *record = next_value(r);
        bool sound = record && (!read || read(r, record));
        json_decref(record);
        if (!sound) return false;
    } while (accept(r, ','));
    return accept(r, ']') || fail_as_json(r, "a comma or ] is missing");
}

/* Tables of floats write 7 as 7.0. */
static bool read_id(json_int_t *id, const json_t *record, const char *key)
{
    const json_t *value = json_object_get(record, key);
    double real = json_real_value(value);
    bool is_whole = json_is_real(value) && real == floor(real) && fabs(real) < 0x1p53;
    *id = is_whole ? (json_int_t)real : json_integer_value(value);
    return is_whole || json_is_integer(value);
}

static bool read_image(reader *r, json_t *record)
{
    json_int_t id = 0;
    const char *name = NULL;
    double width = 0, height = 0;
    if (!read_id(&id, record, "id") ||
        json_unpack(record, "{ss sF sF}", "file_name", &name, "width", &width, "height", &height) !=
            0 ||
        fmin(width, height) < 1 || fmax(width, height) > INT_MAX)
        return fail(r, "an image lacks a field, or has a wrong one",
                    "give it a whole number as id, a file_name, a width and a height");
    coco_image *added = ARENA_PUSH(r->memory, r->file->images, r->file->image_count, r->err);
    if (added)
        *added = (coco_image){id, arena_format(r->memory, r->err, "%s", name), (int)width,
                              (int)height, .line = r->line};
    return added && added->file_name;
}

static bool read_category(reader *r, json_t *record)
{
    json_int_t id = 0;
    const char *name = NULL;
    if (!read_id(&id, record, "id") || json_unpack(record, "{ss}", "name", &name) != 0)
        return fail(r, "a category lacks a field, or has a wrong one",
                    "give it a whole number as id, and a name");
    coco_category *added =
        ARENA_PUSH(r->memory, r->file->categories, r->file->category_count, r->err);
    char *copy = added ? arena_format(r->memory, r->err, "%s", name) : NULL;
    if (copy) *added = (coco_category){id, .name = text_trim(copy)};
    return copy != NULL;
}

static coco_region *read_region(reader *r, json_t *record)
{
    loose_region *added = ARENA_PUSH(&r->scratch, r->regions, r->region_count, r->err);
    if (!added) return NULL;
    pixel_box *b = &added->region.bounds;
    if (!read_id(&added->image, record, "image_id") ||
        !read_id(&added->category, record, "category_id") ||
        json_unpack(record, "{s[FFFF!]}", "bbox", &b->left, &b->top, &b->width, &b->height) != 0) {
        fail(r, "a box lacks a field, or has a wrong one",
             "give it whole numbers as image_id and category_id, and a bbox of left, top, width "
             "and height");
        return NULL;
    }
    added->region.area = b->width * b->height;
    added->region.line = r->line;
    return &added->region;
}

static bool read_annotation(reader *r, json_t *record)
{
    coco_region *region = read_region(r, record);
    const json_t *area = json_object_get(record, "area"),
                 *crowd = json_object_get(record, "iscrowd");
    if (region && (json_is_string(area) || json_is_string(crowd)))
        return fail(r, "area or iscrowd is text", "write it without quotes");
    if (region && json_is_number(area)) region->area = json_number_value(area);
    if (region) region->crowd = json_is_true(crowd) || json_number_value(crowd) != 0;
    return region != NULL;
}

static bool read_result(reader *r, json_t *record)
{
    coco_region *region = read_region(r, record);
    return region && (json_unpack(record, "{sF}", "score", &region->score) == 0 ||
                      fail(r, "a result has no score", "give each one a number as score"));
}

static bool read_member(reader *r)
{
    json_t *key = next_value(r);
    if (!key) return false;
    const char *name = json_is_string(key) ? json_string_value(key) : "";
    record_reader *read = strcmp(name, "images") == 0        ? read_image
                          : strcmp(name, "annotations") == 0 ? read_annotation
                          : strcmp(name, "categories") == 0  ? read_category
                                                             : NULL;
    json_decref(key);
    if (!accept(r, ':')) return fail_as_json(r, "a colon is missing");
    if (accept(r, '[')) return read_array(r, read);
    json_t *other = next_value(r);
    bool sound = other != NULL;
    json_decref(other);
    return sound;
}

static bool start(reader *r, char bracket, const char *expected)
{
    size_t size = 0;
    if (!(r->at = file_read(&r->scratch, r->file->path, &size, r->err))) return false;
    r->end = r->at + size;
    if (strncmp(r->at, "\xEF\xBB\xBF", 3) == 0) r->at += 3;
    r->counted = r->at;
    r->line = 1;
    return accept(r, bracket) || fail(r, "is not the COCO file that belongs here", expected);
}

static bool is_over(reader *r)
{
    skip_space(r);
    return r->at == r->end || fail_as_json(r, "goes on after its last bracket");
}

/* Both kinds of record start with their ids. */
static int by_id(const void *first, const void *second)
{
    int64_t a = *(const int64_t *)first, b = *(const int64_t *)second;
    return (a > b) - (a < b);
}

static bool sort_by_id(const reader *r, void *records, int count, size_t size, const char *noun)
{
    if (count == 0)
        return error_set(r->err,
                         "%s: has no %s\n  fix: give COCO annotations, with \"images\", "
                         "\"annotations\" and \"categories\"",
                         r->file->path, noun);
    qsort(records, (size_t)count, size, by_id);
    for (char *at = (char *)records + size; --count > 0; at += size)
        if (by_id(at - size, at) == 0)
            return error_set(r->err, "%s: two %s have the id %" PRId64 "\n  fix: give each its own",
                             r->file->path, noun, *(int64_t *)at);
    return true;
}

/* Turns the ids into indices. With `strays`, a region of no category is counted and gets -1. */
static bool look_up(const reader *r, loose_region *loose, tally *strays)
{
    const coco_file *f = r->file;
    coco_image *im =
        bsearch(&(int64_t){loose->image}, f->images, (size_t)f->image_count, sizeof *im, by_id);
    coco_category *category = bsearch(&(int64_t){loose->category}, f->categories,
                                      (size_t)f->category_count, sizeof *category, by_id);
    if (!im || (!category && !strays))
        return error_set(r->err,
                         "%s:%d: no %s has the id %lld\n"
                         "  fix: remove the box, or use an id of the annotations' own list",
                         f->path, loose->region.line, im ? "category" : "image",
                         im ? loose->category : loose->image);
    loose->image = im - f->images;
    loose->region.class_id = category ? (int)(category - f->categories) : -1;
    if (!category) tally_add(strays, "  line %d: %lld", loose->region.line, loose->category);
    if (category && !strays) category->is_used = true;
    im->region_count += category != NULL;
    return true;
}

static bool deal_regions(const reader *r, tally *strays)
{
    const coco_file *f = r->file;
    for (int i = 0; i < r->region_count; i++)
        if (!look_up(r, &r->regions[i], strays)) return false;
    coco_region *next = ARENA_NEW(r->memory, coco_region, r->region_count, r->err);
    if (!next) return false;
    for (coco_image *im = f->images; im < f->images + f->image_count; im++) {
        im->regions = next;
        next += im->region_count;
        im->region_count = 0;
    }
    for (int i = 0; i < r->region_count; i++) {
        coco_image *im = &f->images[r->regions[i].image];
        if (r->regions[i].region.class_id >= 0)
            im->regions[im->region_count++] = r->regions[i].region;
    }
    return true;
}

static bool read_members(reader *r)
{
    if (accept(r, '}')) return true;
    while (read_member(r))
        if (!accept(r, ',')) return accept(r, '}') || fail_as_json(r, "a comma or } is missing");
    return false;
}

bool coco_read(coco_file *file, arena *a, const char *path, error *err)
{
    *file = (coco_file){.path = path};
    reader r = {file, a, .err = err};
    bool sound = start(&r, '{', "give annotations: an object with \"images\" and \"categories\"") &&
                 read_members(&r) && is_over(&r) &&
                 sort_by_id(&r, file->images, file->image_count, sizeof *file->images, "images") &&
                 sort_by_id(&r, file->categories, file->category_count, sizeof *file->categories,
                            "categories") &&
                 deal_regions(&r, NULL);
    arena_free(&r.scratch);
    return sound;
}

bool coco_read_results(coco_file *results, arena *a, const char *path, const coco_file *truth,
                       error *err)
{
    *results = *truth;
    results->path = path;
    if (!(results->images = ARENA_NEW(a, coco_image, truth->image_count, err))) return false;
    for (int i = 0; i < truth->image_count; i++) results->images[i].id = truth->images[i].id;
    reader r = {results, a, .err = err};
    tally strays = {0};
    bool sound = start(&r, '[', "give results: an array of boxes with scores") &&
                 read_array(&r, read_result) && is_over(&r) && deal_regions(&r, &strays);
    arena_free(&r.scratch);
    if (sound) tally_warn(&strays, path, "left out results whose category is not listed", err);
    return sound;
}

/* Tries the class `first` before the others. */
static int find_name(const char *name, const char *const *names, int classes, int first)
{
    for (int i = 0; names && i < classes; i++)
        if (strcmp(name, names[(first + i) % classes]) == 0) return (first + i) % classes;
    return -1;
}

int *coco_match_classes(const coco_file *file, arena *a, const char *const *names, int classes,
                        error *err)
{
    int count = file->category_count, *matches = ARENA_NEW(a, int, count, err);
    const char *unknown = NULL;
    bool in_order = names ? count == classes : count <= classes, any_known = false;
    for (int i = 0; matches && i < count; i++) {
        matches[i] = find_name(file->categories[i].name, names, classes, i);
        if (matches[i] < 0 && file->categories[i].is_used) unknown = file->categories[i].name;
        in_order &= matches[i] < 0 || matches[i] == i;
        any_known |= matches[i] >= 0;
    }
    for (int i = 0; matches && in_order && i < count; i++) matches[i] = i;
    if (!matches || in_order || (any_known && !unknown)) return matches;
    error_set(err,
              "%s: its %d categories, such as `%.80s`, are not the network's %d classes\n"
              "  fix: give the classes the categories' names, or one class to each in order of id",
              file->path, count, unknown ? unknown : file->categories->name, classes);
    return NULL;
}

int coco_standard_category(int class_id)
{
    static const int unused[] = {12, 26, 29, 30, 45, 66, 68, 69, 71, 83};
    int id = class_id + 1;
    for (int i = 0; i < COUNT_OF(unused); i++) id += id >= unused[i];
    return id;
}

int64_t *coco_category_ids(const coco_file *file, arena *a, const char *const *names, int classes,
                           error *err)
{
    int64_t *ids = ARENA_NEW(a, int64_t, classes, err);
    for (int c = 0; ids && c < classes; c++)
        ids[c] = file ? -1 : classes == 80 ? coco_standard_category(c) : c + 1;
    if (!ids || !file) return ids;
    const int *matches = coco_match_classes(file, a, names, classes, err);
    for (int i = 0; matches && i < file->category_count; i++)
        if (matches[i] >= 0 && (ids[matches[i]] < 0 || file->categories[i].is_used))
            ids[matches[i]] = file->categories[i].id;
    return matches ? ids : NULL;
}
