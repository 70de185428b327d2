#include "cli/train_progress.h"

#include <inttypes.h>
#include <unistd.h>

typedef struct {
    const training *run;
    FILE *to;
    bool terminal, drawn;
    double shown_at;
    error outer; /* for its way to warn */
} progress;

void training_print_duration(FILE *to, double seconds)
{
    long whole = lround(seconds);
    if (seconds < 10)
        fprintf(to, "%.1f s", seconds);
    else if (whole < 120)
        fprintf(to, "%ld s", whole);
    else if (whole < 3600)
        fprintf(to, "%ld min %02ld s", whole / 60, whole % 60);
    else
        fprintf(to, "%ld h %02ld min", whole / 3600, whole / 60 % 60);
}

void training_print_score(FILE *to, const train_score *s)
{
    for (int i = 0; i < TRAIN_METRICS && s->metrics[i].name; i++)
        fprintf(to, "  %s %.3f", s->metrics[i].name, s->metrics[i].value);
}

static void erase_line(progress *p)
{
    if (p->drawn) fputs("\r\033[K", p->to);
    p->drawn = false;
}

static void start_line(progress *p, const train_status *s)
{
    const net_settings *settings = &p->run->net->settings;
    double steps_per_second = (double)(s->step - s->first_step) / s->seconds;
    erase_line(p);
    fprintf(p->to, "step %" PRId64 "/%d  loss %.3f  %.*f %s/s", s->step, settings->max_batches,
            s->history.average_loss, steps_per_second * settings->batch < 10,
            steps_per_second * settings->batch, p->run->task->noun);
    if (s->step < settings->max_batches) {
        fputs("  ", p->to);
        training_print_duration(p->to,
                                (double)(settings->max_batches - s->step) / steps_per_second);
        fputs(" left", p->to);
    }
    p->shown_at = s->seconds;
}

static void show_step(void *context, const train_status *s, const step_report *step)
{
    progress *p = context;
    double pause = p->terminal ? 0.1 : 10;
    if (s->seconds < p->shown_at + pause || step->step == s->next_validation) return;
    start_line(p, s);
    p->drawn = p->terminal;
    if (!p->terminal) fputc('\n', p->to);
    fflush(p->to);
}

static void show_validation(void *context, const train_status *s)
{
    progress *p = context;
    start_line(p, s);
    training_print_score(p->to, &s->score);
    fputc('\n', p->to);
    fflush(p->to);
}

static void warn_on_a_clean_line(void *context, const char *message)
{
    progress *p = context;
    erase_line(p);
    error_warn(&p->outer, "%s", message);
}

int training_run_with_progress(training *t, FILE *to, bool scores, error *err)
{
    /* mpirun gives its ranks a terminal, wherever its own output goes. */
    bool terminal = isatty(fileno(to)) && !t->launch.by_mpi;
    progress p = {.run = t, .to = to, .terminal = terminal, .outer = *err};
    train_observer observer = {&p, .stepped = show_step,
                               .validated = scores ? show_validation : NULL};
    err->warn = warn_on_a_clean_line;
    err->warn_context = &p;
    int status = training_run(t, observer, err);
    err->warn = p.outer.warn;
    err->warn_context = p.outer.warn_context;
    erase_line(&p);
    return status;
}
