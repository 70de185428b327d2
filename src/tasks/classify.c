#include "tasks/classify.h"

#include "data/array.h"
#include "data/cache.h"
#include "data/fit.h"
#include "net/plan.h"
#include "tasks/model.h"

#include <math.h>
#include <stdlib.h>

struct classifier {
    net *net;
    dtype type;
    int batch;
    bool arrays; /* are the inputs, not images */
    plan *plan;
    tensor logits, probabilities; /* results */
    bool *has_children;           /* for each class, in a tree */
};

bool classifier_check(const net *n, error *err)
{
    return net_task(n) == TASK_CLASSIFY ||
           error_set(err,
                     "%s: has no [softmax] head, so it gives no classes\n"
                     "  fix: give the cfg of a classifier",
                     n->path);
}

int classifier_classes(const net *n)
{
    tensor out = n->heads[n->head_count - 1].outputs.out;
    return out.h * out.w * out.c;
}

static tensor add_result(graph *g, tensor source)
{
    tensor result = graph_records(g, HOME_RESULT, source.h * source.w * source.c, sizeof(float));
    return graph_add(g, (op){OP_TO_PLANAR, .out = result, .in = source});
}

/* The logits come back too, since a softmax would hide one that has overflowed downwards. */
static bool add_results(graph *g, void *context)
{
    classifier *c = context;
    const op *head = &g->heads[g->head_count - 1].outputs;
    c->logits = add_result(g, head->in);
    c->probabilities = add_result(g, head->out);
    const tree_node *nodes = head->kind == OP_TREE ? graph_site(g, head->table)->contents : NULL;
    c->has_children = graph_alloc(g, (size_t)c->probabilities.w, sizeof *c->has_children);
    for (int i = 0; nodes && !g->failed && i < c->probabilities.w; i++)
        if (nodes[i].parent >= 0) c->has_children[nodes[i].parent] = true;
    return !g->failed;
}

static bool open_plan(classifier *c, error *err)
{
    plan_request request = {.type = c->type,
                            .width = c->net->settings.width,
                            .height = c->net->settings.height,
                            .batch = c->batch,
                            .planar_input = c->arrays,
                            .extend = add_results,
                            .context = c};
    plan_close(c->plan);
    c->plan = plan_open(c->net, &request, err);
    return c->plan != NULL;
}

classifier *classifier_open(net *n, dtype type, int batch, bool arrays, error *err)
{
    if (!classifier_check(n, err)) return NULL;
    classifier *c = malloc(sizeof *c);
    if (!c) {
        error_set(err, "out of memory");
        return NULL;
    }
    *c = (classifier){n, type, batch, .arrays = arrays};
    if (open_plan(c, err)) return c;
    classifier_close(c);
    return NULL;
}

classifier *classifier_open_to_fit(net *n, dtype type, int *batch, bool arrays, error *err)
{
    for (;; *batch /= 2) {
        classifier *c = classifier_open(n, type, *batch, arrays, err);
        if (c || !err->out_of_memory || *batch == 1) return c;
    }
}

void classifier_close(classifier *c)
{
    if (!c) return;
    plan_close(c->plan);
    free(c);
}

static bool is_finite(const classifier *c, tensor result, int count)
{
    const float *values = plan_result(c->plan, result);
    for (size_t i = 0; i < (size_t)count * (size_t)result.w; i++)
        if (!isfinite(values[i])) return false;
    return true;
}

/* A short batch is filled up with its first image, or keeps its old arrays. */
static bool feed(classifier *c, const image *on_device, const dataset_item *arrays, int count,
                 error *err)
{
    const net_settings *s = &c->net->settings;
    void *input = plan_feed(c->plan, plan_get_ports(c->plan)->input);
    for (int i = 0; on_device && i < c->batch; i++)
        ((sample *)input)[i] = fit_centre(&on_device[i < count ? i : 0], s->width, s->height);
    for (int i = 0; arrays && i < count; i++)
        if (!array_read((float *)input + (size_t)i * array_floats(s), arrays[i].path, s, err))
            return false;
    return true;
}

