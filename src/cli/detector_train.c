/* darknet detector train: Darknet's arguments, file names and lines of output. */
#include "cli/darknet_training.h"
#include "cli/score_report.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct {
    training_options training;
    bool map;
    int map_epochs;
    float iou_thresh, thresh;
    const char *gpus;
} detector_options;

static const flag flags[] = {
    FLAG_SWITCH("-map", detector_options, map, .help = "validate, and keep the best weights"),
    FLAG_INT("-mAP_epochs", detector_options, map_epochs, .fallback = 4, FLAG_RANGE(1, INT_MAX),
             .help = "epochs between validations"),
    FLAG_FLOAT("-iou_thresh", detector_options, iou_thresh, .fallback = 0.5, FLAG_RANGE(0, 1),
               .help = "the overlap that a true detection must exceed"),
    FLAG_FLOAT("-thresh", detector_options, thresh, .fallback = 0.25, FLAG_RANGE(0, 1),
               .help = "the score above which detections are counted"),
    TRAINING_GPUS_FLAG(detector_options),
    TRAINING_FLAGS(detector_options),
    DARKNET_TRAINING_FLAGS,
    FLAG_IGNORED("-ext_output", NULL),
    FLAG_IGNORED("-points", "N"),
    {0},
};

typedef struct {
    const training *run;
    const detector_options *options;
    input_size size;
    double seconds; /* at the step before */
    double boxes, rewritten;
} darknet_log;

static const char *loss_name(const yolo_training *train)
{
    return train->mse ? "mse" : train->iou_loss == OVERLAP_GIOU ? "giou" : "iou";
}

static void print_head(darknet_log *log, const graph_head *head, const loss_report *reports,
                       int images)
{
    const yolo_training *train = &head->outputs.yolo.train;
    double count = 0, iou = 0, squares = 0, class_squares = 0;
    for (const loss_report *r = reports; r < reports + images; r++) {
        count += r->count;
        iou += r->iou;
        squares += r->squares;
        class_squares += r->class_squares;
        log->rewritten += r->rewritten;
    }
    log->boxes += count;
    count = MAX(count, 1);
    double total = squares / images, classes = train->obj_normalizer * class_squares / images;
    fprintf(stderr,
            "v3 (%s loss, Normalizer: (iou: %.2f, obj: %.2f, cls: %.2f) Region %d Avg (IOU: %f), "
            "count: %.0f, class_loss = %f, iou_loss = %f, total_loss = %f \n",
            loss_name(train), train->iou_normalizer, train->obj_normalizer, train->cls_normalizer,
            head->layer, iou / count, count, classes, total - classes, total);
}

static void print_heads(darknet_log *log, const plan *p)
{
    const net_settings *settings = &log->run->net->settings;
    const plan_ports *ports = plan_get_ports(p);
    int images = settings->batch / settings->subdivisions;
    for (int first = 0; first < settings->batch; first += images) {
        for (const graph_head *h = ports->heads; h < ports->heads + ports->head_count; h++)
            if (h->outputs.kind == OP_YOLO && h->outputs.yolo.kind == HEAD_YOLO)
                print_head(log, h, (const loss_report *)plan_result(p, h->report) + first, images);
        fprintf(stderr, " total_bbox = %.0f, rewritten_bbox = %f %% \n", log->boxes,
                100 * log->rewritten / MAX(log->boxes, 1));
    }
}

static void print_resize(darknet_log *log, input_size size)
{
    float random = log->run->task->random;
    if (random > 0 && (size.width != log->size.width || size.height != log->size.height))
        printf("Resizing, random_coef = %.2f \n\n %d x %d \n", schedule_size_factor(random),
               size.width, size.height);
    log->size = size;
}

static void print_step(void *context, const train_status *s, const step_report *step)
{
    darknet_log *log = context;
    const net_settings *settings = &log->run->net->settings;
    print_resize(log, step->size);
    printf("Loaded: %f seconds\n", step->feed_seconds);
    print_heads(log, step->plan);
    if (s->next_validation)
        printf("\n (next mAP calculation at %" PRId64 " iterations) ", s->next_validation);
    if (s->score.metrics[0].value > 0)
        printf("\n Last accuracy mAP@%0.2f = %2.2f %%, best = %2.2f %% ", log->options->iou_thresh,
               100 * s->score.metrics[0].value, 100 * s->best.metrics[0].value);
    printf("\n %" PRId64 ": %f, %f avg loss, %f rate, %f seconds, %" PRId64
           " images, %f hours left\n",
           s->step, step->loss, s->history.average_loss, step->rate, s->seconds - log->seconds,
           s->step * settings->batch, darknet_training_hours_left(log->run, s));
    log->seconds = s->seconds;
    fflush(stdout);
}

static void print_validation(void *context, const train_status *s)
{
    const darknet_log *log = context;
    score whole = detection_task_score(log->run->task);
    score_report_darknet(&whole, log->run->net, log->run->names);
    printf("\n mean_average_precision (mAP@%0.2f) = %f \n", whole.rule.iou,
           whole.all.average_precision);
    if (s->best.step == s->step) puts("New best mAP!");
}

static void print_resume_line(const training *t, const detector_options *options)
{
    darknet_training_start_resume_line(t, "detector train");
    if (options->map)
        printf(" -map -mAP_epochs %d -iou_thresh %g -thresh %g", options->map_epochs,
               options->iou_thresh, options->thresh);
    training_end_resume_line(t);
}

static bool prepare(training *t, const detector_options *options, error *err)
{
    enum { SHORT_RUN_PERIOD = 1000, LONG_RUN = 10000 };
    char **operands = t->call->operands;
    score_rule rule = {
        .iou = options->iou_thresh, .threshold = options->thresh, .counts_in_order = true};
    if (!training_read(t, operands[0], options->map ? &rule : NULL, err) ||
        !detector_check(t->net, err))
        return false;
    int period = t->net->settings.max_batches < LONG_RUN ? SHORT_RUN_PERIOD : LONG_RUN;
    return darknet_training_prepare(t, period, options->map_epochs, err);
}

static int run(const invocation *call, error *err)
{
    const detector_options *options = call->options;
    training t = {.call = call, .options = &options->training};
    darknet_log log = {.run = &t, .options = options};
    train_observer observer = {&log, .stepped = print_step, .validated = print_validation,
                               .saving = darknet_training_print_saving};
    bool ready = training_join(&t, options->gpus, err) && prepare(&t, options, err);
    int status = ready ? training_run(&t, observer, err) : EXIT_FAILURE;
    if (status != EXIT_SUCCESS && status != EXIT_FAILURE) print_resume_line(&t, options);
    training_close(&t);
    return status;
}

const command detector_train_command = {
    .name = "detector train",
    .operands = "DATA CFG [WEIGHTS]",
    .summary = "train, with Darknet's arguments and output",
    .example = "obj.data obj.cfg backbone.weights -map",
    .flags = flags,
    .options_size = sizeof(detector_options),
    .run = run,
};
