/* darknet bench mish: the speed and the errors of each way to compute Mish's gradient. */
#include "base/chart.h"
#include "base/clock.h"
#include "base/random.h"
#include "cli/bench_layers.h"
#include "cli/command.h"
#include "cli/mish_forms.h"
#include "net/devices.h"

#include <stdlib.h>

enum { LOWEST = -100, HIGHEST = 20, BINS = 240, SWEEP = BINS * 5000, ROUNDS = 5, GPU_REPEATS = 10 };
enum { RIVALS = MISH_FORM_COUNT - MISH_YARDSTICKS };

typedef struct {
    int elements;
    const char *plot;
} mish_options;

static const flag flags[] = {
    FLAG_INT("--elements", mish_options, elements, FLAG_RANGE(1, 1024),
             .help = "how many to time, in Mi (default: 64 on a GPU, 2 on the CPU)"),
    FLAG_TEXT("--plot", "FILE", mish_options, plot,
              .help = "where to draw the errors (default: mish-errors.svg)"),
    {0},
};

/* The scalar loop differs only in that the compiler must take its elements one at a time. */
#define CPU_LOOPS(name, function)                                                                  \
    static void function##_on_cpu(mish_arrays a, bool vectorised)                                  \
    {                                                                                              \
        volatile float *in_order = a.dx;                                                           \
        if (vectorised)                                                                            \
            for (size_t i = 0; i < a.count; i++) a.dx[i] = a.dy[i] * function(a.x[i]);             \
        else                                                                                       \
            for (size_t i = 0; i < a.count; i++) in_order[i] = a.dy[i] * function(a.x[i]);         \
    }
MISH_FORMS(CPU_LOOPS)

#define CPU_LOOP(name, function) function##_on_cpu,
static void (*const cpu_loops[MISH_FORM_COUNT])(mish_arrays, bool) = {MISH_FORMS(CPU_LOOP)};
#define NAME(name, function) name,
static const char *const names[MISH_FORM_COUNT] = {MISH_FORMS(NAME)};

typedef struct {
    double l2, absolute, relative, clean_relative;
} form_errors;

typedef struct {
    device *device;
    float *on_device, *on_host; /* dx, dy and x; as much as one of them */
    size_t capacity;
    double seconds[MISH_FORM_COUNT][2];
    form_errors errors[RIVALS];
    double absolute[RIVALS][BINS], relative[RIVALS][BINS];
} bench;

static mish_arrays arrays_of(const bench *b, size_t count)
{
    return (mish_arrays){b->on_device, b->on_device + b->capacity, b->on_device + 2 * b->capacity,
                         count};
}

static bool run_form(const bench *b, size_t count, int form, bool vectorised, int times, error *err)
{
    if (b->device->is_gpu)
        return mish_run_on_gpu(arrays_of(b, count), form, vectorised, times, err);
    for (int i = 0; i < times; i++) cpu_loops[form](arrays_of(b, count), vectorised);
    return true;
}

static bool upload(const bench *b, const float *to, size_t count, error *err)
{
    b->device->upload(b->device, (void *)to, b->on_host, count * sizeof(float));
    return b->device->wait(b->device, DEVICE_ALL_WORK, err);
}

static bool measure_times(bench *b, size_t count, error *err)
{
    random_stream random = random_start(0, 0);
    for (size_t i = 0; i < count; i++) b->on_host[i] = random_between(&random, -6, 6);
    if (!upload(b, arrays_of(b, count).x, count, err) ||
        !upload(b, arrays_of(b, count).dy, count, err))
        return false;
    int times = b->device->is_gpu ? GPU_REPEATS : 1;
    for (int i = 0; i < 2 * MISH_FORM_COUNT; i++) {
        double rounds[ROUNDS];
        for (int round = 0; round < ROUNDS; round++) {
            double start = clock_seconds();
            if (!run_form(b, count, i / 2, i % 2, times, err)) return false;
            rounds[round] = (clock_seconds() - start) / times;
        }
        b->seconds[i / 2][i % 2] = bench_median(rounds, ROUNDS);
    }
    return true;
}

static float sweep_point(int i)
{
    return (float)(LOWEST + (double)(HIGHEST - LOWEST) * i / (SWEEP - 1));
}

static long double true_slope(long double x)
{
    long double e = expl(x), t = tanhl(log1pl(e));
    return t + x * (1 - t * t) * e / (1 + e);
}

/* Relative error means little among subnormal numbers, and where the gradient crosses zero. */
static bool is_clean(float x)
{
    return x >= -80 && fabsf(x + 1.1924312f) > 0.25f;
}

