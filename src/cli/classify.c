/* darknet classify, and Darknet's spelling of it, darknet classifier predict. */
#include "tasks/classify.h"
#include "base/clock.h"
#include "cli/class_names.h"
#include "cli/command.h"
#include "cli/darknet_banner.h"
#include "cli/darknet_flags.h"
#include "cli/pipeline.h"
#include "data/array.h"
#include "data/stage.h"
#include "data/turbo.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *names, *data;
    int top;
    pipeline_options pipeline;
} classify_options;

static const flag classify_flags[] = {
    FLAG_INT("--top", classify_options, top, .alias = "-t", .fallback = 5, FLAG_RANGE(1, INT_MAX),
             .help = "how many classes to print"),
    FLAG_TEXT("--names", "FILE", classify_options, names, .help = "the classes' names, one a line"),
    FLAG_TEXT("--data", "FILE", classify_options, data,
              .help = "a .data file with the names (default: data= in [net])"),
    PIPELINE_FLAGS(classify_options),
    DARKNET_IDLE_FLAGS,
    {0},
};

static const flag predict_flags[] = {
    FLAG_INT("-t", classify_options, top, .alias = "--top", FLAG_RANGE(0, INT_MAX),
             .help = "how many classes to print (default: top= in DATA, or 1)"),
    PIPELINE_FLAGS(classify_options),
    DARKNET_IDLE_FLAGS,
    {0},
};

typedef struct {
    model model;
    classifier *classifier;
    const char **names;
    int top, classes;
    bool as_darknet, arrays;
    image_stage stage;
} session;

typedef struct {
    double seconds;
    float *probabilities;
    int *likeliest;
} verdict;

static bool run_frames(void *context, frame *const *frames, int count, error *err)
{
    session *s = context;
    double start = clock_seconds();
    const float *rows = NULL;
    image on_device[MODEL_MOST_IMAGES];
    if (s->arrays)
        rows = classifier_run_array(s->classifier, frames[0]->path, err);
    else if (pipeline_stage(&s->stage, on_device, frames, count, err))
        rows = classifier_run(s->classifier, on_device, count, err);
    double seconds = (clock_seconds() - start) / count;
    for (int i = 0; rows && i < count; i++, rows += s->classes) {
        arena *a = &frames[i]->memory;
        verdict *v = frames[i]->result = ARENA_NEW(a, verdict, 1, err);
        if (!v) return false;
        *v = (verdict){seconds, ARENA_NEW(a, float, s->classes, err),
                       ARENA_NEW(a, int, s->top, err)};
        if (!v->probabilities || !v->likeliest) return false;
        memcpy(v->probabilities, rows, (size_t)s->classes * sizeof *rows);
    }
    return rows != NULL;
}

static void rank_classes(void *context, frame *f)
{
    const session *s = context;
    const verdict *v = f->result;
    for (int i = 0, c = -1; i < s->top; i++)
        v->likeliest[i] = c = class_next_likeliest(v->probabilities, s->classes, c);
}

static bool print_classes(void *context, frame *f, error *err)
{
    (void)err;
    const session *s = context;
    const net_settings *settings = &s->model.net->settings;
    const verdict *v = f->result;
    if (!v) return true;
    if (s->as_darknet) printf("%d %d\n", settings->width, settings->height);
    pipeline_print_heading(stdout, f, v->seconds);
    for (int i = 0; i < s->top; i++) {
        cli_print_text(stdout, s->names[v->likeliest[i]]);
        printf(": %f\n", v->probabilities[v->likeliest[i]]);
    }
    return true;
}

static bool classify_inputs(session *s, const input_list *inputs, pipeline_options options,
                            error *err)
{
    net *n = s->model.net;
    s->arrays = inputs->asks || !inputs->paths.count ? input_needs_arrays(&n->settings)
                                                     : path_is_array(inputs->paths.items[0]);
    s->classes = classifier_classes(n);
    s->top = MIN(s->top, s->classes);
    s->stage.device = n->device;
    pipeline_job job = {s,
                        run_frames,
                        rank_classes,
                        print_classes,
                        n->device,
                        .batch = s->arrays ? 1 : pipeline_choose_batch(options, inputs, n),
                        .channels = s->arrays ? 0 : n->settings.channels,
                        .prints = true};
    turbo *codec = NULL;
    pipeline_totals totals = {0};
    bool done =
        (!options.turbo || (job.turbo = codec = turbo_open(err))) &&
        (s->classifier = classifier_open_to_fit(n, s->model.type, &job.batch, s->arrays, err)) &&
        pipeline_run(&totals, inputs, &job, err);
    if (done && !s->as_darknet) pipeline_report(&totals);
    if (done) *err->message = '\0';
    image_stage_free(&s->stage);
    classifier_close(s->classifier);
    turbo_close(codec);
    return done && totals.failures == 0;
}

/* The weights are operand number `first`, and the images follow. */
static int finish(session *s, const invocation *call, int first, error *err)
{
    const classify_options *o = call->options;
    model *m = &s->model;
    word_list operands = {call->operands + first + 1, call->operand_count - first - 1};
    input_list inputs;
    bool done = s->names && input_list_open(&inputs, call->memory, operands, err) &&
                model_load(m, call->operands[first], call->device, call->precision, err) &&
                (!s->as_darknet || darknet_banner(m->net, call->operands[first], false, err)) &&
                classify_inputs(s, &inputs, o->pipeline, err);
    model_close(m);
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int run_classify(const invocation *call, error *err)
{
    const classify_options *o = call->options;
    session s = {.top = o->top};
    if (model_open_classifier(&s.model, call->cfg, err))
        s.names = class_names_find(call->memory, o->names, o->data, s.model.net, err);
    return finish(&s, call, 1, err);
}

static int run_predict(const invocation *call, error *err)
{
    const classify_options *o = call->options;
    session s = {.as_darknet = true};
    data_file data;
    if (model_open_classifier(&s.model, call->cfg, err) &&
        data_file_read(&data, call->memory, call->operands[0], err)) {
        s.names = class_names_in(call->memory, &data, s.model.net, err);
        s.top = o->top ? o->top : MAX(data.top, 1);
    }
    return finish(&s, call, 2, err);
}

const command classify_command = {
    .name = "classify",
    .operands = "CFG WEIGHTS [IMAGE...]",
    .summary =
        "Name the likeliest classes of images, videos, folders, lists, or paths on standard input.",
    .example = "tiny.cfg tiny.weights dog.jpg --names imagenet.names",
    .flags = classify_flags,
    .options_size = sizeof(classify_options),
    .run = run_classify,
};

const command classifier_predict_command = {
    .name = "classifier predict",
    .operands = "DATA CFG WEIGHTS [IMAGE...]",
    .summary = "classify, with Darknet's arguments and output.",
    .example = "imagenet1k.data tiny.cfg tiny.weights dog.jpg",
    .flags = predict_flags,
    .options_size = sizeof(classify_options),
    .run = run_predict,
};
