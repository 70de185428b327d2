#include "cli/detect_files.h"

#include "base/file.h"
#include "data/paths.h"
#include "data/turbo.h"
#include "tasks/draw.h"

#include <stdlib.h>

enum { LONGEST_STEM = 200 }; /* a file's name may have 255 bytes */

/* The input's name without its extension, and with `video_frame` unless that is 0. */
static const char *stem_of(frame *f, int longest, int video_frame, error *err)
{
    const char *name = basename(f->path);
    int length = MIN(path_stem_length(name), longest);
    return video_frame ? arena_format(&f->memory, err, "%.*s_%06d", length, name, video_frame)
                       : arena_format(&f->memory, err, "%.*s", length, name);
}

const char *detect_frame_name(frame *f, error *err)
{
    return stem_of(f, INT_MAX, f->video_frame, err);
}

static const char *picture_stem(frame *f, const char *folder, int video_frame, error *err)
{
    const char *stem = stem_of(f, LONGEST_STEM, video_frame, err);
    return stem ? folder_join(&f->memory, folder, stem, err) : NULL;
}

static bool writes_files(const detect_options *o)
{
    return !o->no_pictures || o->labels || o->crops || o->save_labels;
}

bool detect_files_open(detect_files *files, const input_list *inputs, error *err)
{
    const detect_options *o = files->options;
    bool one_picture = inputs->asks ? o->style == STYLE_TEST : inputs->paths.count == 1;
    if (o->pipeline.turbo && !(files->turbo = turbo_open(err))) return false;
    if (!files->turbo && (!o->no_pictures || o->crops)) files->turbo = turbo_open(&(error){0});
    files->inputs = inputs;
    files->folder = o->output ? o->output : one_picture ? NULL : "predictions";
    for (int i = 0; writes_files(o) && i < inputs->paths.count; i++)
        if (!output_names_protect(&files->taken, inputs->paths.items[i], err)) return false;
    for (int i = 0; i < inputs->operands.count; i++)
        if (!output_names_protect(&files->taken, inputs->operands.items[i], err)) return false;
    if (o->video && output_names_is_input(&files->taken, o->video))
        return error_set(err, "%s: is the video that is read\n  fix: give the drawn one a new name",
                         o->video);
    return !o->labels || file_make_folder(o->labels, err);
}

/* Once in a run, however often it is asked. */
static bool make_folder(detect_files *files, const char *folder, error *err)
{
    return output_names_has(&files->taken, folder) ||
           (output_names_take(&files->taken, folder, err) && file_make_folder(folder, err));
}

static bool plan_picture(detect_files *files, frame_files *ff, frame *f, error *err)
{
    const detect_options *o = files->options;
    if (o->style == STYLE_DEMO) {
        ff->video = o->video;
        return !o->prefix || (ff->picture = arena_format(&f->memory, err, "%s_%08d.jpg", o->prefix,
                                                         f->video_frame));
    }
    if (f->video_frame > 1) return true;
    name_request request = {"predictions", f->video_frame ? ".mp4" : ".jpg", f->id, true};
    if (files->folder)
        request = (name_request){picture_stem(f, files->folder, 0, err),
                                 f->video_frame ? ".boxes.mp4" : ".boxes.jpg", f->id, false};
    if (!request.stem || (files->folder && !make_folder(files, files->folder, err))) return false;
    const char *path = output_names_choose(&files->taken, &f->memory, request, err);
    *(f->video_frame ? &ff->video : &ff->picture) = path;
    ff->in_turn = request.reused;
    if (path && !files->drawn)
        files->drawn = files->inputs->paths.count != 1 && files->folder
                           ? files->folder
                           : arena_format(&files->taken.memory, err, "%s", path);
    return path && files->drawn;
}

static bool plan_labels_beside(detect_files *files, frame_files *ff, frame *f, error *err)
{
    label_paths paths;
    if (f->video_frame)
        return error_set(err,
                         "%s: is a video, whose frames have no place for labels beside them\n"
                         "  fix: use darknet detect with --labels FOLDER",
                         f->path);
    if (!path_of_labels(&paths, &f->memory, f->path, err)) return false;
    bool apart = paths.apart && !file_exists(paths.beside) && file_exists(paths.apart);
    const char *path = apart ? paths.apart : paths.beside;
    if (output_names_is_input(&files->taken, path))
        error_set(&f->err, "%s: has the name of its own label file\n  fix: rename the image", path);
    else
        ff->labels = path;
    ff->in_turn |= output_names_has(&files->taken, path);
    return output_names_take(&files->taken, path, err);
}

/* Only its name ties a label file to its image, so it cannot be given another. */
static bool plan_labels_in_folder(detect_files *files, frame_files *ff, frame *f, error *err)
{
    arena *a = &f->memory;
    const char *name = detect_frame_name(f, err);
    const char *stem = name ? folder_join(a, files->options->labels, name, err) : NULL;
    const char *path = stem ? arena_format(a, err, "%s.txt", stem) : NULL;
    const char *pair = path ? arena_format(a, err, "%s\n%s", path, f->path) : NULL;
    output_names *taken = &files->taken;
    if (!pair) return false;
    bool is_repeated = output_names_has(taken, pair);
    if (!is_repeated && (output_names_has(taken, path) || output_names_is_input(taken, path))) {
        error_set(&f->err,
                  "%s: gets no labels, as %s belongs to another input\n"
                  "  fix: give each image a name of its own, or use --save-labels",
                  f->path, path);
        return true;
    }
    ff->labels = path;
    ff->in_turn |= is_repeated;
    return output_names_take(taken, path, err) && output_names_take(taken, pair, err);
}