static void tally_errors(bench *b, int rival, const long double *truth)
{
    form_errors *e = &b->errors[rival];
    for (int i = 0; i < SWEEP; i++) {
        double absolute = (double)fabsl(b->on_host[i] - truth[i]),
               relative = absolute / (double)fabsl(truth[i]);
        int bin = i / (SWEEP / BINS);
        e->l2 += absolute * absolute;
        e->absolute = fmax(e->absolute, absolute);
        e->relative = fmax(e->relative, relative);
        if (is_clean(sweep_point(i))) e->clean_relative = fmax(e->clean_relative, relative);
        b->absolute[rival][bin] = fmax(b->absolute[rival][bin], absolute);
        b->relative[rival][bin] = fmax(b->relative[rival][bin], relative);
    }
    e->l2 = sqrt(e->l2);
}

static bool measure_errors(bench *b, arena *memory, error *err)
{
    mish_arrays arrays = arrays_of(b, SWEEP);
    long double *truth = ARENA_NEW(memory, long double, SWEEP, err);
    for (int i = 0; i < SWEEP; i++) b->on_host[i] = 1;
    if (!truth || !upload(b, arrays.dy, SWEEP, err)) return false;
    for (int i = 0; i < SWEEP; i++) truth[i] = true_slope(b->on_host[i] = sweep_point(i));
    if (!upload(b, arrays.x, SWEEP, err)) return false;
    for (int rival = 0; rival < RIVALS; rival++) {
        if (!run_form(b, SWEEP, MISH_YARDSTICKS + rival, true, 1, err) ||
            !device_read(b->device, b->on_host, arrays.dx, SWEEP * sizeof(float), err))
            return false;
        tally_errors(b, rival, truth);
    }
    return true;
}

static void print_table(const bench *b, int mebi)
{
    printf("Mish's gradient on %d Mi floats, on %s%s. Errors are over %d..%d.\n\n", mebi,
           b->device->is_gpu ? "" : "one thread of the ", b->device->name, LOWEST, HIGHEST);
    printf("%-14s%10s%10s%9s%10s%10s%10s%10s\n", "form", "scalar ms", "vector ms", "/ limit", "L2",
           "absolute", "relative", "clean");
    for (int form = 0; form < MISH_FORM_COUNT; form++) {
        const double *seconds = b->seconds[form];
        printf("%-14s%10.3f%10.3f%9.3f", names[form], 1e3 * seconds[0], 1e3 * seconds[1],
               seconds[1] / b->seconds[0][1]);
        if (form >= MISH_YARDSTICKS) {
            const form_errors *e = &b->errors[form - MISH_YARDSTICKS];
            printf("%10.1e%10.1e%10.1e%10.1e", e->l2, e->absolute, e->relative, e->clean_relative);
        }
        putchar('\n');
    }
    puts("\n\"clean\" is the largest relative error above -80, and 0.25 away from the gradient's "
         "zero.");
}

static bool draw_errors(const bench *b, const char *path, error *err)
{
    chart_point points[2][RIVALS][BINS];
    chart_line lines[2][RIVALS];
    for (int form = 0; form < RIVALS; form++)
        for (int panel = 0; panel < 2; panel++) {
            const double *errors = panel ? b->relative[form] : b->absolute[form];
            for (int i = 0; i < BINS; i++)
                points[panel][form][i] =
                    (chart_point){LOWEST + (HIGHEST - LOWEST) * (i + 0.5) / BINS, errors[i]};
            lines[panel][form] = (chart_line){names[MISH_YARDSTICKS + form], points[panel][form],
                                              BINS, .colour = RIVALS - 1 - form};
        }
    const chart_range inputs = {LOWEST, HIGHEST};
    const chart_panel panels[] = {
        {"Absolute error of Mish's gradient", "x", lines[0], RIVALS, inputs, {1e-12, 1e-5}, true},
        {"Relative error", "x", lines[1], RIVALS, inputs, {1e-9, 10}, true},
    };
    if (!chart_write(path, panels, COUNT_OF(panels), err)) return false;
    fputs("The errors are drawn in ", stdout);
    cli_print_text(stdout, path);
    putchar('\n');
    return true;
}

static int run(const invocation *call, error *err)
{
    const mish_options *options = call->options;
    bench b = {.device = device_open(call->device, err)};
    if (!b.device) return EXIT_FAILURE;
    int mebi = options->elements ? options->elements : b.device->is_gpu ? 64 : 2;
    size_t count = (size_t)mebi << 20;
    b.capacity = MAX(count, SWEEP);
    bool done = (b.on_host = ARENA_NEW(call->memory, float, b.capacity, err)) &&
                (b.on_device = b.device->alloc(b.device, 3 * b.capacity * sizeof(float), err)) &&
                measure_times(&b, count, err) && measure_errors(&b, call->memory, err);
    if (done) print_table(&b, mebi);
    done = done && draw_errors(&b, options->plot ? options->plot : "mish-errors.svg", err);
    b.device->release(b.device, b.on_device);
    b.device->close(b.device);
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}

const command bench_mish_command = {
    .name = "bench mish",
    .operands = "",
    .summary = "time the published forms of Mish's gradient and ours, and measure their errors",
    .example = "--plot errors.svg",
    .flags = flags,
    .options_size = sizeof(mish_options),
    .run = run,
};
