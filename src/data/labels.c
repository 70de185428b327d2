#include "data/labels.h"

#include "base/file.h"
#include "base/input_limits.h"
#include "base/random.h"
#include "base/text.h"
#include "data/paths.h"

#include <inttypes.h>
#include <string.h>

enum { BOX_FIELDS = 5, FEWEST_POLYGON_FIELDS = 9 };

/* One file, while it is read. */
typedef struct {
    label_reader *reader;
    arena *scratch;
    const char *image_path;
    text_reader text;
    const char *row; /* as written */
    char **fields;
    int field_count;
    labelled_box *boxes;
    int box_count;
    int *slots; /* a hash table of the boxes' numbers, from 1 */
    size_t slot_count;
} label_file;

static void note_row(tally *t, const label_file *f)
{
    tally_add(t, "  %s:%d: %.80s", f->text.path, f->text.line, f->row);
}

static void reject_row(const label_file *f, const char *cause, const char *fix)
{
    tally_add(&f->reader->errors, "%s:%d: %s: %.80s\n  fix: %s", f->text.path, f->text.line, cause,
              f->row, fix);
}

/* Commas mark decimals in a row that has no points and that other separators split. */
static bool has_decimal_commas(const char *row)
{
    return !strchr(row, '.') && strpbrk(row, " \t;") && !strstr(row, ", ");
}

static bool split_row(label_file *f, error *err)
{
    char *copy = arena_format(f->scratch, err, "%.*s", (int)strcspn(f->row, "#"), f->row);
    if (!copy) return false;
    if (has_decimal_commas(copy))
        for (char *comma = strchr(copy, ','); comma; comma = strchr(comma, ',')) *comma = '.';
    static const char separators[] = " \t;,\"";
    f->fields = NULL;
    f->field_count = 0;
    char *rest = NULL;
    for (char *at = strtok_r(copy, separators, &rest); at; at = strtok_r(NULL, separators, &rest)) {
        char **field = ARENA_PUSH(f->scratch, f->fields, f->field_count, err);
        if (!field) return false;
        *field = at;
    }
    return true;
}

static bool check_class(const label_file *f, double id)
{
    label_reader *reader = f->reader;
    reader->saw_first_class |= id == 0;
    reader->saw_one_too_high |= id == reader->classes;
    if (id == floor(id) && id >= 0 && id < reader->classes) return true;
    tally_add(&reader->errors,
              "%s:%d: there is no class %g\n"
              "  fix: use a whole number from 0 to %d, or change classes= in the cfg",
              f->text.path, f->text.line, id, reader->classes - 1);
    return false;
}

static void reject_pixels(const label_file *f, labelled_box found)
{
    image im;
    bool is_shown = f->reader->errors.count < TALLY_ERROR_EXAMPLES;
    if (!is_shown || !image_read(&im, f->image_path, 1, &(error){0})) {
        reject_row(f, "these look like pixels", "divide them by the image's width and height");
        return;
    }
    int width = im.width, height = im.height;
    box b = found.bounds;
    image_free(&im);
    tally_add(&f->reader->errors,
              "%s:%d: these look like pixels: %.80s\n"
              "  fix: give centre and size as fractions of %d x %d: %d %.4f %.4f %.4f %.4f",
              f->text.path, f->text.line, f->row, width, height, found.class_id, b.x / (float)width,
              b.y / (float)height, b.w / (float)width, b.h / (float)height);
}

static bool is_same_box(labelled_box one, labelled_box other)
{
    box a = one.bounds, b = other.bounds;
    return a.x == b.x && a.y == b.y && a.w == b.w && a.h == b.h && one.class_id == other.class_id;
}

/* That of an equal box, or else an empty one. */
static int *find_slot(const label_file *f, labelled_box found)
{
    uint64_t halves[2];
    memcpy(halves, &found.bounds, sizeof halves);
    size_t at = random_mix(random_mix(halves[0], halves[1]), (uint64_t)found.class_id);
    for (;; at++) {
        int *slot = &f->slots[at % f->slot_count];
        if (!*slot || is_same_box(f->boxes[*slot - 1], found)) return slot;
    }
}

