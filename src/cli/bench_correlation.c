/* darknet bench correlation: RAFT's lookup beside its published kernel, RAFT's twelve lookups, and
 * two cost volumes beside their floors. */
#include "base/random.h"
#include "cli/bench_operator.h"

enum { LOOKUPS = 12, RAFT_CHANNELS = 256, RAFT_RADIUS = 4 };

typedef struct {
    int n, h, w, c;
} map_shape;

/* With the microseconds that RAFT's alt_cuda_corr takes on an H100, in fp32. */
static const struct {
    map_shape shape;
    double forward, backward;
} published[] = {
    {{1, 56, 128, RAFT_CHANNELS}, 4120, 6120},
    {{8, 48, 64, RAFT_CHANNELS}, 5930, 7970},
    {{1, 136, 240, RAFT_CHANNELS}, 6240, 8270},
};

static const struct {
    const char *name;
    map_shape shape;
    int radius, step;
} volumes[] = {
    {"FlowNetC", {1, 48, 64, 256}, 10, 2},
    {"FlowNetC", {8, 48, 64, 256}, 10, 2},
    {"PWC-Net", {1, 112, 256, 32}, 4, 1},
    {"PWC-Net", {8, 112, 256, 32}, 4, 1},
};

/* More than any of those maps, or their outputs, hold. */
enum { NOISE_COUNT = 20 << 20 };

typedef enum { SMOOTH, TWO_MOTIONS, RANDOM, MOTIONS } motion;
static const char *const motion_names[MOTIONS] = {"smooth", "two motions", "random"};

typedef struct {
    map_shape shape;
    correlation_settings settings;
    motion motion;
    int calls;
    bool training;
} workload;

/* In microseconds. The backward pass is that of the two maps. */
typedef struct {
    double forward, backward, coords, whole;
    double forward_floor, backward_floor;
    double mib;
} figures;

/* scripts/correlation_peer.py has the same smooth flow. The second motion is in slanted bands. */
static void make_flow(float *flow, map_shape shape, motion kind)
{
    random_stream random = random_start(kind, 0);
    const int area = shape.h * shape.w;
    for (int i = 0; i < shape.n * area; i++) {
        const int row = i % area / shape.w, column = i % shape.w;
        const float x = (float)column, y = (float)row;
        float u = 4 * sinf(x / 40 + y / 56), v = 4 * cosf(x / 48 - y / 36);
        if (kind == TWO_MOTIONS && (column + row / 2) / 27 % 2) {
            u += 12;
            v -= 8;
        } else if (kind == RANDOM) {
            u = random_between(&random, 0, (float)shape.w - 1) - x;
            v = random_between(&random, 0, (float)shape.h - 1) - y;
        }
        flow[i + i / area * area] = u;
        flow[i + i / area * area + area] = v;
    }
}

static tensor noise_input(fragment *f, const operator_bench *b, map_shape shape, int channels)
{
    return operator_bench_noise(f, b, shape.h, shape.w, channels);
}

/* Returns the number of ops in the forward pass. */
static int build(fragment *f, const operator_bench *b, const workload *job)
{
    const map_shape shape = job->shape;
    tensor inputs[3] = {0}, outputs[LOOKUPS], gradients[LOOKUPS];
    for (int i = 0; i < 2; i++) inputs[i] = noise_input(f, b, shape, shape.c);
    float *flow = graph_alloc(&f->graph, (size_t)shape.n * shape.h * shape.w, 2 * sizeof *flow);
    if (flow && job->settings.lookup) {
        make_flow(flow, shape, job->motion);
        inputs[2] = fragment_input(f, DTYPE_F32, shape.h, shape.w, 2, flow);
    }
    for (int i = 0; i < job->calls; i++)
        outputs[i] = graph_correlate(&f->graph, inputs[0], inputs[1], inputs[2], job->settings);
    const int forward = f->graph.pass.count;
    if (!job->training) return forward;

    for (int i = 0; i < job->calls; i++)
        gradients[i] = i ? gradients[0] : noise_input(f, b, shape, outputs[0].c);
    fragment_differentiate(f, (fragment_pull){outputs, gradients, job->calls, inputs, 3});
    return forward;
}

static double floor_of(const fragment *f, const operator_bench *b, int first, int count)
{
    if (!b->device->rates) return NAN;
    const device_rates rates = b->device->rates(b->device, b->type);
    double seconds = 0;
    for (int i = first; i < first + count; i++) {
        op_cost cost = op_estimate(&f->graph.pass.items[i]);
        seconds += fmax(cost.bytes / rates.bytes, cost.flops / rates.flops);
    }
    return 1e6 * seconds;
}

