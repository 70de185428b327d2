/* Loading and running a network, and taking boxes from it. */
#include "api/classic_support.h"

#include "data/fit.h"
#include "tasks/forward.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* Wrappers mix single images with batches, so a plan is kept for each. */
struct classic_network {
    model model;
    int batch;
    forward *single, *batched;
    int planned_batch; /* of `batched` */
    forward *last;     /* that ran, if it succeeded */
};

static atomic_int chosen_gpu;

void cuda_set_device(int gpu)
{
    chosen_gpu = gpu;
}

/* The CPU's features are found when a network is loaded. */
void init_cpu(void)
{
}

/* No network has recurrent state. */
void reset_rnn(classic_network *n)
{
    (void)n;
}

static bool check_network(const classic_network *n, error *err)
{
    if (!n) error_set(err, "the network is NULL\n  fix: see why it could not be loaded");
    return n != NULL;
}

/* Gives the plan for this batch, which becomes the network's. */
static forward *prepare(classic_network *n, int batch, error *err)
{
    if (!check_network(n, err)) return NULL;
    n->last = NULL;
    if (batch < 1) {
        error_set(err, "a batch cannot have %d images\n  fix: give 1 or more", batch);
        return NULL;
    }
    n->batch = batch;
    if (batch > 1 && batch != n->planned_batch) {
        forward_close(n->batched);
        n->batched = NULL;
        n->planned_batch = batch;
    }
    forward **f = batch > 1 ? &n->batched : &n->single;
    if (!*f) *f = forward_open(n->model.net, n->model.type, batch, err);
    return *f;
}

static classic_network *load(const char *cfg, const char *weights, error *err)
{
    classic_network *n = calloc(1, sizeof *n);
    if (n ? classic_load(&n->model, cfg, weights, chosen_gpu, err)
          : error_set(err, "out of memory"))
        return n;
    classic_fail(err);
    free_network_ptr(n);
    return NULL;
}

/* `clear` concerns training alone. */
classic_network *load_network_custom(const char *cfg, const char *weights, int clear, int batch)
{
    (void)clear;
    error err = CLASSIC_ERROR;
    classic_network *n = load(cfg, weights, &err);
    if (!n || prepare(n, MAX(batch, 1), &err)) return n;
    classic_fail(&err);
    free_network_ptr(n);
    return NULL;
}

/* The cfg's batch is seldom run, so it is not planned yet. */
classic_network *load_network(const char *cfg, const char *weights, int clear)
{
    (void)clear;
    classic_network *n = load(cfg, weights, &(error)CLASSIC_ERROR);
    if (n) n->batch = n->model.net->settings.batch / n->model.net->settings.subdivisions;
    return n;
}

void free_network_ptr(classic_network *n)
{
    if (!n) return;
    forward_close(n->single);
    forward_close(n->batched);
    model_close(&n->model);
    free(n);
}

int network_width(const classic_network *n)
{
    return n ? n->model.net->settings.width : 0;
}

int network_height(const classic_network *n)
{
    return n ? n->model.net->settings.height : 0;
}

void set_batch_network(classic_network *n, int batch)
{
    if (n) n->batch = batch;
}

static bool run(classic_network *n, forward *f, const float *input, error *err)
{
    n->last = forward_run_on(f, input, err) ? f : NULL;
    return n->last != NULL;
}

static bool run_floats(classic_network *n, int batch, const float *input, error *err)
{
    forward *f = prepare(n, batch, err);
    if (!f) return false;
    if (!input) return error_set(err, "the input is NULL\n  fix: give the images' floats");
    return run(n, f, input, err);
}

static bool run_image(classic_network *n, planar_image im, bool letter_box, error *err)
{
    forward *f = prepare(n, 1, err);
    if (!f || !classic_check_image(im, err)) return false;
    planar_image input = forward_input(f, 0);
    if (im.c != input.c)
        return error_set(
            err, "the image has %d channels, but %s has channels=%d\n  fix: convert the image",
            im.c, n->model.net->path, input.c);
    bool fits = im.w == input.w && im.h == input.h;
    if (!fits) planar_fit(input, im, letter_box);
    return run(n, f, fits ? im.data : NULL, err);
}

static const float *output_if(bool ran, const classic_network *n, const error *err)
{
    if (ran) return forward_output(n->last);
    classic_fail(err);
    return NULL;
}

const float *network_predict_ptr(classic_network *n, const float *input)
{
    error err = CLASSIC_ERROR;
    return output_if(run_floats(n, n ? n->batch : 0, input, &err), n, &err);
}

const float *network_predict_image(classic_network *n, planar_image im)
{
    error err = CLASSIC_ERROR;
    return output_if(run_image(n, im, false, &err), n, &err);
}

const float *network_predict_image_letterbox(classic_network *n, planar_image im)
{
    error err = CLASSIC_ERROR;
    return output_if(run_image(n, im, true, &err), n, &err);
}

enum { UNCERTAINTIES = 4 };

