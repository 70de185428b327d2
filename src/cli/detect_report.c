#include "cli/detect_report.h"

#include "base/clock.h"
#include "base/text.h"
#include "cli/detect_files.h"
#include "cli/operands.h"
#include "data/video.h"
#include "tasks/detect_json.h"

#include <inttypes.h>

/* What stands before a text's first record, between two, and at its end. */
static const struct {
    const char *opening, *first, *between, *closing;
} punctuation[FORM_COUNT] = {
    [FORM_JSON] = {"[", "\n", ", \n", "\n]\n"},
    [FORM_JSON_LINES] = {"", "", "", ""},
    [FORM_COCO] = {"[", "\n", ",\n", "\n]\n"},
    [FORM_LINES] = {"", "", "", ""},
};

void detect_report_heads(FILE *to, const net *n)
{
    static const int darknet_types[] = {[HEAD_REGION] = 27, [HEAD_YOLO] = 28, [HEAD_GAUSSIAN] = 29};
    for (const graph_head *head = n->heads; head < n->heads + n->head_count; head++)
        if (head->outputs.kind == OP_YOLO)
            fprintf(to, " Detection layer: %d - type = %d \n", head->layer,
                    darknet_types[head->outputs.yolo.kind]);
}

/* Whether the file is absent, empty, or starts as one of the three kinds of JSON does. */
static bool holds_only_results(const char *path)
{
    if (!file_has_contents(path)) return true;
    char first[11] = "";
    FILE *file = fopen(path, "re");
    bool is_json = file && fscanf(file, "%*[[{ \r\n]%10s", first) == 1;
    if (file) fclose(file);
    return is_json && text_is_one_of(first, "\"frame_id\" \"image_id\" ] }");
}

/* `--coco FILE` is easily taken for a way to give annotations. */
static bool check_path(const detect_options *o, const char *path, const input_list *inputs,
                       error *err)
{
    const char *role = path_is_video(path) ? "VIDEO" : operand_apparent_role(path);
    if (input_list_has(inputs, path) || (o->data && file_is_same(path, o->data)))
        role = role ? role : "an input";
    if (!role && o->style == STYLE_DETECT && !holds_only_results(path))
        role = "something other than results";
    return !role || error_set(err,
                              "%s: looks like %s, so the JSON does not replace it\n"
                              "  fix: name a file for it, such as boxes.json",
                              path, role);
}

static bool open_document(detect_report *r, int form, const input_list *inputs, error *err)
{
    const char *path = r->options->documents[form];
    new_file *file = &r->files[form];
    if (!path_is_standard_output(path) &&
        (!check_path(r->options, path, inputs, err) || !file_begin(file, path, err)))
        return false;
    r->streams[form] = file->stream ? file->stream : stdout;
    for (int other = 0; other < form; other++)
        if (r->streams[other] == r->streams[form] ||
            file_is_same(file->partial, r->files[other].partial))
            return error_set(err, "%s: is to hold two kinds of JSON\n  fix: give each its own file",
                             path);
    return true;
}

static bool find_coco_ids(detect_report *r, arena *a, const input_list *inputs, error *err)
{
    const char *data = r->options->data;
    const coco_file *source = r->coco = inputs->has_video ? NULL : inputs->coco;
    coco_file named;
    if (!source && data && path_is_coco(data)) {
        if (!coco_read(&named, a, data, err)) return false;
        source = &named;
        error_warn(err,
                   "%s: gives the categories' ids, but the images' come from their names\n  fix: "
                   "to have both from it, give it in place of the images",
                   data);
    }
    r->categories = coco_category_ids(source, a, r->names, r->net->detector.classes, err);
    return r->categories != NULL;
}

/* So that two images with one id stop the command at its start, and not hours in. */
static bool check_coco_ids(detect_report *r, const name_list *paths, error *err)
{
    bool distinct = true;
    for (int i = 0; distinct && i < paths->count; i++) {
        frame f = {paths->items[i], .id = i + 1, .video_frame = path_is_video(paths->items[i])};
        distinct = detect_report_plan(r, &(frame_report){0}, &f, err);
        arena_free(&f.memory);
    }
    output_names_free(&r->image_ids);
    return distinct;
}

bool detect_report_open(detect_report *r, arena *a, const input_list *inputs, error *err)
{
    const detect_options *o = r->options;
    for (int form = 0; form < FORM_LINES; form++)
        if (o->documents[form] && !open_document(r, form, inputs, err)) return false;
    if (r->streams[FORM_COCO] &&
        (!find_coco_ids(r, a, inputs, err) || !check_coco_ids(r, &inputs->paths, err)))
        return false;
    if (detect_prints_lines(o)) r->streams[FORM_LINES] = stdout;
    for (int form = 0; form < FORM_COUNT; form++)
        if (r->streams[form]) fputs(punctuation[form].opening, r->streams[form]);
    r->start = r->last_frame = clock_seconds();
    return true;
}

bool detect_report_plan(detect_report *r, frame_report *fr, frame *f, error *err)
{
    if (!r->streams[FORM_COCO]) return true;
    const char *id = r->coco
                         ? arena_format(&f->memory, err, "%" PRId64, r->coco->images[f->id - 1].id)
                         : detect_frame_name(f, err);
    if (!id) return false;
    if (!id[strspn(id, "0123456789")])
        while (id[0] == '0' && id[1]) id++;
    fr->image_id = id;
    if (!output_names_has(&r->image_ids, id)) return output_names_take(&r->image_ids, id, err);
    return error_set(err,
                     "%s: would be the second image with the id %s in the COCO results\n"
                     "  fix: give each image a name of its own, or use --jsonl",
                     f->path, id);
}

