/* A step costs one buffered line of CSV. The chart is drawn by another thread. */
#include "train/run_record.h"

#include "base/file.h"
#include "net/cfg_text.h"
#include "train/live_chart.h"

#include <errno.h>
#include <string.h>

typedef struct {
    arena memory;
    const train_status *status;
    const train_observer *outer;
    error *err;
    bool warned;

    const char *cfg, *description; /* the texts of those files */
    metrics table;
    double earlier_seconds;
    metrics_row held; /* of a step whose score is still to come */
    bool started;     /* the files are this run's */
    FILE *csv;
    live_chart chart;
} record;

static void warn_once(record *r, const error *failure)
{
    if (!r->warned) error_warn(r->err, "%s", failure->message);
    r->warned = true;
}

/* Rows after the checkpoint are dropped, as their steps are about to be repeated. */
static bool read_earlier_rows(record *r)
{
    const run_folder *files = &r->status->files;
    error fault = {0};
    if (!files->continues || !file_exists(files->metrics)) return true;
    if (metrics_read(&r->table, &r->memory, files->metrics, r->status->first_step, &fault)) {
        if (r->table.count) r->earlier_seconds = r->table.rows[r->table.count - 1].seconds;
        return true;
    }
    r->table = (metrics){0};
    const char *aside = NULL;
    for (int number = 1; !aside || file_exists(aside); number++)
        if (!(aside = arena_format(&r->memory, r->err, "%s.%d", files->metrics, number)))
            return false;
    error_warn(r->err, "%.*s. It is kept as %s, and a new one is begun",
               (int)strcspn(fault.message, "\n"), fault.message, aside);
    return file_rename(files->metrics, aside, r->err);
}

static void flush_csv(record *r)
{
    error failure = {0};
    if (!r->csv || (fflush(r->csv) == 0 && !ferror(r->csv))) return;
    error_set(&failure, "%s: cannot be written: %s\n  fix: check the folder's space",
              r->status->files.metrics, strerror(errno));
    warn_once(r, &failure);
    fclose(r->csv); /* no row may follow a broken one */
    r->csv = NULL;
}

static void rewrite_csv(record *r)
{
    const char *path = r->status->files.metrics;
    error failure = {0};
    if (r->csv) fclose(r->csv);
    r->csv = NULL;
    if (metrics_write(&r->table, path, &failure))
        r->csv = fopen(path, "ae");
    else
        warn_once(r, &failure);
}

/* After a failure, the next save tries again. */
static void start_files(record *r)
{
    error failure = {0};
    const run_folder *files = &r->status->files;
    r->started = file_write(files->description, r->description, strlen(r->description), &failure) &&
                 file_write(files->cfg, r->cfg, strlen(r->cfg), &failure);
    if (r->started)
        rewrite_csv(r);
    else
        warn_once(r, &failure);
}

static void add_row(record *r, const metrics_row *row)
{
    error failure = {0};
    metrics_row *added = ARENA_PUSH(&r->memory, r->table.rows, r->table.count, &failure);
    if (added)
        *added = *row;
    else
        warn_once(r, &failure);
    if (r->csv) metrics_print_row(r->csv, &r->table, row);
    if (!r->started || !live_chart_is_due(&r->chart)) return;
    flush_csv(r);
    if (!live_chart_redraw(&r->chart, r->table, &failure)) warn_once(r, &failure);
}

static void note_step(void *context, const train_status *s, const step_report *step)
{
    record *r = context;
    r->held = metrics_empty_row(step->step, r->earlier_seconds + s->seconds);
    r->held.loss = step->loss;
    r->held.rate = step->rate;
    if (step->step != s->next_validation) add_row(r, &r->held);
    if (r->outer->stepped) r->outer->stepped(r->outer->context, s, step);
}

static void note_score(void *context, const train_status *s)
{
    record *r = context;
    metrics *m = &r->table;
    int known = m->score_count;
    if (r->held.step != s->step) /* the step was skipped */
        r->held = metrics_empty_row(s->step, r->earlier_seconds + s->seconds);
    for (int i = 0; i < TRAIN_METRICS && s->score.metrics[i].name; i++) {
        int column = metrics_find_score(m, s->score.metrics[i].name);
        if (column < 0 && m->score_count < METRICS_SCORES) {
            column = m->score_count++;
            m->score_names[column] = s->score.metrics[i].name;
        }
        if (column >= 0) r->held.scores[column] = s->score.metrics[i].value;
    }
    if (r->started && m->score_count > known) rewrite_csv(r);
    add_row(r, &r->held);
    if (r->outer->validated) r->outer->validated(r->outer->context, s);
}

/* An earlier run's files are gone by now. A checkpoint must find its rows on the disk. */
static void note_saving(void *context, const char *path)
{
    record *r = context;
    if (!r->started)
        start_files(r);
    else if (!r->csv)
        rewrite_csv(r);
    flush_csv(r);
    if (r->outer->saving) r->outer->saving(r->outer->context, path);
}

static void finish_files(record *r)
{
    error failure = {0};
    flush_csv(r);
    if (r->csv) fclose(r->csv);
    if (r->started && !live_chart_redraw(&r->chart, r->table, &failure)) warn_once(r, &failure);
    if (!live_chart_finish(&r->chart, &failure)) warn_once(r, &failure);
}

bool trainer_run_recorded(trainer *t, const net *n, const run_command *command,
                          const train_observer *observer, error *err)
{
    const train_status *s = trainer_status(t);
    record r = {.status = s,
                .outer = observer,
                .err = err,
                .chart = {s->files.chart, .steps = n->settings.max_batches}};
    train_observer recording = {&r, note_step, note_score, note_saving, observer->stop};
    bool ran = (r.cfg = net_cfg_text(&r.memory, n, err)) &&
               (r.description = run_description_text(&r.memory, n, s, command, err)) &&
               read_earlier_rows(&r);
    if (ran && !run_folder_has_earlier_files(&s->files)) start_files(&r);
    ran = ran && trainer_run(t, &recording, err);
    finish_files(&r);
    arena_free(&r.memory);
    return ran;
}
