#include "cli/bench_job.h"

#include "data/array.h"
#include "data/fit.h"
#include "data/motion.h"
#include "data/pairs.h"
#include "data/shapes.h"
#include "tasks/classify.h"

#include <math.h>
#include <stdlib.h>

enum { IMAGE_WIDTH = 640, IMAGE_HEIGHT = 480, MAX_IMAGES = 128, MAX_PAIRS = 16, SEED = 1 };
enum { USUAL_BOXES = 20, ROOM_FOR_BOXES = 4 * USUAL_BOXES };

/* Small enough that any network stays finite with no burn-in. */
#define LEARNING_RATE 1e-6f

static bool takes_arrays(const net *n)
{
    return net_task(n) == TASK_CLASSIFY && input_needs_arrays(&n->settings);
}

bool bench_images_open(bench_images *images, const net *n, const plan_request *request, error *err)
{
    cache_request keep = {.channels = n->settings.channels, .device_share = 0.5f};
    dataset *set = &images->set;
    set->count = request->batch;
    if (takes_arrays(n)) return true;
    bool made = net_task(n) == TASK_FLOW
                    ? motion_create(set, &images->memory, MIN(request->batch, MAX_PAIRS),
                                    request->width, request->height, err)
                    : shapes_create(set, &images->memory, MIN(2 * request->batch, MAX_IMAGES),
                                    IMAGE_WIDTH, IMAGE_HEIGHT, n->detector.classes, err);
    for (int i = 0; made && net_task(n) == TASK_CLASSIFY && i < set->count; i++)
        set->items[i].class_id = i % classifier_classes(n);
    return made && (images->cache = image_cache_open(n->device, set, &keep, err));
}

void bench_images_close(bench_images *images)
{
    image_cache_close(images->cache);
    arena_free(&images->memory);
}

static bool finds_boxes(const bench_job *job)
{
    return job->net->detector.classes > 0;
}

static size_t list_bytes(const bench_job *job)
{
    return (size_t)job->request.batch * ROOM_FOR_BOXES * sizeof(detection);
}

static bool finds_flow(const bench_job *job)
{
    return net_task(job->net) == TASK_FLOW;
}

/* Feeds the next step's batch, with its boxes, classes or flow. */
static bool draw_batch(bench_job *job, error *err)
{
    const plan_request *r = &job->request;
    const plan_ports *ports = plan_get_ports(job->plan);
    void *input = plan_feed(job->plan, ports->input);
    if (finds_flow(job))
        return batch_draw_pairs(input, &job->source, job->queued, r->width, r->height, err);
    void *truth = plan_feed(job->plan, ports->truth);
    if (!finds_boxes(job))
        return batch_draw_classes(input, (class_rows){truth, ports->truth.c, ports->truth.stride},
                                  &job->source, job->queued, r->width, r->height, err);
    return batch_draw(input, truth, r->max_boxes, &job->source, job->queued, r->width, r->height,
                      err);
}

static bool feed_images(bench_job *job, error *err)
{
    const plan_request *r = &job->request;
    sample *samples = plan_feed(job->plan, plan_get_ports(job->plan)->input);
    decode_request *requests = finds_boxes(job) ? plan_feed(job->plan, job->ports.decode) : NULL;
    for (int i = 0; i < r->batch; i++) {
        int index = i % job->source.set->count;
        image im;
        if (!image_cache_fetch(job->source.images, &im, &index, 1, err)) return false;
        samples[i] = requests ? fit_sample(&im, r->width, r->height, job->settings.letter_box)
                              : fit_centre(&im, r->width, r->height);
        fit_frame frame = fit_find_frame(&im, r->width, r->height, job->settings.letter_box);
        if (requests)
            requests[i] = (decode_request){1, frame.left, frame.top, frame.width, frame.height};
    }
    return true;
}

/* Noise, and in training a class for each, for good. */
static void feed_arrays(bench_job *job)
{
    const plan_ports *ports = plan_get_ports(job->plan);
    float *values = plan_feed(job->plan, ports->input);
    for (size_t i = 0; i < (size_t)job->request.batch * (size_t)ports->input.w; i++)
        values[i] = random_unit_at(SEED, i);
    for (int i = 0; job->request.training && i < job->request.batch; i++)
        ((float *)plan_feed(job->plan,
                            ports->truth))[i * ports->truth.stride + i % ports->truth.c] = 1;
}

static bool open_lists(bench_job *job, error *err)
{
    device *d = job->net->device;
    job->on_device = d->alloc(d, list_bytes(job), err);
    if (!job->on_device) return false;
    *(suppress_request *)plan_feed(job->plan, job->ports.suppress) =
        (suppress_request){job->on_device, list_bytes(job) / sizeof(detection), DETECT_OVERLAP};
    job->on_host = malloc(list_bytes(job));
    return job->on_host || error_set(err, "out of memory");
}

