/* Darknet's commands that make one weights file from others: partial, average, denormalize, reset,
 * normalize, rgbgr and rescale. */
#include "base/file.h"
#include "base/text.h"
#include "cli/command.h"
#include "net/edit.h"
#include "net/summary.h"
#include "tasks/model.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* Older files have a header that is this much shorter. */
enum { HEADER_BYTES = 20, HEADER_SLACK = 4 };

typedef struct {
    bool replace;
} tool_options;

static const flag flags[] = {
    FLAG_SWITCH("--replace", tool_options, replace,
                .help = "replace NEW_WEIGHTS even if it looks like a trained model of CFG"),
    {0},
};

typedef struct {
    const invocation *call;
    const char *in, *out;
    model model;
    weights_edit edit;
} tool;

static size_t size_of(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? (size_t)status.st_size : 0;
}

static bool check_not_an_input(const tool *t, error *err)
{
    for (char **path = t->call->operands; *path; path++)
        if (*path != t->out && file_is_same(*path, t->out))
            return error_set(err,
                             "%s: is an input, so it is not replaced\n  fix: give the new file a "
                             "name of its own",
                             t->out);
    return true;
}

/* Swapping two operands, or leaving one out, would otherwise cost a trained model. */
static bool check_not_a_model(const tool *t, const void *bytes, size_t size, error *err)
{
    net_summary summary;
    if (((const tool_options *)t->call->options)->replace) return true;
    if (!net_summarise(&summary, t->call->memory, t->model.net, err)) return false;
    size_t whole = HEADER_BYTES + summary.weights * sizeof(float), old_size = size_of(t->out);
    if (old_size != whole && old_size != whole - HEADER_SLACK) return true;
    const char *old = file_read(t->call->memory, t->out, &old_size, err);
    if (!old || (old_size == size && memcmp(old, bytes, size) == 0)) return old != NULL;
    return error_set(
        err,
        "%s: exists, and looks like a trained model of %s\n"
        "  fix: check the order of the files, and add --replace if it is to be replaced",
        t->out, t->model.net->path);
}

static bool save(const tool *t, error *err)
{
    size_t size = 0;
    const void *bytes = edit_serialize(&t->edit, &size, err);
    if (!bytes || !check_not_a_model(t, bytes, size, err)) return false;
    fputs("Saving weights to ", stderr);
    cli_report(t->out);
    return file_write(t->out, bytes, size, err);
}

static bool check_all_loaded(const net *n, int end, error *err)
{
    for (int i = 0; i < end; i++)
        if (n->layers[i].options.dontload)
            return cfg_fail(err, &n->cfg.sections[i + 1], "dontload",
                            "is not in the weights file, so it would be saved with random values\n "
                            " fix: delete dontload");
    return true;
}

static bool load(tool *t, error *err)
{
    return check_all_loaded(t->model.net, t->model.net->layer_count, err) &&
           model_load(&t->model, t->in, "cpu", NULL, err) &&
           edit_open(&t->edit, t->call->memory, t->model.net, err);
}

