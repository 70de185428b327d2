/* darknet classify, and Darknet's spelling of it, darknet classifier predict. */
#include "tasks/classify.h"
#include "base/clock.h"
#include "cli/class_names.h"
#include "cli/command.h"
#include "cli/darknet_banner.h"
#include "cli/darknet_flags.h"
#include "cli/image_list.h"
#include "data/array.h"
#include "tasks/model.h"

#include <stdlib.h>

typedef struct {
    const char *names, *data;
    int top;
} classify_options;

static const flag classify_flags[] = {
    FLAG_INT("--top", classify_options, top, .alias = "-t", .fallback = 5, FLAG_RANGE(1, INT_MAX),
             .help = "how many classes to print"),
    FLAG_TEXT("--names", "FILE", classify_options, names, .help = "the classes' names, one a line"),
    FLAG_TEXT("--data", "FILE", classify_options, data,
              .help = "a .data file with the names (default: data= in [net])"),
    DARKNET_IDLE_FLAGS,
    {0},
};

static const flag predict_flags[] = {
    FLAG_INT("-t", classify_options, top, .alias = "--top", FLAG_RANGE(0, INT_MAX),
             .help = "how many classes to print (default: top= in DATA, or 1)"),
    DARKNET_IDLE_FLAGS,
    {0},
};

typedef struct {
    model model;
    classifier *classifier;
    const char **names;
    int top, failures;
    bool as_darknet, arrays;
} session;

static void print_classes(const session *s, const float *probabilities)
{
    int classes = classifier_classes(s->model.net);
    for (int i = 0, c = -1; i < MIN(s->top, classes); i++) {
        c = class_next_likeliest(probabilities, classes, c);
        cli_print_text(stdout, s->names[c]);
        printf(": %f\n", probabilities[c]);
    }
}

/* An image that cannot be read is reported and counted. This fails only if the run cannot go on. */
static bool classify_image(session *s, const char *path, error *err)
{
    const net_settings *settings = &s->model.net->settings;
    image im = {0};
    if (!s->arrays && !image_read(&im, path, settings->channels, err)) {
        cli_report(err->message);
        *err->message = '\0';
        s->failures++;
        return true;
    }
    double start = clock_seconds();
    const float *probabilities = s->arrays ? classifier_run_array(s->classifier, path, err)
                                           : classifier_run_one(s->classifier, &im, err);
    double seconds = clock_seconds() - start;
    image_free(&im);
    if (!probabilities) return false;
    if (s->as_darknet) printf("%d %d\n", settings->width, settings->height);
    cli_print_text(stdout, path);
    printf(": Predicted in %f milli-seconds.\n", 1000 * seconds);
    print_classes(s, probabilities);
    return true;
}

static bool classify_images(session *s, arena *a, word_list operands, error *err)
{
    word_list images;
    if (!image_list_expand(&images, a, operands, err)) return false;
    for (int i = 0; i < images.count; i++)
        if (!classify_image(s, images.items[i], err)) return false;
    while (images.count == 0) {
        fputs("Enter Image Path: ", stdout);
        fflush(stdout);
        bool failed = false;
        const char *path = image_list_read(a, &failed, err);
        if (!path) return !failed;
        if (!classify_image(s, path, err)) return false;
    }
    return true;
}

/* The weights are operand number `first`, and the images follow. */
static int finish(session *s, const invocation *call, int first, error *err)
{
    model *m = &s->model;
    word_list images = {call->operands + first + 1, call->operand_count - first - 1};
    if (s->names)
        s->arrays =
            images.count ? path_is_array(images.items[0]) : input_needs_arrays(&m->net->settings);
    bool done = s->names &&
                model_load(m, call->operands[first], call->device, call->precision, err) &&
                (!s->as_darknet || darknet_banner(m->net, call->operands[first], false, err)) &&
                (s->classifier = classifier_open(m->net, m->type, 1, s->arrays, err)) &&
                classify_images(s, call->memory, images, err);
    classifier_close(s->classifier);
    model_close(m);
    return done && s->failures == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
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
    .summary = "Name the likeliest classes of images, folders of them, or paths on standard input.",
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