/* Several calls are timed as a whole. For one, the coordinates' gradient is the last op. */
static bool time_parts(figures *out, fragment *f, const operator_bench *b, const workload *job,
                       int forward)
{
    const int all = f->graph.pass.count, coords = job->settings.coords_gradient;
    if (job->calls > 1) return operator_bench_time(&out->whole, f, b, 0, all);
    const int backward = all - forward - coords;
    out->forward_floor = floor_of(f, b, 0, forward);
    out->backward_floor = floor_of(f, b, forward, backward);
    return operator_bench_time(&out->forward, f, b, 0, forward) &&
           operator_bench_time(&out->backward, f, b, forward, backward) &&
           operator_bench_time(&out->coords, f, b, all - coords, coords);
}

static bool measure(figures *out, const operator_bench *b, const workload *job)
{
    fragment f;
    fragment_open(&f, b->device, b->type, job->shape.n, b->err);
    int forward = build(&f, b, job);
    *out = (figures){0};
    bool done = fragment_load(&f) && time_parts(out, &f, b, job, forward);
    out->mib = (double)(f.bytes[HOME_PLAN] + f.bytes[HOME_WORKSPACE]) / (1 << 20);
    fragment_close(&f);
    return done;
}

static workload lookups(map_shape shape, int levels, int calls)
{
    correlation_settings settings = {.lookup = true,
                                     .radius = RAFT_RADIUS,
                                     .step = 1,
                                     .levels = levels,
                                     .scale = 1 / sqrtf((float)shape.c),
                                     .coords_gradient = calls == 1};
    return (workload){shape, settings, .calls = calls, .training = true};
}

static void print_shape(map_shape shape, const char *label)
{
    char text[48];
    snprintf(text, sizeof text, "%dx%dx%d", shape.n, shape.h, shape.w);
    printf("  %-11s%-12s", text, label);
}

static bool report_one_lookup(const operator_bench *b)
{
    printf("One lookup: %d channels, radius %d, one level. (Times as fast as RAFT's own kernel is "
           "on an H100.)\n  %-23s%18s%18s%14s\n",
           RAFT_CHANNELS, RAFT_RADIUS, "maps       coordinates", "forward", "backward",
           "to coords");
    for (int i = 0; i < COUNT_OF(published) * MOTIONS; i++) {
        const int row = i / MOTIONS;
        workload job = lookups(published[row].shape, 1, 1);
        job.motion = i % MOTIONS;
        figures t;
        if (!measure(&t, b, &job)) return false;
        print_shape(job.shape, motion_names[job.motion]);
        printf("%10.1f (%5.1f)%10.1f (%5.1f)%14.1f\n", t.forward,
               published[row].forward / t.forward, t.backward, published[row].backward / t.backward,
               t.coords);
    }
    return true;
}

static bool report_raft_lookups(const operator_bench *b)
{
    printf("\n%d lookups on %d levels, with their pyramid. (MiB, with the inputs.)\n"
           "  %-23s%18s%18s\n",
           LOOKUPS, PYRAMID_LEVELS, "maps", "forward", "with backward");
    for (int i = 0; i < COUNT_OF(published); i++) {
        workload job = lookups(published[i].shape, PYRAMID_LEVELS, LOOKUPS);
        figures training, inference;
        if (!measure(&training, b, &job)) return false;
        job.training = false;
        if (!measure(&inference, b, &job)) return false;
        print_shape(job.shape, motion_names[job.motion]);
        printf("%10.1f (%5.0f)%10.1f (%5.0f)\n", inference.whole, inference.mib, training.whole,
               training.mib);
    }
    return true;
}

static bool report_volumes(const operator_bench *b)
{
    printf("\nCost volumes. (The floor, from the bytes and the arithmetic.)\n  %-23s%18s%18s\n",
           "maps", "forward", "backward");
    for (int i = 0; i < COUNT_OF(volumes); i++) {
        workload job = {volumes[i].shape,
                        {.radius = volumes[i].radius,
                         .step = volumes[i].step,
                         .levels = 1,
                         .scale = 1 / (float)volumes[i].shape.c},
                        .calls = 1,
                        .training = true};
        figures t;
        if (!measure(&t, b, &job)) return false;
        print_shape(job.shape, volumes[i].name);
        printf("%10.1f (%5.1f)%10.1f (%5.1f)\n", t.forward, t.forward_floor, t.backward,
               t.backward_floor);
    }
    return true;
}

static bool report(const operator_bench *b)
{
    putchar('\n');
    return report_one_lookup(b) && report_raft_lookups(b) && report_volumes(b);
}

static int run(const invocation *call, error *err)
{
    return operator_bench_run(call, NOISE_COUNT, report, err);
}

const command bench_correlation_command = {
    .name = "bench correlation",
    .operands = "",
    .summary = "time lookups and cost volumes, forward and backward",
    .example = "--precision bf16",
    .flags = operator_bench_flags,
    .options_size = sizeof(operator_bench_options),
    .run = run,
};