static bool is_beyond_fractions(box b)
{
    return fmaxf(fmaxf(b.x, b.y), fmaxf(b.w, b.h)) > 2;
}

static bool add_box(label_file *f, labelled_box found, error *err)
{
    const float allowed_overhang = 0.01f;
    box b = found.bounds;
    int *slot = find_slot(f, found);
    if (is_beyond_fractions(b)) {
        reject_pixels(f, found);
    } else if (b.w < 0 || b.h < 0) {
        reject_row(f, "a size is negative", "write class, centre x, centre y, width, height");
    } else if (b.w == 0 || b.h == 0 || b.x < 0 || b.x > 1 || b.y < 0 || b.y > 1) {
        note_row(&f->reader->unfindable, f);
    } else if (*slot) {
        note_row(&f->reader->repeated, f);
    } else if (f->box_count == LIMIT_IMAGE_BOXES) {
        tally_add(
            &f->reader->errors,
            "%s:%d: is past the limit of %d boxes in an image\n  fix: cut the image into tiles",
            f->text.path, f->text.line, LIMIT_IMAGE_BOXES);
    } else {
        float reach = fmaxf(fabsf(b.x - 0.5f) + b.w / 2, fabsf(b.y - 0.5f) + b.h / 2);
        if (reach > 0.5f + allowed_overhang) note_row(&f->reader->overhanging, f);
        labelled_box *added = ARENA_PUSH(f->scratch, f->boxes, f->box_count, err);
        if (!added) return false;
        *added = found;
        *slot = f->box_count;
    }
    return true;
}

static box enclose_polygon(const double *points, int count)
{
    double low[2] = {points[0], points[1]}, high[2] = {points[0], points[1]};
    for (int i = 2; i < count; i++) {
        low[i % 2] = fmin(low[i % 2], points[i]);
        high[i % 2] = fmax(high[i % 2], points[i]);
    }
    return (box){(float)(low[0] + high[0]) / 2, (float)(low[1] + high[1]) / 2,
                 (float)(high[0] - low[0]), (float)(high[1] - low[1])};
}

/* Darknet ignores line breaks, so a line may hold several boxes. Their class ids, the only fields
 * without a point, tell such a line from a polygon. */
static bool holds_boxes(const label_file *f)
{
    if (f->field_count == BOX_FIELDS) return true;
    for (int i = 0; i < f->field_count; i++)
        if ((strchr(f->fields[i], '.') == NULL) != (i % BOX_FIELDS == 0)) return false;
    return f->field_count % BOX_FIELDS == 0;
}

static bool read_row(label_file *f, error *err)
{
    static const char expected[] = "write five numbers: class, centre x, centre y, width, height";
    if (!split_row(f, err)) return false;
    double *numbers = ARENA_NEW(f->scratch, double, f->field_count, err);
    if (!numbers) return false;
    for (int i = 0; i < f->field_count; i++) {
        if (text_to_number(f->fields[i], &numbers[i])) continue;
        reject_row(f, "a field is not a number", expected);
        return true;
    }
    if (holds_boxes(f)) {
        for (const double *n = numbers; n < numbers + f->field_count; n += BOX_FIELDS) {
            box bounds = {(float)n[1], (float)n[2], (float)n[3], (float)n[4]};
            if (check_class(f, n[0]) && !add_box(f, (labelled_box){bounds, (int)n[0]}, err))
                return false;
        }
    } else if (f->field_count < FEWEST_POLYGON_FIELDS || f->field_count % 2 == 0) {
        reject_row(f, f->field_count < BOX_FIELDS ? "too few fields" : "too many fields", expected);
    } else if (check_class(f, numbers[0])) {
        note_row(&f->reader->polygons, f);
        box bounds = enclose_polygon(numbers + 1, f->field_count - 1);
        return add_box(f, (labelled_box){bounds, (int)numbers[0]}, err);
    }
    return true;
}

static bool files_differ(arena *scratch, const char *one, const char *other)
{
    error ignored = {0};
    size_t size = 0, other_size = 0;
    const char *text = file_read(scratch, one, &size, &ignored);
    const char *other_text = file_read(scratch, other, &other_size, &ignored);
    return !text || !other_text || size != other_size || memcmp(text, other_text, size) != 0;
}