static void print_box(FILE *to, box b, const image *im)
{
    float width = (float)im->width, height = (float)im->height;
    fprintf(to, "\t(left_x: %4.0f   top_y: %4.0f   width: %4.0f   height: %4.0f)",
            (b.x - b.w / 2) * width, (b.y - b.h / 2) * height, b.w * width, b.h * height);
}

/* `detector demo` has a line for each box, and the others one for each of its classes. */
static void print_lines(FILE *to, const detect_report *r, const frame_report *fr, const frame *f)
{
    const detect_options *o = r->options;
    bool is_demo = o->style == STYLE_DEMO;
    if (o->style == STYLE_TEST) detect_report_heads(to, r->net);
    if (is_demo)
        fputs("Objects:\n\n", to);
    else
        pipeline_print_heading(to, f, fr->seconds);
    for (int i = 0; i < fr->found.count; i++) {
        const detection *d = &fr->found.items[i];
        cli_print_text(to, r->names[d->class_id]);
        fprintf(to, ": %.0f%%%s", 100 * d->score, is_demo ? " " : "");
        bool goes_on =
            is_demo && i + 1 < fr->found.count && !detection_starts_box(fr->found, i + 1);
        if (o->print_boxes && !goes_on) print_box(to, d->bounds, &f->image);
        fputs(goes_on ? ", " : "\n", to);
    }
}

static bool write_form(FILE *to, text_form form, const detect_report *r, const frame_report *fr,
                       const frame *f)
{
    json_frame record = {f->id,           f->path,   f->image.width,
                         f->image.height, fr->found, f->video_frame};
    detect_style style = r->options->style;
    if (style != STYLE_DETECT) record.width = record.height = 0;
    if (style == STYLE_DEMO) record = (json_frame){f->id, .found = fr->found};
    if (form == FORM_COCO && r->coco) { /* the image may have been scaled since it was annotated */
        record.width = r->coco->images[f->id - 1].width;
        record.height = r->coco->images[f->id - 1].height;
    }
    switch (form) {
    case FORM_JSON: return detect_json_write_frame(to, &record, r->names);
    case FORM_JSON_LINES: return detect_json_write_line(to, &record, r->names);
    case FORM_COCO: return detect_json_write_coco(to, &record, fr->image_id, r->categories);
    default: print_lines(to, r, fr, f); return true;
    }
}

static void prepare_form(text_form form, const detect_report *r, frame_report *fr, frame *f)
{
    file_draft draft;
    if (!file_draft_open(&draft, &f->err)) return;
    bool whole = write_form(draft.stream, form, r, fr, f);
    const char *text = file_draft_text(&draft, &f->memory, &f->err);
    if (whole)
        fr->texts[form] = text;
    else
        error_set(&f->err, "out of memory");
}

void detect_report_prepare(const detect_report *r, frame_report *fr, frame *f)
{
    if (r->options->style == STYLE_DETECT) detections_order_by_box(fr->found);
    for (text_form form = 0; form < FORM_COUNT; form++) {
        if (r->streams[form]) prepare_form(form, r, fr, f);
        if (form == FORM_JSON && r->options->style != STYLE_DETECT)
            detections_order_by_box(fr->found);
    }
}

/* Frames come in bursts, so the present rate is smoothed. */
static void print_frame_rate(detect_report *r, const frame *f)
{
    double now = clock_seconds(), weight = 1.0 / (double)MIN(f->id, 100);
    r->frame_seconds += weight * (now - r->last_frame - r->frame_seconds);
    r->last_frame = now;
    printf("\nFPS:%.1f \t AVG_FPS:%.1f\n", 1 / r->frame_seconds, (double)f->id / (now - r->start));
}

/* Each record is flushed, so that a run that is interrupted leaves whole ones, and one whose disk
 * is full stops there. */
bool detect_report_deliver(detect_report *r, const frame_report *fr, const frame *f, error *err)
{
    for (int form = 0; form < FORM_COUNT; form++) {
        if (!fr->texts[form] || !*fr->texts[form]) continue;
        fputs(r->has_record[form] ? punctuation[form].between : punctuation[form].first,
              r->streams[form]);
        fputs(fr->texts[form], r->streams[form]);
        r->has_record[form] = true;
        if (fflush(r->streams[form]) == 0 && !ferror(r->streams[form])) continue;
        /* file_commit() words the fault of a file, and main() that of standard output. */
        *err->message = '\0';
        if (r->streams[form] != stdout) file_commit(&r->files[form], err);
        return false;
    }
    if (r->options->style == STYLE_DEMO && r->streams[FORM_LINES]) print_frame_rate(r, f);
    return true;
}

bool detect_report_finish(detect_report *r, error *err)
{
    for (int form = 0; form < FORM_LINES; form++) {
        if (r->streams[form]) fputs(punctuation[form].closing, r->streams[form]);
        if (r->files[form].stream && !file_commit(&r->files[form], err)) return false;
    }
    return true;
}

void detect_report_close(detect_report *r)
{
    for (int form = 0; form < FORM_LINES; form++) file_abandon(&r->files[form]);
    output_names_free(&r->image_ids);
}
