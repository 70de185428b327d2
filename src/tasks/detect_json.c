#include "tasks/detect_json.h"

#include "base/text.h"

#include <inttypes.h>
#include <jansson.h>

static json_t *any_string(const char *text)
{
    arena memory = {0};
    json_t *string = json_string(text);
    if (!string) string = json_string(text_mend_utf8(&memory, text, &(error){0}));
    arena_free(&memory);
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
    if (frame->video_frame) fprintf(to, " \"video_frame\":%d, \n", frame->video_frame);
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

static void write_bbox(FILE *to, const json_frame *frame, const detection *d)
{
    pixel_box b = box_in_pixels(d->bounds, frame->width, frame->height);
    fprintf(to, "\"bbox\":[%.2f,%.2f,%.2f,%.2f]", b.left, b.top, b.width, b.height);
}

bool detect_json_write_line(FILE *to, const json_frame *frame, const char *const *names)
{
    fprintf(to, "{\"frame_id\":%" PRId64 ",\"filename\":", frame->id);
    bool whole = detect_json_write_string(to, frame->path);
    if (frame->video_frame) fprintf(to, ",\"video_frame\":%d", frame->video_frame);
    fprintf(to, ",\"image_width\":%d,\"image_height\":%d,\"objects\":[", frame->width,
            frame->height);
    for (int i = 0; whole && i < frame->found.count; i++) {
        const detection *d = &frame->found.items[i];
        fprintf(to, "%s{\"class_id\":%d,\"name\":", i ? "," : "", d->class_id);
        whole = detect_json_write_string(to, names[d->class_id]);
        fprintf(to, ",\"confidence\":%f,", d->score);
        write_bbox(to, frame, d);
        fputc('}', to);
    }
    fputs("]}\n", to);
    return whole;
}

bool detect_json_write_coco(FILE *to, const json_frame *frame, const char *image_id,
                            const int64_t *categories)
{
    bool whole = true, is_number = *image_id && !image_id[strspn(image_id, "0123456789")];
    for (int i = 0; whole && i < frame->found.count; i++) {
        const detection *d = &frame->found.items[i];
        fprintf(to, "%s{\"image_id\":%s", i ? ",\n" : "", is_number ? image_id : "");
        whole = is_number || detect_json_write_string(to, image_id);
        fprintf(to, ",\"category_id\":%" PRId64 ",", categories[d->class_id]);
        write_bbox(to, frame, d);
        fprintf(to, ",\"score\":%f}", d->score);
    }
    return whole;
}
