#include "cli/training.h"

#include "net/devices.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

/* A signal handler can reach nothing but a global. */
static atomic_int stop_signal;

bool training_read(training *t, const char *data_path, const score_rule *rule, error *err)
{
    arena *a = t->call->memory;
    const char *cfg_path = t->call->cfg.path;
    t->net = net_open_edited(t->call->cfg, err);
    if (!t->net || !data_file_choose(&t->data, a, data_path, t->net->settings.data, cfg_path, err))
        return false;
    if (t->options->steps) t->net->settings.max_batches = t->options->steps;
    t->task = train_task_open(t->net, &t->data, rule, err);
    if (!t->task || !rule || net_task(t->net) != TASK_DETECT) return t->task != NULL;
    t->names = data_file_names(&t->data, a, t->net->detector.classes, cfg_path, err);
    return t->names != NULL;
}

bool training_prepare(training *t, train_request request, error *err)
{
    const training_options *options = t->options;
    request.clear = options->clear;
    request.seed = options->seed;
    request.precision = t->call->precision;
    request.folder = options->backup ? options->backup : t->data.backup ? t->data.backup : "backup";
    if (t->data.savelast) request.last_period = t->data.savelast;
    if (t->data.saveweights) request.numbered_period = t->data.saveweights;
    t->device = device_open(t->call->device, err);
    if (t->device) t->trainer = trainer_open(t->net, t->device, t->task, &request, err);
    return t->trainer != NULL;
}

static void note_signal(int number)
{
    stop_signal = number;
}

/* A second Ctrl-C ends the program at once. A second SIGTERM does not, as `timeout` sends two. */
int training_run(training *t, train_observer observer, error *err)
{
    struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESTART};
    sigaction(SIGTERM, &action, NULL);
    action.sa_flags |= SA_RESETHAND;
    sigaction(SIGINT, &action, NULL);
    signal(SIGXFSZ, SIG_IGN); /* so that a file too large to save is reported */

    observer.stop = &stop_signal;
    if (!trainer_run(t->trainer, &observer, err)) return EXIT_FAILURE;
    *err->message = '\0';
    bool finished = trainer_status(t->trainer)->step == t->net->settings.max_batches;
    return finished ? EXIT_SUCCESS : 128 + stop_signal;
}

void training_close(training *t)
{
    trainer_close(t->trainer);
    if (t->task) train_task_close(t->task);
    net_close(t->net);
    if (t->device) t->device->close(t->device);
}

void training_print_word(const char *word)
{
    static const char harmless[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                   "0123456789_-./:=,";
    const char *quote = *word && word[strspn(word, harmless)] == '\0' ? "" : "'";
    printf(" %s", quote);
    for (; *word; word++) cli_print_text(stdout, *word == '\'' ? "'\\''" : (char[]){*word, '\0'});
    fputs(quote, stdout);
}

static void print_text_flag(const char *name, const char *value)
{
    if (!value) return;
    printf(" %s", name);
    training_print_word(value);
}

void training_print_edits(const training *t)
{
    for (int i = 0; i < t->call->cfg.edit_count; i++)
        print_text_flag("--set", t->call->cfg.edits[i]);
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
    training_print_edits(t);
    print_text_flag("--backup", t->options->backup);
    print_text_flag("--device", t->call->device);
    print_text_flag("--precision", t->call->precision);
    putchar('\n');
}
