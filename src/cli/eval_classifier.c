/* darknet eval on a classifier, and Darknet's spelling of it, darknet classifier valid. */
#include "cli/eval_classifier.h"

#include "cli/darknet_banner.h"
#include "cli/darknet_flags.h"
#include "data/classes.h"
#include "tasks/classify.h"

#include <stdlib.h>

typedef struct {
    data_file data;
    class_source classes;
    dataset set;
    class_scorer *scorer;
    const int *places;
} evaluation;

static bool evaluate(evaluation *e, model *m, const invocation *call, const char *data_path,
                     const char *weights_path, error *err)
{
    const float cache_share = 0.25f;
    net *n = m->net;
    if (!data_file_choose(&e->data, call->memory, data_path, n->settings.data, n->path, err))
        return false;
    e->classes = (class_source){&e->data, classifier_classes(n), n->path};
    if (!classes_read_scored(&e->set, call->memory, &e->classes, err) ||
        !model_load(m, weights_path, call->device, call->precision, err))
        return false;
    e->scorer = class_scorer_open(n, &e->set, m->type, cache_share, err);
    e->places = e->scorer ? class_scorer_run(e->scorer, err) : NULL;
    return e->places != NULL;
}

typedef struct {
    int images, right;
} class_count;

static bool print_table(const evaluation *e, arena *a, error *err)
{
    const char **names = classes_names(&e->classes, a, err);
    class_count *counts = names ? ARENA_NEW(a, class_count, e->classes.count, err) : NULL;
    if (!counts) return false;
    for (int i = 0; i < e->set.count; i++) {
        counts[e->set.items[i].class_id].images++;
        counts[e->set.items[i].class_id].right += e->places[i] == 0;
    }
    puts("class images   top-1  name");
    for (int c = 0; c < e->classes.count; c++) {
        if (counts[c].images == 0) continue;
        printf("%5d %6d  %6.4f  ", c, counts[c].images, (double)counts[c].right / counts[c].images);
        cli_print_text(stdout, names[c]);
        putchar('\n');
    }
    int top = classes_top(&e->data), count = e->set.count;
    printf("top-1 %.4f  ", class_accuracy(e->places, count, 1));
    if (top > 1 && top < e->classes.count)
        printf("top-%d %.4f  ", top, class_accuracy(e->places, count, top));
    printf("on %d", count);
    if (count != e->set.listed) printf(" of %d", e->set.listed);
    printf(" image%s\n", e->set.listed == 1 ? "" : "s");
    return true;
}

bool eval_classifier(model *m, const invocation *call, const char *data_path, error *err)
{
    evaluation e = {0};
    bool done = evaluate(&e, m, call, data_path, call->operands[1], err) &&
                print_table(&e, call->memory, err);
    class_scorer_close(e.scorer);
    return done;
}

static void print_running_scores(const evaluation *e)
{
    int top = MAX(e->data.top, 1), first = 0, among_top = 0;
    for (int i = 0; i < e->set.count; i++) {
        first += e->places[i] == 0;
        among_top += e->places[i] < top;
        printf("\n%d: top 1: %f, top %d: %f", i, first / (i + 1.0), top, among_top / (i + 1.0));
    }
    putchar('\n');
}

static int run_valid(const invocation *call, error *err)
{
    model m;
    evaluation e = {0};
    bool done = model_open_classifier(&m, call->cfg, err) &&
                evaluate(&e, &m, call, call->operands[0], call->operands[2], err) &&
                darknet_banner(m.net, call->operands[2], false, err);
    if (done) print_running_scores(&e);
    class_scorer_close(e.scorer);
    model_close(&m);
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}

static const flag valid_flags[] = {DARKNET_IDLE_FLAGS, {0}};

const command classifier_valid_command = {
    .name = "classifier valid",
    .operands = "DATA CFG WEIGHTS",
    .summary = "eval of a classifier, with Darknet's arguments and output.",
    .example = "imagenet1k.data tiny.cfg tiny.weights",
    .flags = valid_flags,
    .run = run_valid,
};