static const float *run(classifier *c, const image *on_device, const dataset_item *arrays,
                        int count, error *err)
{
    do {
        if (!feed(c, on_device, arrays, count, err) || !plan_submit(c->plan, err) ||
            !plan_collect(c->plan, err))
            return NULL;
        if (is_finite(c, c->logits, count) && is_finite(c, c->probabilities, count))
            return plan_result(c->plan, c->probabilities);
    } while (model_widen(&c->type, c->net, "classes", err) && open_plan(c, err));
    return NULL;
}

const float *classifier_run(classifier *c, const image *on_device, int count, error *err)
{
    return run(c, on_device, NULL, count, err);
}

const float *classifier_run_array(classifier *c, const char *path, error *err)
{
    return run(c, NULL, &(dataset_item){.path = path}, 1, err);
}

static bool comes_before(const float *probabilities, int first, int second)
{
    float a = probabilities[first], b = probabilities[second];
    return a > b || (a == b && first < second);
}

int class_next_likeliest(const float *probabilities, int classes, int previous)
{
    int next = -1;
    for (int c = 0; c < classes; c++)
        if ((previous < 0 || comes_before(probabilities, previous, c)) &&
            (next < 0 || comes_before(probabilities, c, next)))
            next = c;
    return next;
}

struct class_scorer {
    const dataset *set;
    classifier *classifier;
    image_cache *images;
    int places[];
};

class_scorer *class_scorer_open(net *n, dataset *set, dtype type, float share, error *err)
{
    class_scorer *s = calloc(1, sizeof *s + (size_t)set->count * sizeof *s->places);
    if (!s) {
        error_set(err, "out of memory");
        return NULL;
    }
    cache_request keep = {n->settings.channels, .device_share = share, .host_share = share,
                          .ranks = n->ranks};
    s->set = set;
    int batch = model_choose_batch(n, n->settings.width, n->settings.height,
                                   MAX(ranks_share(n->ranks, set->count).count, 1));
    s->classifier = classifier_open_to_fit(n, type, &batch, dataset_holds_arrays(set), err);
    if (s->classifier && (s->classifier->arrays
                              ? arrays_check(set, &n->settings, n->ranks, err)
                              : (s->images = image_cache_open(n->device, set, &keep, err)) != NULL))
        return s;
    class_scorer_close(s);
    return NULL;
}

void class_scorer_close(class_scorer *s)
{
    if (!s) return;
    classifier_close(s->classifier);
    image_cache_close(s->images);
    free(s);
}

static bool competes(const class_scorer *s, int class_id)
{
    return s->set->leaves ? s->set->leaves[class_id] : !s->classifier->has_children[class_id];
}

static int place_of(const class_scorer *s, const float *probabilities, int classes, int truth)
{
    int place = 0;
    for (int c = 0; c < classes; c++)
        place += competes(s, c) && comes_before(probabilities, c, truth);
    return competes(s, truth) ? place : INT_MAX;
}

static bool score_batch(class_scorer *s, int first, int count, error *err)
{
    int indices[MODEL_MOST_IMAGES], classes = classifier_classes(s->classifier->net);
    image on_device[MODEL_MOST_IMAGES];
    for (int i = 0; i < MODEL_MOST_IMAGES; i++) indices[i] = first + i;
    if (s->images && !image_cache_fetch(s->images, on_device, indices, count, err)) return false;
    const float *row = s->images ? classifier_run(s->classifier, on_device, count, err)
                                 : run(s->classifier, NULL, &s->set->items[first], count, err);
    for (int i = first; row && i < first + count; i++, row += classes)
        s->places[i] = place_of(s, row, classes, s->set->items[i].class_id);
    return row != NULL;
}

const int *class_scorer_run(class_scorer *s, error *err)
{
    rank_group *r = s->classifier->net->ranks;
    rank_share own = ranks_share(r, s->set->count);
    int batch = s->classifier->batch;
    bool scored = true;
    for (int done = 0; scored && done < own.count; done += batch)
        scored = score_batch(s, own.first + done, MIN(batch, own.count - done), err);
    if (!ranks_all(r, scored, err)) return NULL;
    ranks_gather(r, s->places, s->set->count, sizeof *s->places);
    return s->places;
}

double class_accuracy(const int *places, int count, int top)
{
    int found = 0;
    for (int i = 0; i < count; i++) found += places[i] < top;
    return (double)found / count;
}