static int run_tool(const invocation *call, int in, int out, bool (*make)(tool *, error *),
                    error *err)
{
    tool t = {.call = call, .in = call->operands[in], .out = call->operands[out]};
    bool done = check_not_an_input(&t, err) && (t.model.net = net_open_edited(call->cfg, err)) &&
                make(&t, err) && save(&t, err);
    model_close(&t.model);
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* Darknet cuts a backbone from a longer backbone too, so the file need only reach layer N. */
static bool make_partial(tool *t, error *err)
{
    net *n = t->model.net;
    const char *text = t->call->operands[3];
    double end = 0;
    if (!text_to_number(text, &end) || end < 1 || end > n->layer_count || end != floor(end))
        return error_set(err,
                         "N cannot be '%s'\n  fix: give the number of layers to keep, from 1 to %d",
                         text, n->layer_count);
    if (!check_all_loaded(n, (int)end, err)) return false;
    if (!model_load(&t->model, t->in, "cpu", NULL, err)) {
        net_summary summary;
        error quiet = {0};
        if (!t->model.device || strstr(t->in, ".safetensors") ||
            !net_summarise(&summary, t->call->memory, n, &quiet))
            return false;
        size_t needed = HEADER_BYTES - HEADER_SLACK;
        for (int i = 0; i < (int)end; i++) needed += summary.layers[i].weights * sizeof(float);
        if (size_of(t->in) < needed ||
            size_of(t->in) > HEADER_BYTES + summary.weights * sizeof(float) ||
            !net_load(n, t->model.device, t->in, WEIGHTS_MAY_BE_PARTIAL, 0, &quiet))
            return false;
    }
    if (!edit_open(&t->edit, t->call->memory, n, err)) return false;
    edit_keep_layers(&t->edit, (int)end);
    return true;
}

static bool make_average(tool *t, error *err)
{
    bool sound = load(t, err);
    for (int i = 3; sound && i < t->call->operand_count; i++) {
        arena memory = {0};
        weights_edit other;
        sound = net_load(t->model.net, t->model.device, t->call->operands[i], WEIGHTS_COMPLETE, 0,
                         err) &&
                edit_open(&other, &memory, t->model.net, err);
        if (sound) edit_average(&t->edit, &other, i - 1);
        arena_free(&memory);
    }
    return sound;
}

static bool make_denormalize(tool *t, error *err)
{
    if (!load(t, err)) return false;
    edit_fold_norms(&t->edit, true);
    return true;
}

static bool make_reset(tool *t, error *err)
{
    if (!load(t, err)) return false;
    edit_fold_norms(&t->edit, false);
    return true;
}

static bool make_normalize(tool *t, error *err)
{
    return load(t, err) && edit_add_norms(&t->edit, err);
}

static bool make_rgbgr(tool *t, error *err)
{
    return load(t, err) && edit_swap_red_and_blue(&t->edit, err);
}

static bool make_rescale(tool *t, error *err)
{
    return load(t, err) && edit_rescale_input(&t->edit, err);
}

/* `in` and `out` are the places of WEIGHTS and NEW_WEIGHTS among the operands. */
#define TOOL(word, in, out, usage, sample, text)                                                   \
    static int run_##word(const invocation *call, error *err)                                      \
    {                                                                                              \
        return run_tool(call, in, out, make_##word, err);                                          \
    }                                                                                              \
    const command word##_command = {.name = #word,                                                 \
                                    .operands = (usage),                                           \
                                    .summary = (text),                                             \
                                    .example = (sample),                                           \
                                    .flags = flags,                                                \
                                    .options_size = sizeof(tool_options),                          \
                                    .run = run_##word}

#define CONVERSION(word, text)                                                                     \
    TOOL(word, 1, 2, "CFG WEIGHTS NEW_WEIGHTS", "net.cfg net.weights new.weights", text)

TOOL(partial, 1, 2, "CFG WEIGHTS NEW_WEIGHTS N",
     "yolov4-tiny.cfg yolov4-tiny.weights yolov4-tiny.conv.29 29",
     "Cut the first N layers out of a weights file, as a backbone to train from.");
TOOL(average, 2, 1, "CFG NEW_WEIGHTS WEIGHTS...",
     "net.cfg mean.weights net_1000.weights net_2000.weights",
     "Take the mean of several weights files.");
CONVERSION(denormalize, "Fold batch norm into the weights, for a cfg without batch_normalize.");
CONVERSION(reset, "Fold batch norm into the weights, for the same cfg.");
CONVERSION(normalize,
           "Add batch norm that does nothing, for a cfg with batch_normalize=1 throughout.");
CONVERSION(rgbgr, "Swap red and blue in the first convolution.");
CONVERSION(rescale,
           "Make weights that were trained on inputs from -1 to 1 take those from 0 to 1.");
