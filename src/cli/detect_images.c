#include "cli/detect_images.h"

#include "base/clock.h"
#include "cli/command.h"
#include "cli/detect_files.h"
#include "cli/detect_report.h"

#include <stdlib.h>

typedef struct {
    const detect_options *options;
    const char *const *names;
    detector *detector;
    detector_request request;
    tile_settings tiles; /* zeroed unless they are asked for */
    image_stage stage;
    detect_report report;
    detect_files files;
} session;

typedef struct {
    frame_report report;
    frame_files files;
} findings;

/* `index` is the frame's in the last run. */
static bool keep_findings(session *s, frame *f, detection_list found, int index, double seconds,
                          error *err)
{
    findings *kept = f->result = ARENA_NEW(&f->memory, findings, 1, err);
    detection_list shown = {ARENA_NEW(&f->memory, detection, found.count, err), 0};
    if (!kept || !shown.items) return false;
    for (int i = 0; i < found.count; i++)
        if (!detection_is_hidden(s->names[found.items[i].class_id]))
            shown.items[shown.count++] = found.items[i];
    kept->report = (frame_report){shown, .seconds = seconds};
    return (!s->request.darknet_order ||
            detector_order_as_darknet(s->detector, shown, index, err)) &&
           detect_report_plan(&s->report, &kept->report, f, err) &&
           detect_files_plan(&s->files, &kept->files, f, shown, err);
}

static bool run_frames(void *context, frame *const *frames, int count, error *err)
{
    session *s = context;
    image on_device[MODEL_MOST_IMAGES];
    detection_list found[MODEL_MOST_IMAGES];
    detect_limits limits = {s->options->threshold, .overlap = s->options->overlap};
    tiles_request tiled = {s->tiles, limits, s->request.batch};
    double start = clock_seconds();
    if (!pipeline_stage(&s->stage, on_device, frames, count, err) ||
        !(s->tiles.width
              ? tiles_detect(s->detector, found, &frames[0]->memory, on_device, tiled, err)
              : detector_run(s->detector, found, on_device, count, limits, err)))
        return false;
    double seconds = (clock_seconds() - start) / count;
    for (int i = 0; i < count; i++)
        if (!keep_findings(s, frames[i], found[i], i, seconds, err)) return false;
    return true;
}

static void prepare_frame(void *context, frame *f)
{
    const session *s = context;
    findings *kept = f->result;
    detect_report_prepare(&s->report, &kept->report, f);
    detect_files_prepare(&s->files, &kept->files, f, kept->report.found);
}

static bool deliver_frame(void *context, frame *f, error *err)
{
    session *s = context;
    findings *kept = f->result;
    if (!kept) return detect_files_deliver(&s->files, NULL, f, (detection_list){0}, err);
    return detect_files_deliver(&s->files, &kept->files, f, kept->report.found, err) &&
           detect_report_deliver(&s->report, &kept->report, f, err);
}

/* With tiles, a run of the network is of one image's tiles. */
static bool open_detector(session *s, const model *m, const input_list *inputs, error *err)
{
    enum { USUAL_TILES = 16 };
    const detect_options *o = s->options;
    const net_settings *settings = &m->net->settings;
    int batch = pipeline_choose_batch(o->pipeline, inputs, m->net);
    if (o->tile || o->tiles.width) {
        int width = o->tiles.width ? o->tiles.width : settings->width;
        int height = (int)MAX((int64_t)width * settings->height / settings->width, 1);
        s->tiles = (tile_settings){width, height, o->tiles.overlap};
        if (!o->pipeline.batch)
            batch = model_choose_batch(m->net, settings->width, settings->height, USUAL_TILES);
    }
    s->request = (detector_request){m->type, batch, o->letter_box || settings->letter_box,
                                    .darknet_order = o->documents[FORM_JSON] &&
                                                     o->style != STYLE_DETECT && !s->tiles.width};
    return (s->detector = detector_open_to_fit(m->net, &s->request, err)) != NULL;
}

static void sum_up(const session *s, const pipeline_totals *totals, error *err)
{
    tally_warn(&s->files.kept_labels, s->options->labels ? "--labels" : "-save_labels",
               "kept label files that exist already (-replace_labels replaces them)", err);
    if (s->options->style != STYLE_DETECT) return;
    pipeline_report(totals);
    if (!s->files.drawn || totals->failures) return;
    fflush(stdout);
    fputs("The boxes are drawn in ", stderr);
    cli_report(s->files.drawn);
}

static bool run_inputs(session *s, const net *n, const input_list *inputs, error *err)
{
    pipeline_job job = {s,
                        run_frames,
                        prepare_frame,
                        deliver_frame,
                        n->device,
                        .batch = s->tiles.width ? 1 : s->request.batch,
                        .channels = n->settings.channels,
                        .turbo = s->options->pipeline.turbo ? s->files.turbo : NULL,
                        .prints = detect_prints_lines(s->options),
                        .time_limit = s->options->time_limit};
    pipeline_totals totals;
    if (!pipeline_run(&totals, inputs, &job, err) || !detect_report_finish(&s->report, err))
        return false;
    sum_up(s, &totals, err);
    *err->message = '\0';
    return totals.failures == 0;
}

int detect_images(const model *m, const char *const *names, word_list operands,
                  const detect_options *options, error *err)
{
    session s = {options, names, .stage.device = m->device, .report = {options, m->net, names},
                 .files = {options, names}};
    arena memory = {0};
    input_list inputs;
    bool done = (!options->labels || !options->save_labels ||
                 error_set(err, "--labels and --save-labels each say where labels go\n"
                                "  fix: give one")) &&

                input_list_open(&inputs, &memory, operands, err) &&
                open_detector(&s, m, &inputs, err) && detect_files_open(&s.files, &inputs, err) &&
                detect_report_open(&s.report, &memory, &inputs, err) &&
                run_inputs(&s, m->net, &inputs, err);
    detect_report_close(&s.report);
    detect_files_close(&s.files);
    image_stage_free(&s.stage);
    detector_close(s.detector);
    arena_free(&memory);
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}
