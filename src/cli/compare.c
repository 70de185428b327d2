/* darknet compare: trains the runs that are missing, and reports on them all. */
#include "cli/compare.h"

#include "base/file.h"
#include "cli/train_progress.h"
#include "train/run_description.h"

#include <stdlib.h>
#include <string.h>

static const flag flags[] = {
    FLAG_LIST("--variant", "CHANGES", compare_options, variants,
              .help = "as for --set, with spaces between them, and perhaps 'NAME: ' first"),
    FLAG_INT("--seeds", compare_options, seeds, .fallback = 5, FLAG_RANGE(1, COMPARE_MOST_SEEDS),
             .help = "runs of each variant"),
    FLAG_INT("--steps", compare_options, steps, FLAG_RANGE(1, INT_MAX),
             .help = "the step to end at, in place of the cfg's max_batches"),
    FLAG_TEXT("--data", "FILE", compare_options, data,
              .help = "a .data file, data.yaml or COCO JSON file (default: data= in the cfg)"),
    FLAG_TEXT("--weights", "FILE", compare_options, weights,
              .help = "for every run to start from, at step 0 (default: random ones)"),
    FLAG_TEXT("--metric", "NAME", compare_options, metric,
              .help = "the score to compare, such as mAP75 (default: mAP50, top-1 or EPE)"),
    FLAG_TEXT("--output", "FOLDER", compare_options, output,
              .help = "for the runs and the report (default: NAME_compare, after the cfg)"),
    {0},
};

static bool choose_metric(comparison *c, const metrics *m, error *err)
{
    const char *wanted = c->options->metric;
    for (int i = 0; i < m->score_count && !c->metric; i++)
        if (!wanted || strcasecmp(wanted, m->score_names[i]) == 0) c->metric = m->score_names[i];
    if (c->metric) return true;
    error_set(err, "--metric %s: is not a score of this network\n  fix: use", wanted);
    for (int i = 0; i < m->score_count; i++)
        error_append(err, "%s %s", i ? " or" : "", m->score_names[i]);
    return false;
}

/* A run that was killed may have its last score but not yet its final weights. One whose weights
 * have all been deleted still counts. */
static bool read_result(comparison *c, const compare_variant *v, compare_run *run, error *err)
{
    arena *a = c->call->memory;
    const metrics *m = &run->table;
    bool ended = file_exists(run->files.final);
    if (!ended && (file_exists(run->files.last) || !file_exists(run->files.metrics))) return true;
    bool whole = metrics_read(&run->table, a, run->files.metrics, v->steps, &(error){0}) &&
                 m->count && m->score_count && m->rows[m->count - 1].step == v->steps;
    if (whole && !choose_metric(c, m, err)) return false;
    int column = whole ? metrics_find_score(m, c->metric) : -1;
    if (column >= 0) run->score = m->rows[m->count - 1].scores[column];
    if (isnan(run->score))
        return !ended ||
               error_set(
                   err,
                   "%s: is missing or not as training wrote it, so the run's score is not known\n"
                   "  fix: put it back, or remove %s to train that run again",
                   run->files.metrics, run->files.folder);
    const char *device_name = run_description_device(a, &run->files);
    if (!c->device) c->device = device_name;
    c->devices_differ |= device_name && strcmp(device_name, c->device) != 0;
    return true;
}

/* compare_plan() has given the warnings about the cfg and the labels. */
static bool prepare(training *t, const comparison *c, const compare_run *run, bool resumes,
                    error *err)
{
    error quiet = {.progress = err->progress};
    if (!training_read(t, c->options->data, &SCORE_RULE_AT(0.5f), &quiet))
        return error_set(err, "%s", quiet.message);
    train_request request = {.weights = resumes ? run->files.last : c->options->weights,
                             .name = run->files.name};
    return training_prepare(t, request, err);
}

/* A run that fails once it is under way, as by diverging, is a result. The others go on. */
static int train(comparison *c, const compare_variant *v, int seed, error *err)
{
    compare_run *run = &v->runs[seed - 1];
    arena scratch = {0};
    invocation call = *c->call;
    call.cfg = v->cfg;
    call.memory = &scratch;
    bool resumes = file_exists(run->files.last);
    training_options options = {
        .backup = run->files.folder, .seed = seed, .steps = c->options->steps, .clear = !resumes};
    training t = {.call = &call, .options = &options};
    bool ready = prepare(&t, c, run, resumes, err);
    int status = ready ? training_run_with_progress(&t, stderr, false, err) : EXIT_FAILURE;
    if (status == EXIT_SUCCESS) {
        const train_status *s = trainer_status(t.trainer);
        training_print_score(stderr, &s->score);
        fputs("  in ", stderr);
        training_print_duration(stderr, s->seconds);
        fputc('\n', stderr);
    }
    run->failed = ready && status == EXIT_FAILURE;
    if (run->failed) cli_report(err->message);
    training_close(&t);
    arena_free(&scratch);
    if (status == EXIT_SUCCESS && !read_result(c, v, run, err)) return EXIT_FAILURE;
    return run->failed ? EXIT_SUCCESS : status;
}

static bool report(comparison *c, const char *page, error *err)
{
    compare_summarise(c);
    return !c->metric || compare_write_page(c, page, err);
}

/* Seed by seed, so that a comparison that is stopped has as many runs of one variant as of another.
 */
static int train_missing_runs(comparison *c, const char *page, error *err)
{
    int total = c->count * c->options->seeds;
    for (int i = 0; i < total; i++)
        if (!read_result(c, &c->variants[i % c->count],
                         &c->variants[i % c->count].runs[i / c->count], err))
            return EXIT_FAILURE;
    for (int i = 0; i < total; i++) {
        const compare_variant *v = &c->variants[i % c->count];
        int seed = i / c->count + 1;
        if (!isnan(v->runs[seed - 1].score)) continue;
        fprintf(stderr, "Run %d of %d: ", i + 1, total);
        cli_print_text(stderr, v->name);
        fprintf(stderr, ", seed %d\n", seed);
        int status = train(c, v, seed, err);
        if (status != EXIT_SUCCESS) return status;
        if (v == &c->variants[c->count - 1] && !report(c, page, err)) return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}

static int run(const invocation *call, error *err)
{
    comparison c = {.call = call, .options = call->options};
    const char *page =
        compare_plan(&c, err) ? arena_format(call->memory, err, "%s/report.html", c.folder) : NULL;
    int status = page ? train_missing_runs(&c, page, err) : EXIT_FAILURE;
    if (status == EXIT_FAILURE || !report(&c, page, err)) return EXIT_FAILURE;
    *err->message = '\0';
    if (c.metric) {
        compare_print_table(&c);
        fputs("The report, with the curves, is ", stdout);
        cli_print_text(stdout, page);
        putchar('\n');
    }
    if (status != EXIT_SUCCESS) puts("Stopped, and saved. The same command goes on from here.");
    for (int i = 0; i < c.count && status == EXIT_SUCCESS; i++)
        if (c.variants[i].failures) status = EXIT_FAILURE;
    return status;
}

const command compare_command = {
    .name = "compare",
    .operands = "CFG [CFG...]",
    .summary = "Train variants of a network from several seeds, and tell which differences are "
               "more than noise.",
    .example = "cfg/net.cfg --variant 'softpool: maxpool=softpool' --seeds 3",
    .flags = flags,
    .options_size = sizeof(compare_options),
    .run = run,
};
