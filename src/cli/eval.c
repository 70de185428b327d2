/* darknet eval, and Darknet's spelling of it, darknet detector map. */
#include "base/clock.h"
#include "base/file.h"
#include "cli/command.h"
#include "cli/darknet_banner.h"
#include "cli/darknet_flags.h"
#include "cli/eval_classifier.h"
#include "cli/eval_report.h"
#include "cli/score_report.h"
#include "data/data_file.h"
#include "tasks/flow.h"
#include "tasks/model.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct {
    const char *data, *report;
    score_rule
        rule; /* its iou is negative for both of the usual ones, and its threshold for the best */
    int pictures;
} eval_options;

#define POINTS_FLAG(spelling)                                                                      \
    FLAG_INT(spelling, eval_options, rule.points, FLAG_RANGE(0, 100000),                           \
             .help = "recall points: 11 for VOC 2007, 101 for COCO (default: the exact area)")

static const flag eval_flags[] = {
    FLAG_TEXT("--data", "FILE", eval_options, data,
              .help = "a .data file, data.yaml or COCO JSON file (default: data= in [net])"),
    FLAG_FLOAT("--iou", eval_options, rule.iou, .alias = "-iou_thresh", .fallback = -1,
               FLAG_RANGE(0, 1),
               .help = "the overlap that a match must exceed (default: 0.5 and 0.75)"),
    POINTS_FLAG("--points"),
    FLAG_TEXT("--report", "FOLDER", eval_options, report,
              .help = "write curves, a confusion matrix and the worst images there"),
    FLAG_FLOAT("--thresh", eval_options, rule.threshold, .alias = "--threshold", .fallback = -1,
               FLAG_RANGE(0.005, 1), .help = "for the report (default: the one with the best F1)"),
    FLAG_INT("--worst", eval_options, pictures, .fallback = 12, FLAG_RANGE(0, 10000),
             .help = "how many images the report draws"),
    {0},
};

static const flag map_flags[] = {
    FLAG_FLOAT("-iou_thresh", eval_options, rule.iou, .alias = "--iou", .fallback = 0.5,
               FLAG_RANGE(0, 1), .help = "the overlap that a match must exceed"),
    FLAG_FLOAT("-thresh", eval_options, rule.threshold, .fallback = 0.25, FLAG_RANGE(0, 1),
               .help = "the score above which TP and FP are counted"),
    POINTS_FLAG("-points"),
    DARKNET_IDLE_FLAGS,
    FLAG_IGNORED("-ext_output", NULL),
    FLAG_IGNORED("-gpus", "N"),
    FLAG_IGNORED("-letter_box", NULL), /* as in Darknet, only the cfg's letter_box counts here */
    {0},
};

static const float CACHE_SHARE = 0.25f;

typedef struct {
    model model;
    const char **names;
    dataset set, difficult;
    scorer *scorer;
    review review; /* unless it is as Darknet */
    arena *memory;
    bool as_darknet;
} evaluation;

static bool read_sets(evaluation *e, const char *data_path, error *err)
{
    const net *n = e->model.net;
    int classes = n->detector.classes;
    data_file data;
    if (!data_file_choose(&data, e->memory, data_path, n->settings.data, n->path, err))
        return false;
    if (path_is_coco(data.section.path)) data.valid = data.train; /* it is one set, for any use */
    e->names = data_file_names(&data, e->memory, classes, n->path, err);
    const char *list = e->names ? data_file_scoring_list(&data, err) : NULL;
    return list &&
           dataset_read_mapped(&e->set, e->memory, list, &data, classes, n->detector.class_map,
                               err) &&
           (!data.difficult ||
            dataset_read_boxes(&e->difficult, e->memory, data.difficult, &data, classes, err));
}

