/* A step costs one buffered line of CSV. The chart is drawn by another thread. */
#include "train/run_record.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "darknet.h"
#include "net/cfg_text.h"
#include "net/devices.h"
#include "net/trained_with.h"
#include "train/metrics.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

enum { FORMAT = 1, REDRAW_SECONDS = 1, IDLE_PER_BUSY = 100, LOSS_POINTS = 300 };

typedef struct {
    metrics table;
    const char *path;
    int steps;
    double seconds; /* that drawing took */
    bool drawn;
    error failure;
    atomic_bool finished;
} chart_job;

typedef struct {
    arena memory;
    const net *net;
    const run_command *command;
    const train_status *status;
    const train_observer *outer;
    error *err;
    bool warned;

    json_t *description;
    metrics table;
    double earlier_seconds;
    metrics_row held; /* of a step whose score is still to come */
    bool started;     /* the files are this run's */
    FILE *csv;

    chart_job chart;
    pthread_t painter;
    bool painting;
    double next_redraw; /* in the run's seconds */
} record;

static void warn_once(record *r, const error *failure)
{
    if (!r->warned) error_warn(r->err, "%s", failure->message);
    r->warned = true;
}

static json_t *any_text(record *r, const char *text)
{
    return json_string(text_mend_utf8(&r->memory, text, r->err));
}

static json_t *text_array(record *r, const char *first, const char *const *texts, int count)
{
    json_t *array = json_array();
    if (first) json_array_append_new(array, any_text(r, first));
    for (int i = 0; i < count; i++) json_array_append_new(array, any_text(r, texts[i]));
    return array;
}

static json_t *describe_start(record *r)
{
    const run_command *c = r->command;
    char folder[PATH_MAX], date[32];
    time_t now = time(NULL);
    strftime(date, sizeof date, "%FT%TZ", gmtime_r(&now, &(struct tm){0}));
    return json_pack(
        "{so so ss sI sI ss so si ss}", "command",
        text_array(r, c->program, (const char *const *)c->arguments, c->argument_count), "folder",
        any_text(r, getcwd(folder, sizeof folder) ? folder : ""), "date", date, "first_step",
        (json_int_t)r->status->first_step, "seed", (json_int_t)r->status->history.seed, "version",
        DARKNET_VERSION, "device", any_text(r, r->net->device->name), "ranks",
        r->net->ranks ? r->net->ranks->count : 1, "precision", dtype_name(r->status->type));
}

/* The first start is described at the top level, and later ones under "resumed". */
static bool describe(record *r)
{
    const run_folder *files = &r->status->files;
    const cfg_source *cfg = &r->command->cfg;
    json_t *start = describe_start(r);
    if (files->continues) r->description = json_load_file(files->description, 0, NULL);
    json_t *later = json_object_get(r->description, "resumed");
    if (json_is_array(later)) {
        json_array_append_new(later, start);
    } else {
        json_decref(r->description);
        r->description = json_pack("{si}", "format", FORMAT);
        json_object_update(r->description, start);
        json_object_set_new(r->description, "resumed", json_array());
        json_decref(start);
    }
    return (json_object_set_new(r->description, "set",
                                text_array(r, NULL, cfg->edits, cfg->edit_count)) == 0 &&
            json_object_set_new(r->description, "changes", net_changes_as_json(r->net)) == 0) ||
           error_set(r->err, "out of memory");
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
    if (!r->csv || fflush(r->csv) == 0) return;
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

static bool write_description(record *r, error *err)
{
    file_draft json;
    if (!file_draft_open(&json, err)) return false;
    json_dumpf(r->description, json.stream, JSON_INDENT(2));
    fputc('\n', json.stream);
    return file_draft_write(&json, r->status->files.description, err);
}

/* After a failure, the next save tries again. */
static void start_files(record *r)
{
    error failure = {0};
    const char *cfg = net_cfg_text(&r->memory, r->net, &failure);
    r->started = cfg && write_description(r, &failure) &&
                 file_write(r->status->files.cfg, cfg, strlen(cfg), &failure);
    if (r->started)
        rewrite_csv(r);
    else
        warn_once(r, &failure);
}

static void *draw_chart(void *context)
{
    chart_job *job = context;
    const metrics *m = &job->table;
    double start = clock_seconds();
    arena scratch = {0};
    chart_line loss = {.name = "loss"}, scores[METRICS_SCORES];
    job->drawn =
        metrics_curve(&loss, &scratch, m, METRICS_LOSS, m->count / LOSS_POINTS + 1, &job->failure);
    for (int i = 0; i < m->score_count && job->drawn; i++) {
        scores[i] = (chart_line){m->score_names[i], .colour = i + 1, .style = CHART_DOTTED};
        job->drawn = metrics_curve(&scores[i], &scratch, m, i, 1, &job->failure);
    }
    const chart_panel panels[] = {
        {"Training loss", "step", &loss, 1, .x = {0, job->steps}, .logarithmic = true},
        {"Validation score", "step", scores, m->score_count, .x = {0, job->steps}},
    };
    job->drawn =
        job->drawn && chart_write(job->path, panels, m->score_count ? 2 : 1, &job->failure);
    arena_free(&scratch);
    job->seconds = clock_seconds() - start;
    job->finished = true;
    return NULL;
}

static void finish_chart(record *r)
{
    if (!r->painting) return;
    pthread_join(r->painter, NULL);
    r->painting = false;
    if (!r->chart.drawn) warn_once(r, &r->chart.failure);
}

static void start_chart(record *r)
{
    finish_chart(r);
    /* Drawing reads every row, so a very long run draws less often. */
    r->next_redraw = r->status->seconds + fmax(REDRAW_SECONDS, IDLE_PER_BUSY * r->chart.seconds);
    r->chart = (chart_job){r->table, r->status->files.chart, .steps = r->net->settings.max_batches};
    r->painting = pthread_create(&r->painter, NULL, draw_chart, &r->chart) == 0;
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
    if (!r->started || r->status->seconds < r->next_redraw || (r->painting && !r->chart.finished))
        return;
    flush_csv(r);
    start_chart(r);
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

bool trainer_run_recorded(trainer *t, const net *n, const run_command *command,
                          const train_observer *observer, error *err)
{
    record r = {
        .net = n, .command = command, .status = trainer_status(t), .outer = observer, .err = err};
    train_observer recording = *observer;
    recording.context = &r;
    recording.stepped = note_step;
    recording.validated = note_score;
    recording.saving = note_saving;
    bool ran = describe(&r) && read_earlier_rows(&r);
    if (ran && !run_folder_has_earlier_files(&r.status->files)) start_files(&r);
    ran = ran && trainer_run(t, &recording, err);
    flush_csv(&r);
    if (r.started) start_chart(&r);
    finish_chart(&r);
    if (r.csv) fclose(r.csv);
    json_decref(r.description);
    arena_free(&r.memory);
    return ran;
}

const char *run_record_device(arena *a, const run_folder *files)
{
    json_t *run = json_load_file(files->description, 0, NULL);
    const char *device_name = NULL, *precision = NULL, *both = NULL;
    if (json_unpack(run, "{ss ss}", "device", &device_name, "precision", &precision) == 0)
        both = arena_format(a, &(error){0}, "%s in %s", device_name, precision);
    json_decref(run);
    return both;
}