/* A class's name is text, and must stay one folder's. */
static const char *class_folder(detect_files *files, frame *f, int class_id, error *err)
{
    char *name = arena_format(&f->memory, err, "%.*s", LONGEST_STEM, files->names[class_id]);
    for (char *at = name; at && *at; at++)
        if (*at == '/' || (unsigned char)*at < ' ' || (at == name && *at == '.')) *at = '_';
    const char *folder = name ? folder_join(&f->memory, files->options->crops, name, err) : NULL;
    return folder && make_folder(files, folder, err) ? folder : NULL;
}

static bool plan_crops(detect_files *files, frame_files *ff, frame *f, detection_list found,
                       error *err)
{
    if (!(ff->crops = ARENA_NEW(&f->memory, const char *, found.count, err))) return false;
    detections_order_by_box(found);
    for (int i = 0; i < found.count; i++) {
        const char *folder = class_folder(files, f, found.items[i].class_id, err);
        if (!folder) return false;
        name_request request = {picture_stem(f, folder, f->video_frame, err),
                                arena_format(&f->memory, err, ".%d.jpg", i + 1), .number = f->id};
        if (!request.stem || !request.ending ||
            !(ff->crops[i] = output_names_choose(&files->taken, &f->memory, request, err)))
            return false;
    }
    return true;
}

bool detect_files_plan(detect_files *files, frame_files *ff, frame *f, detection_list found,
                       error *err)
{
    const detect_options *o = files->options;
    if (files->inputs->live && f->video_frame <= 1 && writes_files(o) &&
        !output_names_protect(&files->taken, f->path, err))
        return false;
    ff->is_drawn =
        o->style == STYLE_DEMO ? !o->no_boxes && (o->video || o->prefix) : !o->no_pictures;
    return (o->no_pictures || plan_picture(files, ff, f, err)) &&
           (!o->crops || plan_crops(files, ff, f, found, err)) &&
           (!o->labels || plan_labels_in_folder(files, ff, f, err)) &&
           (!o->save_labels || plan_labels_beside(files, ff, f, err));
}

static bool write_jpeg(const image *im, const char *path, const turbo *t, error *err)
{
    size_t size = 0;
    void *bytes = image_encode_jpeg(im, t, &size, err);
    bool written = bytes && file_write_unsynced(path, bytes, size, err);
    free(bytes);
    return written;
}

/* Every pixel that the box touches, and at least one. */
static bool write_crop(const image *im, box bounds, const char *path, const turbo *t, error *err)
{
    pixel_box b = box_in_pixels(bounds, im->width, im->height);
    int left = MIN((int)b.left, im->width - 1), top = MIN((int)b.top, im->height - 1);
    int right = MIN((int)ceil(b.left + b.width), im->width);
    int bottom = MIN((int)ceil(b.top + b.height), im->height);
    image part;
    bool written =
        image_crop(&part, im, (image_region){left, top, MAX(right - left, 1), MAX(bottom - top, 1)},
                   err) &&
        write_jpeg(&part, path, t, err);
    image_free(&part);
    return written;
}

/* Darknet's own rows may overhang the image, which other programs refuse. */
static box box_for_labels(const detect_options *o, box b)
{
    if (o->save_labels) return b;
    pixel_box p = box_in_pixels(b, 1, 1);
    return (box){(float)(p.left + p.width / 2), (float)(p.top + p.height / 2), (float)p.width,
                 (float)p.height};
}

static bool write_labels(const detect_options *o, const char *path, detection_list found,
                         error *err)
{
    new_file file;
    if (!file_begin(&file, path, err)) return false;
    for (int i = 0; i < found.count; i++) {
        box b = box_for_labels(o, found.items[i].bounds);
        if (detection_starts_box(found, i))
            fprintf(file.stream, "%d %2.4f %2.4f %2.4f %2.4f\n", found.items[i].class_id, b.x, b.y,
                    b.w, b.h);
    }
    return file_commit(&file, err);
}

static void write_files(const detect_files *files, frame_files *ff, frame *f, detection_list found)
{
    if (ff->picture) write_jpeg(&f->image, ff->picture, files->turbo, &f->err);
    if (!ff->labels) return;
    ff->kept_labels = !files->options->replace_labels && file_exists(ff->labels);
    if (!ff->kept_labels) write_labels(files->options, ff->labels, found, &f->err);
}

void detect_files_prepare(const detect_files *files, frame_files *ff, frame *f,
                          detection_list found)
{
    for (int i = 0; ff->crops && i < found.count; i++)
        write_crop(&f->image, found.items[i].bounds, ff->crops[i], files->turbo, &f->err);
    if (ff->is_drawn) draw_detections(&f->image, found, files->names);
    if (!ff->in_turn) write_files(files, ff, f, found);
}

static bool deliver_to_video(detect_files *files, const frame_files *ff, frame *f, error *err)
{
    if (ff && ff->video && !files->video) {
        const char *path = arena_format(&files->taken.memory, err, "%s", ff->video);
        if (!path || !(files->video = video_create(path, &f->image, f->path, err))) return false;
    }
    if (!files->video || (ff && video_write(files->video, &f->image))) return true;
    video *ended = files->video;
    files->video = NULL;
    return video_finish(ended, err);
}

bool detect_files_deliver(detect_files *files, frame_files *ff, frame *f, detection_list found,
                          error *err)
{
    if (ff && ff->in_turn) write_files(files, ff, f, found);
    if (ff && ff->kept_labels) tally_add(&files->kept_labels, "  %s", ff->labels);
    return deliver_to_video(files, ff, f, err);
}

void detect_files_close(detect_files *files)
{
    video_abandon(files->video);
    turbo_close(files->turbo);
    output_names_free(&files->taken);
}
