/* darknet detector valid: the detections on a list of images, for an outside evaluator. */
#include "base/clock.h"
#include "cli/command.h"
#include "cli/darknet_banner.h"
#include "cli/darknet_flags.h"
#include "cli/detect_report.h"
#include "data/data_file.h"
#include "tasks/model.h"
#include "tasks/results.h"
#include "tasks/score.h"

#include <stdlib.h>

typedef struct {
    const char *stem;
    detect_limits limits;
} valid_options;

static const flag flags[] = {
    FLAG_TEXT("-out", "STEM", valid_options, stem, .help = "what the files' names start with"),
    FLAG_FLOAT("--min-score", valid_options, limits.threshold, .fallback = 0.001, FLAG_RANGE(0, 1),
               .help = "the score that a box must exceed"),
    FLAG_FLOAT("--nms", valid_options, limits.overlap, .fallback = 0.6, FLAG_RANGE(0, 1),
               .help = "the overlap above which a box suppresses a weaker one"),
    DARKNET_IDLE_FLAGS,
    DARKNET_UNUSED_TEST_FLAGS,
    {0},
};

typedef struct {
    model model;
    dataset set;
    scorer *scorer;
    results *results;
} validation;

static bool add_image(void *context, int index, const detection_list *found, error *err)
{
    validation *v = context;
    int width = 0, height = 0;
    scorer_image_size(v->scorer, index, &width, &height);
    return results_add(v->results, &v->set.items[index], width, height, *found, err);
}

static bool open_results(validation *v, const invocation *call, error *err)
{
    const valid_options *o = call->options;
    const net *n = v->model.net;
    data_file data;
    if (!data_file_read(&data, call->memory, call->operands[0], err)) return false;
    if (data.map && n->detector.has_tree)
        return error_set(err,
                         "%s: map= is not supported for a tree\n  fix: delete the line, to get "
                         "the best guess for each box",
                         call->operands[0]);
    const char **names = data_file_names(&data, call->memory, n->detector.classes, n->path, err);
    const char *list = names ? data_file_scoring_list(&data, err) : NULL;
    if (!list || !dataset_read_paths(&v->set, call->memory, list, &data, err)) return false;
    results_request request = {
        .form = data.eval ? data.eval : "voc",
        .folder = data.results ? data.results : "results",
        .stem = o->stem,
        .names = names,
        .classes = n->detector.classes,
        .set = &v->set,
    };
    return (v->results = results_open(&request, err)) != NULL;
}

static bool validate(validation *v, const invocation *call, error *err)
{
    const valid_options *o = call->options;
    const char *weights = call->operands[2];
    if (!model_open_detector(&v->model, call->cfg, err) || !open_results(v, call, err) ||
        !model_load(&v->model, weights, call->device, call->precision, err) ||
        !darknet_banner(v->model.net, weights, false, err))
        return false;
    detect_report_heads(stdout, v->model.net);
    double start = clock_seconds();
    scorer_request request = {v->model.type, .device_share = 0.25f, .host_share = 0.25f,
                              .darknet_order = true};
    detect_limits limits = {o->limits.threshold, o->limits.overlap, .in_pixels = true};
    v->scorer = scorer_open(v->model.net, &v->set, &request, err);
    if (!v->scorer || !scorer_visit(v->scorer, limits, add_image, v, err) ||
        !results_finish(v->results, err))
        return false;
    fprintf(stderr, "Total Detection Time: %f Seconds\n", clock_seconds() - start);
    return true;
}

static int run(const invocation *call, error *err)
{
    validation v = {0};
    bool done = validate(&v, call, err);
    results_close(v.results);
    scorer_close(v.scorer);
    model_close(&v.model);
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}

const command detector_valid_command = {
    .name = "detector valid",
    .operands = "DATA CFG WEIGHTS",
    .summary = "Write detections for an outside evaluator, in the form that eval= in DATA names.",
    .example = "coco.data yolov4.cfg yolov4.weights",
    .flags = flags,
    .options_size = sizeof(valid_options),
    .run = run,
};
