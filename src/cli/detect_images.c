/* Decoding and encoding an image take far longer than finding its boxes, so images go in rounds:
 * all cores read, the detector and the reports take them in order, and all cores draw. The detector
 * sees one image at a time, so that no result depends on what else was given. */
#include "cli/detect_images.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/threads.h"
#include "cli/detect_report.h"
#include "cli/image_list.h"
#include "cli/operands.h"
#include "data/paths.h"
#include "tasks/detect_json.h"
#include "tasks/draw.h"

#include <stdlib.h>
#include <unistd.h>

enum { MOST_IN_ROUND = 16 };

typedef struct {
    const char *path, *picture_path;
    image image; /* with no pixels if it could not be read */
    detection_list found;
    error err;
} frame;

typedef struct {
    const net *net;
    const char *const *names;
    const detect_options *options;
    arena memory, round_memory;
    detector *detector;
    thread_pool *pool;
    detect_json *json;
    bool prints;
    picture_namer namer;
    const char *folder, *last_picture; /* `folder` is NULL for predictions.jpg */
    tally kept_labels;
    frame *round;
    int frames, failures;
} session;

static void read_frame(void *context, size_t index, int thread)
{
    (void)thread;
    const session *s = context;
    frame *f = &s->round[index];
    image_read(&f->image, f->path, s->net->settings.channels, &f->err);
}

static void draw_frame(void *context, size_t index, int thread)
{
    (void)thread;
    const session *s = context;
    frame *f = &s->round[index];
    if (!f->picture_path) return;
    draw_detections(&f->image, f->found, s->names);
    if (!image_write(&f->image, f->picture_path, &f->err)) f->picture_path = NULL;
}

static bool keep_shown(session *s, frame *f, detection_list found, error *err)
{
    f->found.items = ARENA_NEW(&s->round_memory, detection, found.count, err);
    if (!f->found.items) return false;
    for (int i = 0; i < found.count; i++)
        if (!detection_is_hidden(s->names[found.items[i].class_id]))
            f->found.items[f->found.count++] = found.items[i];
    return true;
}

static bool add_to_json(session *s, const frame *f, error *err)
{
    json_frame record = {s->frames, f->path, f->image.width, f->image.height, f->found};
    if (s->options->as_darknet) {
        record.width = record.height = 0;
        if (!detector_order_as_darknet(s->detector, f->found, 0, err)) return false;
    } else {
        detections_order_by_box(f->found);
    }
    return detect_json_add(s->json, &record, err);
}

static bool report_frame(session *s, frame *f, error *err)
{
    const detect_options *o = s->options;
    if (f->image.dim)
        error_warn(err, "%s: is nearly black, as it uses under 7%% of its 16-bit range", f->path);
    double start = clock_seconds();
    detection_list found;
    detect_limits limits = {.threshold = o->threshold, .overlap = o->overlap};
    if (!detector_run_one(s->detector, &found, &f->image, limits, err)) return false;
    double seconds = clock_seconds() - start;
    if (!keep_shown(s, f, found, err) || (s->json && !add_to_json(s, f, err))) return false;
    detections_order_by_box(f->found);

    if (s->prints) {
        if (o->as_darknet) detect_report_heads(s->net);
        cli_print_text(stdout, f->path);
        printf(": Predicted in %f milli-seconds.\n", 1000 * seconds);
        detect_report_lines(f->found, s->names, o->print_boxes ? &f->image : NULL);
    }
    if (o->save_labels)
        detect_report_labels(f->found, f->path, o->replace_labels, &s->kept_labels, &f->err);
    if (o->no_pictures) return true;
    if (s->folder && !s->last_picture && !file_make_folder(s->folder, err)) return false;
    s->last_picture = f->picture_path =
        picture_namer_next(&s->namer, s->folder, f->path, s->frames, err);
    return f->picture_path != NULL;
}

static void report_failure(session *s, frame *f)
{
    if (!*f->err.message) return;
    cli_report(f->err.message);
    *f->err.message = '\0';
    s->failures++;
}

