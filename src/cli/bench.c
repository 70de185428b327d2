/* darknet bench: the time of a training step or of inference, with everything in it. */
#include "base/clock.h"
#include "cli/bench_job.h"
#include "cli/bench_layers.h"
#include "cli/command.h"
#include "net/devices.h"
#include "tasks/flow.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { ROUNDS = 9, FEWEST_ROUNDS = 3, MAX_SIDE = 16384 };

typedef struct {
    int batch, subdivisions;
    const char *size, *weights;
    float seconds;
    bool json, layers;
} bench_options;

static const flag flags[] = {
    FLAG_INT("--batch", bench_options, batch, FLAG_RANGE(1, 65535),
             .help = "images in a step (default: the cfg's to train, 1 to infer)"),
    FLAG_TEXT("--size", "S|WxH", bench_options, size, .help = "of the input (default: the cfg's)"),
    FLAG_INT("--subdivisions", bench_options, subdivisions, .fallback = 1, FLAG_RANGE(1, 65535),
             .help = "groups of images with their own batch statistics"),
    FLAG_TEXT("--weights", "FILE", bench_options, weights, .help = "in place of random ones"),
    FLAG_FLOAT("--seconds", bench_options, seconds, .fallback = 1, FLAG_RANGE(0, 3600),
               .help = "how long to measure"),
    FLAG_SWITCH("--layers", bench_options, layers, .help = "list each kernel beside its floor"),
    FLAG_SWITCH("--json", bench_options, json, .help = "print one JSON object"),
    {0},
};

typedef struct {
    const bench_options *options;
    net *net;
    device *device;
    bench_images images;
    bench_job job;

    double setup_seconds; /* to the end of the first step, less what only a benchmark does */
    double step_seconds;
    double latency; /* of inference, when each run waits for the one before */
    double outcome;
    json_t *layers;
} bench;

static bool parse_size(plan_request *request, const char *text, error *err)
{
    char *end = NULL;
    long width = isdigit((unsigned char)*text) ? strtol(text, &end, 10) : 0, height = width;
    if (end && *end == 'x' && isdigit((unsigned char)end[1])) height = strtol(end + 1, &end, 10);
    if (!end || *end || MIN(width, height) < 1 || MAX(width, height) > MAX_SIDE)
        return error_set(
            err, "--size cannot be '%s'\n  fix: give one such as 416 or 640x384, up to %d a side",
            text, MAX_SIDE);
    request->width = (int)width;
    request->height = (int)height;
    return true;
}

static bool make_request(plan_request *request, const bench *b, const char *job, error *err)
{
    const net_settings *s = &b->net->settings;
    bool training = strcmp(job, "train") == 0;
    if (!training && strcmp(job, "infer") != 0)
        return error_set(err, "'%s' is not a job\n  fix: write train or infer", job);
    *request = (plan_request){
        .training = training,
        .width = s->width,
        .height = s->height,
        .batch = b->options->batch ? b->options->batch
                 : training        ? s->batch
                                   : 1,
        .subdivisions = b->options->subdivisions,
    };
    if (b->options->size && !parse_size(request, b->options->size, err)) return false;
    return net_task(b->net) != TASK_FLOW ||
           flow_pad_size(&request->width, &request->height, b->net, err);
}

static bool take_first_step(bench *b, const invocation *call, error *err)
{
    double start = clock_seconds();
    plan_request request = {0};
    if (!(b->net = net_open_edited(call->cfg, err)) ||
        !make_request(&request, b, call->operands[1], err) ||
        !(b->device = device_open(call->device, err)) ||
        !device_precision(&request.type, b->device, call->precision, request.training, err) ||
        !net_load(b->net, b->device, b->options->weights, WEIGHTS_COMPLETE, 1, err))
        return false;
    b->setup_seconds = clock_seconds() - start;

    if (!bench_images_open(&b->images, b->net, &request, err) ||
        (!request.training && !b->options->weights &&
         !bench_settle_statistics(b->net, &b->images, request, err)))
        return false;

    start = clock_seconds();
    if (!bench_job_open(&b->job, b->net, &b->images, request, err) ||
        !bench_job_run(&b->job, 1, 1, err))
        return false;
    b->setup_seconds += clock_seconds() - start;
    return request.training || bench_job_settle_threshold(&b->job, err);
}

static bool time_round(double *step_seconds, bench_job *job, int64_t steps, int depth, error *err)
{
    double start = clock_seconds();
    bool ran = bench_job_run(job, steps, depth, err);
    *step_seconds = (clock_seconds() - start) / (double)steps;
    return ran;
}

