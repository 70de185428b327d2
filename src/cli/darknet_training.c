#include "cli/darknet_training.h"

#include "cli/darknet_banner.h"

#include <string.h>

bool darknet_training_prepare(training *t, int numbered_period, int validation_epochs, error *err)
{
    enum { LAST_PERIOD = 100 };
    const char *file = basename(t->call->operands[1]);
    train_request request = {
        .weights = t->call->operands[2],
        .name = arena_format(t->call->memory, err, "%.*s", (int)strcspn(file, "."), file),
        .last_period = LAST_PERIOD,
        .numbered_period = numbered_period,
        .validation_epochs = validation_epochs,
    };
    return request.name && training_prepare(t, request, err) &&
           darknet_banner(t->net, request.weights, true, err);
}

void darknet_training_print_saving(void *context, const char *path)
{
    (void)context;
    fputs("Saving weights to ", stderr);
    cli_report(path);
}

double darknet_training_hours_left(const training *t, const train_status *s)
{
    double done = (double)(s->step - s->first_step);
    double left = (double)(t->net->settings.max_batches - s->step);
    return done > 1 ? left * s->seconds / done / 3600 : -1;
}

void darknet_training_start_resume_line(const training *t, const char *command_name)
{
    training_start_resume_line(t, command_name);
    training_print_word(t->data.section.path);
    training_print_word(t->net->path);
    training_print_word(trainer_status(t->trainer)->files.last);
}
