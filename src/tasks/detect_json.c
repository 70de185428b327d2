#include "tasks/detect_json.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>

/* An image's record becomes text at once: a tree of them all would be far larger. */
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

bool detect_json_write_string(FILE *to, const char *text)
{
    json_t *string = any_string(text);
    bool written = string && json_dumpf(string, to, JSON_ENCODE_ANY) == 0;
    json_decref(string);
    return written;
}

static bool write_object(FILE *to, const detection *d, const char *name)
{
    box b = d->bounds;
    fprintf(to, "  {\"class_id\":%d, \"name\":", d->class_id);
    bool named = detect_json_write_string(to, name);
    fprintf(to,
            ", \"relative_coordinates\":{\"center_x\":%f, \"center_y\":%f, \"width\":%f, "
            "\"height\":%f}, \"confidence\":%f}",
            b.x, b.y, b.w, b.h, d->score);
    return named;
}

bool detect_json_write_frame(FILE *to, const json_frame *frame, const char *const *names)
{
    bool whole = true;
    fprintf(to, "{\n \"frame_id\":%" PRId64 ", \n", frame->id);
    if (frame->path) {
        fputs(" \"filename\":", to);
        whole = detect_json_write_string(to, frame->path);
        fputs(", \n", to);
    }
    if (frame->width)
        fprintf(to, " \"image_width\":%d, \"image_height\":%d, \n", frame->width, frame->height);
    fputs(" \"objects\": [ \n", to);
    for (int i = 0; whole && i < frame->found.count; i++) {
        const detection *d = &frame->found.items[i];
        if (i) fputs(", \n", to);
        whole = write_object(to, d, names[d->class_id]);
    }
    fputs("\n ] \n}", to);
    return whole;
}

bool detect_json_add(detect_json *j, const json_frame *frame, error *err)
{
    fputs(j->frames++ ? ", \n" : "\n", j->stream);
    return detect_json_write_frame(j->stream, frame, j->names) || out_of_memory(err);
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