/* NULL if the image has no label file. */
static const char *choose_file(const label_file *f, label_paths paths)
{
    bool beside = file_exists(paths.beside), apart = paths.apart && file_exists(paths.apart);
    if (beside && apart && files_differ(f->scratch, paths.beside, paths.apart))
        tally_add(&f->reader->conflicting, "  %s and %s", paths.beside, paths.apart);
    if (!beside && !apart)
        tally_add(&f->reader->missing, "  %s%s%s", paths.beside, paths.apart ? " or " : "",
                  paths.apart ? paths.apart : "");
    return beside ? paths.beside : apart ? paths.apart : NULL;
}

static bool expect_boxes(label_file *f, size_t most, error *err)
{
    f->slot_count = 2 * MIN(most + 1, (size_t)LIMIT_IMAGE_BOXES);
    return (f->slots = ARENA_NEW(f->scratch, int, f->slot_count, err)) != NULL;
}

/* A crowd is no box. */
static bool read_regions(label_file *f, const coco_image *im, error *err)
{
    if (!expect_boxes(f, (size_t)im->region_count, err)) return false;
    f->text.path = f->reader->list_path;
    for (const coco_region *r = im->regions; r < im->regions + im->region_count; r++) {
        if (r->crowd) continue;
        pixel_box p = r->bounds;
        box b = coco_labelled_box(im, (int)(r - im->regions)).bounds;
        f->text.line = r->line;
        f->row = arena_format(f->scratch, err, "[%g, %g, %g, %g] in image %" PRId64, p.left, p.top,
                              p.width, p.height, im->id);
        if (!f->row) return false;
        if (b.w < 0 || b.h < 0 || is_beyond_fractions(b))
            reject_row(f, "the box does not fit its image",
                       "write left, top, width and height in pixels, and check the image's width "
                       "and height");
        else if (!add_box(f, (labelled_box){b, r->class_id}, err))
            return false;
    }
    return true;
}

static bool read_file(label_file *f, error *err)
{
    label_paths paths;
    if (!path_of_labels(&paths, f->scratch, f->image_path, err)) return false;
    const char *path = choose_file(f, paths);
    if (!path) return true;
    if (!text_open(&f->text, f->scratch, path, err)) {
        tally_add(&f->reader->errors, "%s", err->message);
        return !err->out_of_memory;
    }
    if (!expect_boxes(f, strlen(f->text.rest) / BOX_FIELDS, err)) return false;
    while ((f->row = text_next_line(&f->text)))
        if (!read_row(f, err)) return false;
    return true;
}

bool labels_read(dataset_item *item, arena *a, label_reader *reader, error *err)
{
    arena scratch = {0};
    label_file f = {.reader = reader, .scratch = &scratch, .image_path = item->path};
    bool sound = item->coco ? read_regions(&f, item->coco, err) : read_file(&f, err);
    item->boxes = sound ? ARENA_NEW(a, labelled_box, f.box_count, err) : NULL;
    if (item->boxes) item->box_count = f.box_count;
    for (int i = 0; item->boxes && i < f.box_count; i++) item->boxes[i] = f.boxes[i];
    arena_free(&scratch);
    return item->boxes != NULL;
}

bool labels_report(const label_reader *reader, const char *list_path, error *err)
{
    if (labels_stop(reader)) {
        tally_fail(&reader->errors, err);
        if (reader->saw_one_too_high && !reader->saw_first_class)
            error_append(err, "\nNo row has class 0, but class ids start at 0, not at 1.");
        return false;
    }
    tally_warn(&reader->errors, list_path, "skipped rows that are wrong", err);
    tally_warn(&reader->missing, list_path, "images with no label file, taken as background", err);
    tally_warn(&reader->conflicting, list_path,
               "images with two different label files, of which the first is used", err);
    tally_warn(&reader->polygons, list_path, "polygons, read as their enclosing rectangles", err);
    tally_warn(&reader->unfindable, list_path,
               "skipped boxes with no area or a centre outside the image (Darknet counts them as "
               "misses)",
               err);
    tally_warn(&reader->overhanging, list_path, "boxes that overhang their image by over 1%", err);
    tally_warn(&reader->repeated, list_path, "repeated boxes, counted once", err);
    return true;
}
