#include "cli/training.h"

#include "base/text.h"
#include "cli/stop_signals.h"
#include "train/run_record.h"
#include "train/setup.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

bool training_join(training *t, const char *gpus, error *err)
{
    bool joined = launch_start(&t->launch, t->call, gpus, err);
    if (t->launch.starters) t->unfinished = err;
    return joined;
}

bool training_read(training *t, const char *data_path, const score_rule *rule, error *err)
{
    arena *a = t->call->memory;
    const char *cfg_path = t->call->cfg.path;
    t->net = net_open_edited(t->call->cfg, err);
    if (!t->net || !train_choose_data(&t->data, a, t->net, data_path, t->options->steps, err))
        return false;
    t->task = train_task_open(t->net, &t->data, rule, err);
    if (!t->task || !rule || net_task(t->net) != TASK_DETECT) return t->task != NULL;
    t->names = data_file_names(&t->data, a, t->net->detector.classes, cfg_path, err);
    return t->names != NULL;
}

int training_run(training *t, train_observer observer, error *err)
{
    signal(SIGXFSZ, SIG_IGN); /* so that a file too large to save is reported */
    observer.stop = stop_signals_catch();
    const invocation *call = t->call;
    run_command started_by = {program_invocation_name, call->words.items, call->words.count,
                              call->cfg};
    bool ran = ranks_leads(t->launch.ranks)
                   ? trainer_run_recorded(t->trainer, t->net, &started_by, &observer, err)
                   : trainer_run(t->trainer, &observer, err);
    if (!ran) return EXIT_FAILURE;
    *err->message = '\0';
    t->unfinished = NULL;
    if (trainer_status(t->trainer)->step == t->net->settings.max_batches) return EXIT_SUCCESS;
    int caught = *observer.stop;
    return 128 + (caught ? caught : SIGTERM); /* another rank may have had the signal */
}

/* The job's exit status is rank 0's, and a launcher ends the job at the first that is not 0. */
static _Noreturn void follow(training *t, error *err)
{
    training_run(t, (train_observer){0}, err);
    training_close(t);
    exit(EXIT_SUCCESS);
}

bool training_prepare(training *t, train_request request, error *err)
{
    const training_options *options = t->options;
    request.clear = options->clear;
    request.seed = options->seed;
    request.precision = t->call->precision;
    request.folder = options->backup;
    train_complete_request(&request, &t->data);
    t->device = launch_open_device(&t->launch, t->call, err);
    request.ranks = t->launch.ranks;
    if (t->device) t->trainer = trainer_open(t->net, t->device, t->task, &request, err);
    if (t->trainer && !ranks_leads(request.ranks)) follow(t, err);
    return t->trainer != NULL;
}

void training_close(training *t)
{
    if (t->unfinished) launch_report_failure(&t->launch, t->unfinished->message);
    trainer_close(t->trainer);
    if (t->unfinished) launch_abort(&t->launch);
    if (t->task) train_task_close(t->task);
    net_close(t->net);
    launch_close(&t->launch, t->device);
}

void training_quote_word(FILE *to, const char *word, text_printer *print)
{
    static const char harmless[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                   "0123456789_-./:=,";
    const char *quote = *word && word[strspn(word, harmless)] == '\0' ? "" : "'";
    fprintf(to, " %s", quote);
    while (*word) {
        char character[8];
        int length = (int)MAX(text_character_length(word), 1);
        snprintf(character, sizeof character, "%.*s", length, word);
        print(to, *word == '\'' ? "'\\''" : character);
        word += length;
    }
    fputs(quote, to);
}

void training_print_word(const char *word)
{
    training_quote_word(stdout, word, cli_print_text);
}

static void print_text_flag(const char *name, const char *value)
{
    if (!value) return;
    printf(" %s", name);
    training_print_word(value);
}

void training_start_resume_line(const training *t, const char *command_name)
{
    printf("Stopped after step %" PRId64 ", and saved. To go on:\n ",
           trainer_status(t->trainer)->step);
    training_print_word(program_invocation_name);
    printf(" %s", command_name);
}

void training_end_resume_line(const training *t)
{
    if (t->options->seed >= 0) printf(" --seed %d", t->options->seed);
    if (t->options->steps) printf(" --steps %d", t->options->steps);
    for (int i = 0; i < t->call->cfg.edit_count; i++)
        print_text_flag("--set", t->call->cfg.edits[i]);
    print_text_flag("--backup", t->options->backup);
    print_text_flag("--device", t->call->device);
    print_text_flag("--gpus", t->launch.gpus);
    print_text_flag("--precision", t->call->precision);
    putchar('\n');
}