bool bench_job_open(bench_job *job, net *n, bench_images *images, plan_request request, error *err)
{
    *job =
        (bench_job){.net = n, .request = request, .settings = n->settings, .rate = LEARNING_RATE};
    job->settings.batch = request.batch;
    job->source =
        (batch_source){&images->set, images->cache, &job->settings, &n->detector, .seed = SEED};
    job->output_layer = n->head_count ? n->heads[n->head_count - 1].layer : n->layer_count - 1;

    plan_request *r = &job->request;
    r->planar_input = takes_arrays(n);
    if (r->training) {
        r->max_boxes = r->planar_input ? 0 : batch_max_boxes(&job->source);
    } else if (finds_boxes(job)) {
        r->extend = detect_extend;
        r->context = &job->ports;
    } else {
        r->taps = &job->output_layer;
        r->tap_count = 1;
    }
    job->plan = plan_open(n, r, err);
    if (!job->plan) return false;
    if (r->planar_input) {
        feed_arrays(job);
        return true;
    }
    if (finds_flow(job)) return draw_batch(job, err);
    if (!r->training) return feed_images(job, err) && (!finds_boxes(job) || open_lists(job, err));

    return true;
}

void bench_job_close(bench_job *job)
{
    if (!job->plan) return;
    plan_close(job->plan);
    job->net->device->release(job->net->device, job->on_device);
    free(job->on_host);
}

static bool queue_step(bench_job *job, error *err)
{
    job->queued++;
    if (job->request.training) {
        if (!job->request.planar_input && !draw_batch(job, err)) return false;
        plan_set_step(job->plan, job->queued, job->rate, SEED);
    }
    if (!plan_submit(job->plan, err)) return false;
    device *d = job->net->device;
    if (job->on_host) d->download(d, job->on_host, job->on_device, list_bytes(job));
    return true;
}

bool bench_job_run(bench_job *job, int64_t steps, int depth, error *err)
{
    int64_t last = job->queued + steps;
    bool ran = true;
    while (ran && job->collected < last) {
        if (job->queued < last && job->queued - job->collected < depth) {
            ran = queue_step(job, err);
        } else {
            ran = plan_collect(job->plan, err);
            job->collected++;
        }
    }
    device *d = job->net->device;
    return d->wait(d, DEVICE_ALL_WORK, err) && ran;
}

bool bench_settle_statistics(net *n, bench_images *images, plan_request request, error *err)
{
    enum { FEW_IMAGES = 4, GPU_STEPS = 48 };
    if (n->head_count == 0) return true; /* it cannot take a training step */
    request.training = true;
    request.type = n->device->train_type;
    request.batch = MIN(FEW_IMAGES, images->set.count);
    request.subdivisions = 1;
    bench_job job;
    bool settled = bench_job_open(&job, n, images, request, err);
    job.rate = 0;
    /* A GPU's speed depends on its power draw, and so on the values. A CPU needs them only finite.
     */
    settled = settled && bench_job_run(&job, n->device->is_gpu ? GPU_STEPS : 1, 1, err);
    bench_job_close(&job);
    return settled;
}

static bool count_boxes(double *boxes, bench_job *job, float threshold, error *err)
{
    decode_request *requests = plan_feed(job->plan, job->ports.decode);
    for (int i = 0; i < job->request.batch; i++) requests[i].threshold = threshold;
    if (!bench_job_run(job, 1, 1, err)) return false;
    *boxes = bench_job_outcome(job);
    return true;
}

/* The search comes down from above, since a threshold far too low passes nearly every score. */
bool bench_job_settle_threshold(bench_job *job, error *err)
{
    enum { MAX_TRIES = 40 };
    if (!finds_boxes(job)) return true;
    float too_high = 1, too_low = 0;
    for (int i = 0; i < MAX_TRIES; i++) {
        float threshold = too_low > 0 ? (too_low + too_high) / 2 : 0.85f * too_high;
        double boxes = 0;
        if (!count_boxes(&boxes, job, threshold, err)) return false;
        if (boxes < 0.75 * USUAL_BOXES)
            too_high = threshold;
        else if (boxes > 1.25 * USUAL_BOXES)
            too_low = threshold;
        else
            break;
    }
    return true;
}

double bench_job_outcome(const bench_job *job)
{
    if (job->request.training) return plan_loss(job->plan);
    if (!finds_boxes(job)) {
        const float *outputs = plan_result(job->plan, plan_get_ports(job->plan)->taps[0]);
        return isfinite(outputs[0]) ? 0 : NAN;
    }
    const suppress_report *reports = plan_result(job->plan, job->ports.reports);
    double boxes = 0;
    for (int i = 0; i < job->request.batch; i++)
        boxes += reports[i].not_finite ? NAN : (double)reports[i].count;
    return boxes / job->request.batch;
}
