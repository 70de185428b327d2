/* darknet speed: Darknet's timing of forward passes, on one black image and random weights. */
#include "base/clock.h"
#include "base/text.h"
#include "cli/command.h"
#include "tasks/forward.h"
#include "tasks/model.h"

#include <math.h>
#include <stdlib.h>

static bool read_runs(int *runs, const char *text, error *err)
{
    double number = 0;
    if (text && !(text_to_number(text, &number) && number >= 0 && number <= INT_MAX &&
                  number == floor(number)))
        return error_set(err, "N cannot be '%s'\n  fix: give the number of passes, such as 100",
                         text);
    *runs = number > 0 ? (int)number : 1000;
    return true;
}

static bool time_runs(forward *f, int runs, error *err)
{
    if (!forward_run(f, err)) return false; /* the first prepares the weights */
    double start = clock_seconds();
    for (int i = 0; i < runs; i++)
        if (!forward_run(f, err)) return false;
    double seconds = clock_seconds() - start;
    printf("\n%d evals, %f Seconds\nSpeed: %f sec/eval\nSpeed: %f Hz\n", runs, seconds,
           seconds / runs, runs / seconds);
    return true;
}

static int run(const invocation *call, error *err)
{
    model m = {0};
    forward *f = NULL;
    int runs = 0;
    bool done = read_runs(&runs, call->operands[1], err) &&
                (m.net = net_open_edited(call->cfg, err)) &&
                model_load(&m, NULL, call->device, call->precision, err) &&
                (f = forward_open(m.net, m.type, 1, err)) && time_runs(f, runs, err);
    forward_close(f);
    model_close(&m);
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}

const command speed_command = {
    .name = "speed",
    .operands = "CFG [N]",
    .summary = "Time N forward passes of one image, 1000 by default, with Darknet's output.",
    .example = "cfg/net.cfg 100",
    .flags = no_flags,
    .run = run,
};
