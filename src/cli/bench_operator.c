#include "cli/bench_operator.h"

#include "base/clock.h"
#include "base/random.h"
#include "cli/bench_layers.h"
#include "net/devices.h"

#include <stdlib.h>

enum { ROUNDS = 5, GPU_REPEATS = 8, NOISE_STARTS = 4096 };

const flag operator_bench_flags[] = {
    FLAG_FLOAT("--seconds", operator_bench_options, seconds, .fallback = 0.02, FLAG_RANGE(0, 3600),
               .help = "how long to measure each figure"),
    {0},
};

tensor operator_bench_noise(fragment *f, const operator_bench *b, int h, int w, int c)
{
    return fragment_input(f, b->type, h, w, c, b->noise + f->graph.site_count % NOISE_STARTS);
}

static bool time_round(double *seconds, const operator_bench *b, device_program *program, int runs)
{
    double start = clock_seconds();
    for (int i = 0; i < runs; i++) b->device->run(b->device, program);
    bool ran = b->device->wait(b->device, DEVICE_ALL_WORK, b->err);
    *seconds = (clock_seconds() - start) / runs;
    return ran;
}

/* The ops are repeated within one program, as launching it takes as long as a small one does. */
bool operator_bench_time(double *microseconds, fragment *f, const operator_bench *b, int first,
                         int count)
{
    *microseconds = 0;
    if (count == 0) return true;
    const int repeats = b->device->is_gpu ? DIVIDE_UP(GPU_REPEATS, count) : 1;
    device_program *program = fragment_compile(f, first, count, repeats);
    if (!program) return false;
    double once = 0, rounds[ROUNDS];
    bool ran = time_round(&once, b, program, 1);
    const int runs = (int)fmin(fmax(b->seconds / ROUNDS / once, 1), 1e6);
    const int round_count = once > b->seconds ? 1 : ROUNDS;
    for (int i = 0; i < round_count && ran; i++) ran = time_round(&rounds[i], b, program, runs);
    b->device->discard(b->device, program);
    if (ran) *microseconds = 1e6 * bench_median(rounds, round_count) / repeats;
    return ran;
}

static bool report_in(dtype type, operator_bench *b, bool (*report)(const operator_bench *))
{
    b->type = type;
    printf("Microseconds in %s on %s\n", dtype_name(type), b->device->name);
    return report(b);
}

int operator_bench_run(const invocation *call, size_t most_values,
                       bool (*report)(const operator_bench *b), error *err)
{
    const operator_bench_options *options = call->options;
    float *noise = ARENA_NEW(call->memory, float, most_values + NOISE_STARTS, err);
    operator_bench b = {.seconds = options->seconds, .noise = noise, .err = err};
    if (!noise || !(b.device = device_open(call->device, err))) return EXIT_FAILURE;
    random_stream random = random_start(0, 0);
    for (size_t i = 0; i < most_values + NOISE_STARTS; i++)
        noise[i] = random_between(&random, -1.732f, 1.732f);

    dtype type = DTYPE_F32;
    bool done = device_precision(&type, b.device, call->precision, false, err) &&
                report_in(type, &b, report);
    if (done && !call->precision && type != DTYPE_F32) {
        putchar('\n');
        done = report_in(DTYPE_F32, &b, report);
    }
    b.device->close(b.device);
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}