static bool evaluate(evaluation *e, const invocation *call, const char *weights_path,
                     const char *data_path, error *err)
{
    const eval_options *o = call->options;
    if (o->rule.points == 1) {
        error_set(err, "one recall point is no curve\n  fix: give 2 or more, or 0 for the area");
        return false;
    }
    if (!detector_check(e->model.net, err) || !read_sets(e, data_path, err) ||
        (o->report && !file_make_folder(o->report, err)) ||
        !model_load(&e->model, weights_path, call->device, call->precision, err) ||
        (e->as_darknet && !darknet_banner(e->model.net, weights_path, false, err)))
        return false;
    scorer_request request = {e->model.type,
                              .device_share = CACHE_SHARE,
                              .host_share = CACHE_SHARE,
                              .difficult = e->difficult.items ? &e->difficult : NULL,
                              .darknet_order = e->as_darknet,
                              .second_rule = !e->as_darknet};
    e->scorer = scorer_open(e->model.net, &e->set, &request, err);
    if (!e->scorer || e->as_darknet) return e->scorer && scorer_run(e->scorer, err);
    return review_run(&e->review, e->memory, e->scorer, &e->set, e->model.net->detector.classes,
                      o->report, err);
}

static int conclude(evaluation *e, bool done)
{
    scorer_close(e->scorer);
    model_close(&e->model);
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}

static void print_count(const dataset *set)
{
    printf("on %d", set->count);
    if (set->count != set->listed) printf(" of %d", set->listed);
}

static void print_coverage(const dataset *set, int64_t boxes)
{
    print_count(set);
    printf(" image%s with %" PRId64 " box%s\n", set->listed == 1 ? "" : "s", boxes,
           boxes == 1 ? "" : "es");
}

enum { MOST_RULES = 2 };

static void print_table(const evaluation *e, const score *scores, int count)
{
    printf("class  boxes");
    for (int r = 0; r < count; r++) printf("    AP%-2.4g", 100 * scores[r].rule.iou);
    printf("  name\n");
    int absent = 0;
    for (int c = 0; c < scores->class_count; c++) {
        absent += scores->classes[c].truths == 0;
        printf("%5d %6" PRId64, c, scores->classes[c].truths);
        for (int r = 0; r < count; r++) printf("  %6.4f", scores[r].classes[c].average_precision);
        printf("  ");
        /* NOLINTNEXTLINE(*NullDereference): the analyser cannot see that error_set() is false */
        cli_print_text(stdout, e->names[c]);
        putchar('\n');
    }
    if (absent) printf("Classes with no boxes count as 0, as in Darknet: there are %d.\n", absent);
    for (int r = 0; r < count; r++)
        printf("mAP%.4g %.4f  ", 100 * scores[r].rule.iou, scores[r].all.average_precision);
    print_coverage(&e->set, scores->all.truths);
}

/* A score that outlives the scorer's next call. */
static bool keep_score(score *kept, evaluation *e, score_rule rule, error *err)
{
    *kept = scorer_measure(e->scorer, rule);
    class_score *classes = ARENA_NEW(e->memory, class_score, kept->class_count, err);
    if (!classes) return false;
    kept->classes = memcpy(classes, kept->classes, (size_t)kept->class_count * sizeof *classes);
    return true;
}

static bool look_closer(evaluation *e, const eval_options *o, score first, error *err)
{
    const score_curve *curves = scorer_trace(e->scorer, e->memory, first.rule.iou, err);
    if (!curves) return false;
    score_report_coco(&e->review.coco[first.class_count]);
    int best = curve_best_threshold(&curves[first.class_count]);
    hit_rates at = curve_rates(&curves[first.class_count], best);
    if (at.f1 > 0)
        printf("Best threshold %.2f  F1 %.4f  precision %.4f  recall %.4f\n", curve_position(best),
               at.f1, at.precision, at.recall);
    if (!o->report) return true;
    first.rule.threshold = o->rule.threshold >= 0 ? o->rule.threshold : (float)curve_position(best);
    eval_report report = {o->report, &e->review, e->names, first, curves, o->pictures};
    const char *note = arena_format(e->memory, err, "The report is in %s", o->report);
    if (!note || !(note = folder_join(e->memory, note, EVAL_REPORT_PAGE, err)) ||
        !eval_report_write(&report, e->memory, err))
        return false;
    cli_report(note);
    return true;
}