/* Rounds double in length until they are long enough, which also warms the device up. */
static bool time_steps(double *median, bench_job *job, double seconds, int depth, error *err)
{
    double step = 0, rounds[ROUNDS];
    int64_t steps = 1;
    for (;; steps *= 2) {
        if (!time_round(&step, job, steps, depth, err)) return false;
        if (step * (double)steps >= seconds / ROUNDS / 2) break;
    }
    steps = MAX((int64_t)(seconds / ROUNDS / step), 1);
    int count = step * ROUNDS > seconds ? FEWEST_ROUNDS : ROUNDS;
    for (int i = 0; i < count; i++)
        if (!time_round(&rounds[i], job, steps, depth, err)) return false;
    *median = bench_median(rounds, count);
    return true;
}

static bool measure(bench *b, error *err)
{
    const plan_request *r = &b->job.request;
    double seconds = b->options->seconds;
    if (!time_steps(&b->step_seconds, &b->job, seconds, PLAN_DEPTH, err)) return false;
    b->latency = b->step_seconds;
    if (!r->training && b->device->is_gpu && !time_steps(&b->latency, &b->job, seconds / 4, 1, err))
        return false;
    b->outcome = bench_job_outcome(&b->job);
    if (!isfinite(b->outcome))
        return error_set(err,
                         "%s: gives values that are not finite in %s with random weights, so its "
                         "time (%.3f ms) means little\n  fix: try --precision fp32",
                         b->net->path, dtype_name(r->type), 1e3 * b->step_seconds);
    return !b->options->layers ||
           (b->layers = bench_layers_measure(b->job.plan, b->device, r->type, err));
}

static int peak_mib(const bench *b)
{
    return (int)DIVIDE_UP(plan_describe(b->job.plan).device_bytes, 1 << 20);
}

static void print_text(const bench *b)
{
    const plan_request *r = &b->job.request;
    if (b->layers) bench_layers_print(b->layers);
    cli_print_text(stdout, b->net->path);
    printf(": %s, batch %d, %dx%d, %s on %s\n", r->training ? "train" : "infer", r->batch, r->width,
           r->height, dtype_name(r->type), b->device->name);
    printf("%.3f ms a step, %.1f images/s", 1e3 * b->step_seconds, r->batch / b->step_seconds);
    if (r->training)
        printf(", loss %.4g", b->outcome);
    else
        printf(", %.3f ms latency", 1e3 * b->latency);
    if (b->job.on_host) printf(", %.0f boxes an image", b->outcome);
    printf("\n%d MiB at the peak, first step after %.2f s\n", peak_mib(b), b->setup_seconds);
}

/* A path that is not UTF-8 is left out. */
static bool print_json(const bench *b, error *err)
{
    const plan_request *r = &b->job.request;
    json_t *report = json_pack(
        "{so* ss si si si si ss ss sf sf so* si sf sO*}", "cfg", json_string(b->net->path), "job",
        r->training ? "train" : "infer", "batch", r->batch, "subdivisions", r->subdivisions,
        "width", r->width, "height", r->height, "device", b->device->name, "precision",
        dtype_name(r->type), "ms", 1e3 * b->step_seconds, "images_per_s",
        r->batch / b->step_seconds, "latency_ms", r->training ? NULL : json_real(1e3 * b->latency),
        "peak_mib", peak_mib(b), "setup_s", b->setup_seconds, "layers", b->layers);
    if (!report) return error_set(err, "out of memory");
    json_dumpf(report, stdout, JSON_REAL_PRECISION(6));
    putchar('\n');
    json_decref(report);
    return true;
}

static int run(const invocation *call, error *err)
{
    bench b = {.options = call->options};
    bool done = take_first_step(&b, call, err) && measure(&b, err);
    if (done && b.options->json)
        done = print_json(&b, err);
    else if (done)
        print_text(&b);
    json_decref(b.layers);
    bench_job_close(&b.job);
    bench_images_close(&b.images);
    net_close(b.net);
    if (b.device) b.device->close(b.device);
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}

const command bench_command = {
    .name = "bench",
    .operands = "CFG train|infer",
    .summary = "time a training step or inference, with random weights and generated images",
    .example = "cfg/net.cfg train --batch 64 --size 416 --layers",
    .flags = flags,
    .options_size = sizeof(bench_options),
    .run = run,
};