/* The detections and their scores are one block, so suppression may reorder them freely. */
static classic_detections allocate_boxes(classic_network *n, int index, float threshold, error *err)
{
    if (!check_network(n, err) ||
        !(n->last || error_set(err, "there is no prediction to take boxes from\n  fix: first make "
                                    "a call such as network_predict_image succeed")))
        return (classic_detections){0};
    int classes = n->model.net->detector.classes;
    int count = forward_find(n->last, index, (decode_request){.threshold = threshold}, NULL, NULL);
    size_t floats = (size_t)classes + UNCERTAINTIES;
    classic_detection *dets = calloc((size_t)count + 1, sizeof *dets + floats * sizeof(float));
    if (!dets) {
        error_set(err, "no memory for %d detections\n  fix: raise the threshold", count);
        return (classic_detections){0};
    }
    for (int i = 0; i < count; i++)
        dets[i] = (classic_detection){.classes = classes,
                                      .prob = (float *)(dets + count) + (size_t)i * floats};
    return (classic_detections){count, dets};
}

static void fill_box(void *context, const candidate *found)
{
    classic_detection *d = (*(classic_detection **)context)++;
    d->bbox = found->bounds;
    d->objectness = found->kind == HEAD_REGION ? 1 : found->objectness;
    for (int c = 0; c < d->classes; c++) {
        d->prob[c] = found->scores[c];
        if (d->prob[c] > d->prob[d->best_class_idx]) d->best_class_idx = c;
    }
    if (found->kind == HEAD_GAUSSIAN)
        d->uc = memcpy(d->prob + d->classes, found->uncertainties, sizeof found->uncertainties);
}

/* What get_network_boxes is asked. */
typedef struct {
    image source; /* its size alone */
    float threshold;
    bool relative, letter_box;
    const int *map; /* concerns only a [region] with a tree */
} box_query;

static bool check_query(const classic_network *n, box_query q, error *err)
{
    bool needs_size = !q.relative || q.letter_box;
    if (needs_size && (q.source.width < 1 || q.source.height < 1))
        return error_set(err, "an image cannot be %d x %d\n  fix: give its size in pixels",
                         q.source.width, q.source.height);
    if (!check_network(n, err)) return false;
    return !q.map || !n->model.net->detector.has_tree ||
           error_set(err, "a map is not supported for a tree\n"
                          "  fix: pass NULL, to get the best guess for each box");
}

static classic_detections find_boxes(classic_network *n, int index, box_query q, error *err)
{
    classic_detections list = {0};
    if (check_query(n, q, err)) list = allocate_boxes(n, index, q.threshold, err);
    if (!list.dets) {
        classic_fail(err);
        return list;
    }
    fit_frame frame = fit_find_frame(&q.source, network_width(n), network_height(n), q.letter_box);
    if (!q.relative) frame = fit_frame_in_pixels(frame, &q.source);
    classic_detection *next = list.dets;
    forward_find(n->last, index,
                 (decode_request){q.threshold, frame.left, frame.top, frame.width, frame.height},
                 fill_box, (void *)&next);
    return list;
}

/* `hier` has no effect in Darknet either. */
classic_detection *get_network_boxes(classic_network *n, int w, int h, float thresh, float hier,
                                     const int *map, int relative, int *num, int letter)
{
    (void)hier;
    box_query query = {{.width = w, .height = h}, thresh, relative, letter, map};
    classic_detections list = find_boxes(n, 0, query, &(error)CLASSIC_ERROR);
    if (num) *num = list.num;
    return list.dets;
}

classic_detection *make_network_boxes(classic_network *n, float thresh, int *num)
{
    error err = CLASSIC_ERROR;
    classic_detections list = allocate_boxes(n, 0, thresh, &err);
    if (!list.dets) classic_fail(&err);
    if (num) *num = list.num;
    return list.dets;
}

/* NOLINTNEXTLINE(readability-function-size): the parameters are Darknet's */
classic_detections *network_predict_batch(classic_network *n, planar_image images, int batch, int w,
                                          int h, float thresh, float hier, const int *map,
                                          int relative, int letter)
{
    (void)hier;
    error err = CLASSIC_ERROR;
    classic_detections *lists = calloc((size_t)MAX(batch, 1), sizeof *lists);
    bool sound = lists || error_set(&err, "out of memory");
    if (sound && n && (images.w != network_width(n) || images.h != network_height(n)))
        sound = error_set(
            &err, "the images are %d x %d, but the network takes %d x %d\n  fix: resize them first",
            images.w, images.h, network_width(n), network_height(n));
    if (!sound || !run_floats(n, batch, images.data, &err)) {
        classic_fail(&err);
        return lists;
    }
    box_query query = {{.width = w, .height = h}, thresh, relative, letter, map};
    for (int i = 0; lists && i < batch; i++) lists[i] = find_boxes(n, i, query, &err);
    return lists;
}

void free_detections(classic_detection *dets, int count)
{
    (void)count;
    free(dets);
}

void free_batch_detections(classic_detections *lists, int count)
{
    for (int i = 0; lists && i < count; i++) free(lists[i].dets);
    free(lists);
}
