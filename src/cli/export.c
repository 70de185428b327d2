/* darknet export. */
#include "export/export.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/class_names.h"
#include "cli/command.h"
#include "export/onnx.h"
#include "tasks/model.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

typedef struct {
    const char *out, *layers, *names, *data;
} export_options;

static const flag flags[] = {
    FLAG_TEXT("--out", "FILE", export_options, out,
              .help = "the file to write, ending in .onnx (default: model.onnx)"),
    FLAG_TEXT("--layers", "LIST", export_options, layers,
              .help = "numbers of layers, such as 8,16, whose outputs the model gives too"),
    FLAG_TEXT("--names", "FILE", export_options, names,
              .help = "the classes' names, one a line, for the model's metadata"),
    FLAG_TEXT("--data", "FILE", export_options, data, .help = "a .data file that has names="),
    {0},
};

/* This also keeps a slip of the hand from replacing the weights. */
static bool check_name(const char *path, error *err)
{
    const char *dot = strrchr(path, '.');
    return (dot && strcasecmp(dot, ".onnx") == 0) ||
           error_set(err, "%s: is no name for an ONNX model\n  fix: end it in .onnx", path);
}

static const bool *read_layers(arena *a, const char *list, const net *n, error *err)
{
    bool *tapped = ARENA_NEW(a, bool, n->layer_count, err);
    char *rest = tapped && list ? arena_format(a, err, "%s", list) : NULL;
    if (list && !rest) return NULL;
    while (rest) {
        const char *word = text_trim(strsep(&rest, ","));
        double layer = 0;
        if (!text_to_number(word, &layer) || layer != floor(layer) || layer < 0 ||
            layer >= n->layer_count || !tensor_exists(n->layers[(int)layer].shape)) {
            error_set(err,
                      "--layers: '%s' is no layer of %s that has an output\n"
                      "  fix: take the numbers from darknet summary",
                      word, n->path);
            return NULL;
        }
        tapped[(int)layer] = true;
    }
    return tapped;
}

static bool read_request(export_request *r, const invocation *call, const net *n, error *err)
{
    const export_options *o = call->options;
    r->classes = model_classes(n);
    return (r->tapped = read_layers(call->memory, o->layers, n, err)) &&
           (!r->classes || (r->names = class_names_find(call->memory, o->names, o->data, n, err)));
}

static int run(const invocation *call, error *err)
{
    const export_options *o = call->options;
    const char *path = o->out ? o->out : "model.onnx";
    model m = {0};
    export_request request = {0};
    size_t size = 0;
    bool ready = check_name(path, err) && (m.net = net_open_edited(call->cfg, err)) &&
                 onnx_check_size(net_packed_floats(m.net) * sizeof(float), m.net->path, err) &&
                 read_request(&request, call, m.net, err) &&
                 model_load(&m, call->operands[1], "cpu", call->precision, err);
    const void *bytes = ready ? export_onnx(m.net, &request, call->memory, &size, err) : NULL;
    model_close(&m);
    if (!bytes || !file_write(path, bytes, size, err)) return EXIT_FAILURE;
    fputs("The model is in ", stderr);
    cli_report(path);
    return EXIT_SUCCESS;
}

const command export_command = {
    .name = "export",
    .operands = "CFG WEIGHTS",
    .summary = "Write a trained network as an ONNX model, for any batch, with its boxes decoded.",
    .example = "cfg/net.cfg backup/net_final.weights --out model.onnx",
    .flags = flags,
    .options_size = sizeof(export_options),
    .run = run,
};