static bool score_detector(evaluation *e, const invocation *call, error *err)
{
    const eval_options *o = call->options;
    bool done = evaluate(e, call, call->operands[1], o->data, err);
    const float overlaps[MOST_RULES] = {o->rule.iou < 0 ? 0.5f : o->rule.iou, 0.75f};
    int count = o->rule.iou < 0 ? 2 : 1;
    score scores[MOST_RULES];
    for (int r = 0; done && r < count; r++)
        done = keep_score(&scores[r], e, (score_rule){overlaps[r], .points = o->rule.points}, err);
    if (done) print_table(e, scores, count);
    return done && look_closer(e, o, scores[0], err);
}

static bool score_flow(evaluation *e, const invocation *call, error *err)
{
    const eval_options *o = call->options;
    net *n = e->model.net;
    data_file data;
    if (!data_file_choose(&data, e->memory, o->data, n->settings.data, n->path, err)) return false;
    const char *list = data_file_scoring_list(&data, err);
    if (!list || !pairs_read(&e->set, e->memory, list, data.section.path, err) ||
        !model_load(&e->model, call->operands[1], call->device, call->precision, err))
        return false;
    flow_scorer *flow = flow_scorer_open(n, &e->set, e->model.type, CACHE_SHARE, err);
    flow_score s;
    bool done = flow && flow_scorer_run(flow, &s, err);
    flow_scorer_close(flow);
    if (!done) return false;
    printf("EPE %.4f  zero-flow %.4f  ", s.error, s.zero_flow_error);
    print_count(&e->set);
    printf(" pair%s\n", e->set.listed == 1 ? "" : "s");
    return true;
}

static bool score_by_task(evaluation *e, const invocation *call, error *err)
{
    const eval_options *o = call->options;
    if (o->rule.threshold >= 0 && !o->report)
        return error_set(
            err, "--thresh changes only the report\n  fix: add --report FOLDER, or leave it out");
    task_kind task = net_task(e->model.net);
    if (task != TASK_CLASSIFY && task != TASK_FLOW) return score_detector(e, call, err);
    if (o->rule.iou >= 0 || o->rule.points || o->report)
        return error_set(err,
                         "%s: finds %s, not boxes\n  fix: leave out --iou, --points and --report",
                         e->model.net->path, task == TASK_FLOW ? "flow" : "classes");
    return task == TASK_FLOW ? score_flow(e, call, err)
                             : eval_classifier(&e->model, call, o->data, err);
}

static int run_eval(const invocation *call, error *err)
{
    evaluation e = {.model.net = net_open_edited(call->cfg, err), .memory = call->memory};
    if (!e.model.net) return EXIT_FAILURE;
    return conclude(&e, score_by_task(&e, call, err));
}

static int run_map(const invocation *call, error *err)
{
    const eval_options *o = call->options;
    evaluation e = {.memory = call->memory, .as_darknet = true};
    double start = clock_seconds();
    e.model.net = net_open_edited(call->cfg, err);
    if (!e.model.net || !evaluate(&e, call, call->operands[2], call->operands[0], err))
        return conclude(&e, false);
    fprintf(stderr, "Total Detection Time: %.0f Seconds\n", clock_seconds() - start);
    score_rule rule = o->rule;
    rule.counts_in_order = true;
    score s = scorer_measure(e.scorer, rule);
    score_report_darknet(&s, e.model.net, e.names);
    printf(" measured ");
    print_coverage(&e.set, s.all.truths);
    return conclude(&e, true);
}

const command eval_command = {
    .name = "eval",
    .operands = "CFG WEIGHTS",
    .summary =
        "Score a detector by mAP, a classifier by top-1 and top-5, or flow by end-point error.",
    .example = "yolov4-tiny.cfg yolov4-tiny.weights --data coco.data",
    .flags = eval_flags,
    .options_size = sizeof(eval_options),
    .run = run_eval,
};

const command detector_map_command = {
    .name = "detector map",
    .operands = "DATA CFG WEIGHTS",
    .summary = "eval, with Darknet's arguments and output.",
    .example = "coco.data yolov4-tiny.cfg yolov4-tiny.weights -iou_thresh 0.75",
    .flags = map_flags,
    .options_size = sizeof(eval_options),
    .run = run_map,
};