/* One image's failure is reported and counted. This fails only if the run cannot go on. */
static bool run_round(session *s, const char *const *paths, int count, error *err)
{
    for (int i = 0; i < count; i++) s->round[i] = (frame){.path = paths[i]};
    thread_pool_run(s->pool, (size_t)count, read_frame, s);
    bool sound = true;
    for (frame *f = s->round; sound && f < s->round + count; f++) {
        s->frames++;
        sound = !f->image.pixels || report_frame(s, f, err);
        report_failure(s, f);
    }
    if (sound) thread_pool_run(s->pool, (size_t)count, draw_frame, s);
    for (frame *f = s->round; f < s->round + count; f++) {
        report_failure(s, f);
        image_free(&f->image);
    }
    arena_free(&s->round_memory);
    return sound;
}

static bool run_list(session *s, word_list images, error *err)
{
    for (int i = 0; i < images.count; i++)
        if (!picture_namer_protect(&s->namer, images.items[i], err)) return false;
    int round = MIN(thread_pool_size(s->pool), MOST_IN_ROUND);
    for (int first = 0; first < images.count; first += round)
        if (!run_round(s, (const char *const *)images.items + first,
                       MIN(round, images.count - first), err))
            return false;
    return true;
}

/* Wrappers wait for the prompt, and then expect the last image's lines and picture to be whole. */
static bool run_standard_input(session *s, error *err)
{
    for (;;) {
        if (s->prints) fputs("Enter Image Path: ", stdout);
        fflush(stdout);
        bool failed = false;
        const char *path = image_list_read(&s->memory, &failed, err);
        if (!path) return !failed;
        if (!picture_namer_protect(&s->namer, path, err) || !run_round(s, &path, 1, err))
            return false;
    }
}

/* Before the work is done, rather than after. */
static bool check_json_path(arena *a, const char *path, error *err)
{
    const char *role = operand_apparent_role(path), *folder = path_beside(a, ".", path, err);
    if (role)
        return error_set(err,
                         "%s: looks like %s, so the JSON does not replace it\n"
                         "  fix: name a file for it, such as boxes.json",
                         path, role);
    return folder && (file_exists(path) || access(folder, W_OK) == 0 ||
                      error_set(err,
                                "%s: its folder is missing or cannot be written\n"
                                "  fix: choose another place",
                                path));
}

static bool finish(session *s, error *err)
{
    tally_warn(&s->kept_labels, "-save_labels",
               "kept label files that exist already (-replace_labels replaces them)", err);
    if (s->last_picture && !s->failures && !s->options->as_darknet) {
        fflush(stdout);
        fputs("The boxes are drawn in ", stderr);
        cli_report(s->frames == 1 ? s->last_picture : s->folder);
    }
    if (!s->json) return true;
    size_t size = 0;
    const char *text = detect_json_finish(s->json, &size, err);
    if (text && !s->prints) fputs(text, stdout);
    return text && (!s->prints || file_write(s->options->json, text, size, err));
}

static bool start(session *s, const model *m, int image_count, error *err)
{
    const detect_options *o = s->options;
    bool one_picture = image_count == 1 || (image_count == 0 && o->as_darknet);
    s->folder = o->output ? o->output : one_picture ? NULL : "predictions";
    s->prints = !o->json || strcmp(o->json, "-") != 0;
    s->namer.memory = &s->memory;
    if (o->json && s->prints && !check_json_path(&s->memory, o->json, err)) return false;
    if (o->json && !(s->json = detect_json_open(s->names, err))) return false;

    detector_request request = {m->type, 1, o->letter_box || m->net->settings.letter_box,
                                .darknet_order = o->json && o->as_darknet};
    s->detector = detector_open(m->net, &request, err);
    s->pool = s->detector ? thread_pool_open(image_count > 1 ? 0 : 1, err) : NULL;
    s->round = s->pool ? ARENA_NEW(&s->memory, frame, MOST_IN_ROUND, err) : NULL;
    return s->round != NULL;
}

int detect_images(const model *m, const char *const *names, word_list operands,
                  const detect_options *options, error *err)
{
    session s = {.net = m->net, .names = names, .options = options};
    word_list images;
    bool done =
        image_list_expand(&images, &s.memory, operands, err) && start(&s, m, images.count, err) &&
        (images.count ? run_list(&s, images, err) : run_standard_input(&s, err)) && finish(&s, err);
    if (done) *err->message = '\0';
    if (s.pool) thread_pool_close(s.pool);
    detector_close(s.detector);
    detect_json_close(s.json);
    picture_namer_free(&s.namer);
    arena_free(&s.memory);
    return done && s.failures == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
