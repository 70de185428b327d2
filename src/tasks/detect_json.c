#include "tasks/detect_json.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

/* An image's record becomes a line of text at once: a tree of them all would be far larger. */
struct detect_json {
    const char *const *names;
    FILE *stream;
    char *text;
    size_t size;
    int frames;
};

static bool out_of_memory(error *err)
{
    return error_set(err, "out of memory for the JSON file\n  fix: give fewer images in one run");
}

detect_json *detect_json_open(const char *const *names, error *err)
{
    detect_json *j = calloc(1, sizeof *j);
    if (j && (j->stream = open_memstream(&j->text, &j->size))) {
        j->names = names;
        fputc('[', j->stream);
        return j;
    }
    free(j);
    out_of_memory(err);
    return NULL;
}

void detect_json_close(detect_json *j)
{
    if (!j) return;
    fclose(j->stream);
    free(j->text);
    free(j);
}

/* Of the character that the text starts with, or 0 if that is not UTF-8. */
static size_t character_length(const char *text)
{
    for (size_t length = 1; length <= 4 && text[length - 1]; length++) {
        json_t *character = json_stringn(text, length);
        if (!character) continue;
        json_decref(character);
        return length;
    }
    return 0;
}

static json_t *any_string(const char *text)
{
    static const char replacement[] = "\xEF\xBF\xBD";
    json_t *string = json_string(text);
    char *mended = string ? NULL : malloc(3 * strlen(text) + 1), *end = mended;
    if (!mended) return string;
    while (*text) {
        size_t length = character_length(text);
        end = length ? mempcpy(end, text, length) : mempcpy(end, replacement, 3);
        text += MAX(length, 1);
    }
    string = json_stringn(mended, (size_t)(end - mended));
    free(mended);
    return string;
}

static double six_decimals(float value)
{
    return round(value * 1e6) / 1e6;
}

static json_t *describe(const detection *d, const char *name)
{
    box b = d->bounds;
    return json_pack("{si so s{sf sf sf sf} sf}", "class_id", d->class_id, "name", any_string(name),
                     "relative_coordinates", "center_x", six_decimals(b.x), "center_y",
                     six_decimals(b.y), "width", six_decimals(b.w), "height", six_decimals(b.h),
                     "confidence", six_decimals(d->score));
}

bool detect_json_add(detect_json *j, int frame, const char *path, const image *im,
                     detection_list list, error *err)
{
    json_t *objects = json_array();
    bool whole = true;
    for (const detection *d = list.items; whole && d < list.items + list.count; d++)
        whole = json_array_append_new(objects, describe(d, j->names[d->class_id])) == 0;
    json_t *record =
        json_pack("{si so si si so}", "frame_id", frame, "filename", any_string(path),
                  "image_width", im->width, "image_height", im->height, "objects", objects);
    fputs(j->frames++ ? ",\n" : "\n", j->stream);
    whole = whole && record && json_dumpf(record, j->stream, JSON_REAL_PRECISION(15)) == 0;
    json_decref(record);
    return whole || out_of_memory(err);
}

const char *detect_json_finish(detect_json *j, size_t *size, error *err)
{
    fputs("\n]\n", j->stream);
    if (fflush(j->stream) != 0 || ferror(j->stream)) {
        out_of_memory(err);
        return NULL;
    }
    *size = j->size;
    return j->text;
}
