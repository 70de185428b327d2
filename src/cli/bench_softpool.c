/* darknet bench softpool: forward and backward in 1, 2 and 3 dimensions, beside a copy. */
#include "cli/bench_operator.h"

#include <stdio.h>

enum { MAX_CPU_IMAGES = 2 };

/* With the microseconds that the published kernels take on an H100, in fp32. */
typedef struct {
    int n, c, depth, h, w, size, stride;
    double forward, backward;
} pool_case;

static const pool_case cases[] = {
    {64, 64, 1, 1, 16384, 2, 2, 330, 485},
    {64, 64, 1, 128, 128, 2, 2, 330, 471},
    {64, 64, 1, 128, 128, 3, 2, 485, 654},
    {16, 64, 16, 64, 64, 2, 2, 431, 452},
};

typedef struct {
    double microseconds, bytes;
} traffic;

static int pooled_axis(window_axis *axis, const pool_case *job, int length)
{
    *axis = length > 1 ? (window_axis){job->size, job->stride, 1, 0} : (window_axis){1, 1, 1, 0};
    return (length - axis->size) / axis->stride + 1;
}

static bool time_traffic(traffic *out, fragment *f, const operator_bench *b, int first, int count)
{
    out->bytes = 0;
    for (int i = first; i < first + count; i++)
        out->bytes += op_estimate(&f->graph.pass.items[i]).bytes;
    return operator_bench_time(&out->microseconds, f, b, first, count);
}

/* Sets the forward pass, the backward pass, and a copy of the input. */
static bool measure(traffic out[3], const operator_bench *b, const pool_case *job, int images)
{
    fragment f;
    fragment_open(&f, b->device, b->type, images, b->err);
    graph *g = &f.graph;
    volume_settings pool = {.depth = job->depth};
    pool.out_depth = pooled_axis(&pool.z, job, job->depth);
    int h = pooled_axis(&pool.window.y, job, job->h), w = pooled_axis(&pool.window.x, job, job->w);
    tensor in = operator_bench_noise(&f, b, job->h, job->w, job->c * job->depth), gradient = in;
    tensor pooled = graph_softpool(g, in, pool, h, w),
           dy = operator_bench_noise(&f, b, h, w, pooled.c);
    fragment_differentiate(&f, (fragment_pull){&pooled, &dy, 1, &gradient, 1});
    int copy = g->pass.count;
    graph_add(g,
              (op){OP_COPY, .out = graph_map(g, in.h, in.w, in.c), .in = in, .copy.count = in.c});
    bool done = fragment_load(&f) && time_traffic(&out[0], &f, b, 0, 1) &&
                time_traffic(&out[1], &f, b, 1, copy - 1) && time_traffic(&out[2], &f, b, copy, 1);
    fragment_close(&f);
    return done;
}

static void print_pass(traffic pass, traffic copy, double published)
{
    double share = pass.bytes / pass.microseconds / (copy.bytes / copy.microseconds);
    printf("%9.1f (%3.0f%%, %4.1fx)", pass.microseconds, 100 * share,
           published / pass.microseconds);
}

static bool report(const operator_bench *b)
{
    printf("(The share of a copy's bandwidth, and times as fast as the published kernels on an "
           "H100.)\n"
           "  %-20s%-8s%23s%23s%11s\n",
           "input", "window", "forward", "backward", "copy GB/s");
    for (const pool_case *job = cases; job < cases + COUNT_OF(cases); job++) {
        int images = b->device->is_gpu ? job->n : MAX_CPU_IMAGES;
        traffic t[3];
        if (!measure(t, b, job, images)) return false;
        char shape[64];
        snprintf(shape, sizeof shape, "%dx%dx%dx%dx%d", images, job->c, job->depth, job->h, job->w);
        printf("  %-20s%d/%-6d", shape, job->size, job->stride);
        print_pass(t[0], t[2], job->forward * images / job->n);
        print_pass(t[1], t[2], job->backward * images / job->n);
        printf("%11.0f\n", t[2].bytes / t[2].microseconds / 1000);
    }
    return true;
}

static int run(const invocation *call, error *err)
{
    return operator_bench_run(call, (size_t)64 << 20, report, err);
}

const command bench_softpool_command = {
    .name = "bench softpool",
    .operands = "",
    .summary = "time SoftPool in 1, 2 and 3 dimensions, forward and backward, beside a copy",
    .example = "--precision fp32",
    .flags = operator_bench_flags,
    .options_size = sizeof(operator_bench_options),
    .run = run,
};
