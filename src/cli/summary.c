/* darknet summary, and Darknet's own count of operations, darknet ops. */
#include "net/summary.h"
#include "base/file.h"
#include "cli/command.h"
#include "cli/operands.h"
#include "net/cfg_text.h"
#include "net/extensions.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *cfg_out;
} summary_options;

static const flag flags[] = {
    FLAG_TEXT("--cfg-out", "FILE", summary_options, cfg_out,
              .help = "write the network there as a plain cfg, with --set applied"),
    {0},
};

#define MIB(floats) ((double)(floats) * sizeof(float) / (1 << 20))

static void print_window(const op *o)
{
    char text[64] = "";
    if (tensor_exists(o->out)) {
        window w = o->kind == OP_CONV ? o->conv.window : o->pool.window;
        int used = snprintf(text, sizeof text, "%dx%d/%d", w.x.size, w.y.size, w.x.stride);
        if (o->kind == OP_CONV && o->conv.groups > 1)
            snprintf(text + used, sizeof text - (size_t)used, " g%d", o->conv.groups);
    }
    printf(" %-12s", text);
}

static void print_layer(const net_layer *layer, int index, const layer_summary *s)
{
    printf("%5d %-14s", index, layer->type->name);
    print_window(&s->main);
    printf(" %4d x%4d x%5d %10zu %9.3f %8.2f", s->out.w, s->out.h, s->out.c, s->weights,
           s->flops / 1e9, MIB(tensor_values(s->out)));
    if (layer->options.name) {
        fputs("  ", stdout);
        cli_print_text(stdout, layer->options.name);
    }
    putchar('\n');
}

static void print_summary(const net *n, const net_summary *summary)
{
    printf("%5s %-14s %-12s %17s %10s %9s %8s\n", "layer", "type", "window", "output", "weights",
           "BFLOPs", "MiB");
    size_t values = 0;
    for (int i = 0; i < n->layer_count; i++) {
        print_layer(&n->layers[i], i, &summary->layers[i]);
        values += tensor_values(summary->layers[i].out);
    }
    const net_settings *s = &n->settings;
    printf("\nInput    %d x %d x %d\n", s->width, s->height, s->channels);
    printf("Weights  %zu, in a file of %.2f MiB\n", summary->weights, MIB(summary->weights));
    printf("BFLOPs   %.3f", summary->darknet_flops / 1e9);
    if (summary->flops != summary->darknet_flops)
        printf(" as Darknet counts; %.3f with connected, local and xnor layers in full",
               summary->flops / 1e9);
    printf("\nOutputs  %.2f MiB for each image in fp32, before layers are fused and memory is "
           "reused\n",
           MIB(values));
}

/* Darknet counts a grouped convolution here as if it had one group. */
static void print_operations(const net *n, const net_summary *summary)
{
    double total = 0;
    for (int i = 0; i < n->layer_count; i++) {
        const layer_summary *s = &summary->layers[i];
        if (net_layer_is(&n->layers[i], "convolutional") ||
            net_layer_is(&n->layers[i], "connected"))
            total += s->flops * s->main.conv.groups;
    }
    printf("Floating Point Operations: %.0f\nFloating Point Operations: %.2f Bn\n", total,
           total / 1e9);
}

static bool write_cfg(const net *n, const char *path, arena *a, error *err)
{
    const char *role = operand_apparent_role(path);
    bool is_other_kind = role ? strcmp(role, "CFG") != 0 : file_has_contents(path);
    if (file_is_same(path, n->path) || is_other_kind)
        return error_set(err, "--cfg-out %s: is %s\n  fix: name a new .cfg file", path,
                         file_is_same(path, n->path) ? "the cfg that is read"
                                                     : "no name for a cfg");
    const char *text = net_cfg_text(a, n, err);
    if (!text || !file_write(path, text, strlen(text), err)) return false;
    net_warn_of_extensions(n, path, err);
    return true;
}

static int describe(const invocation *call, const char *cfg_out,
                    void (*print)(const net *, const net_summary *), error *err)
{
    net *n = net_open_edited(call->cfg, err);
    net_summary summary;
    bool known = n && net_summarise(&summary, call->memory, n, err);
    if (known) print(n, &summary);
    if (known && cfg_out) known = write_cfg(n, cfg_out, call->memory, err);
    net_close(n);
    return known ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int run_summary(const invocation *call, error *err)
{
    const summary_options *options = call->options;
    return describe(call, options->cfg_out, print_summary, err);
}

static int run_ops(const invocation *call, error *err)
{
    return describe(call, NULL, print_operations, err);
}

const command summary_command = {
    .name = "summary",
    .operands = "CFG",
    .summary = "List a network's layers, with their shapes, weights, FLOPs and memory.",
    .example = "cfg/net.cfg",
    .flags = flags,
    .options_size = sizeof(summary_options),
    .run = run_summary,
};

const command ops_command = {
    .name = "ops",
    .operands = "CFG",
    .summary = "Count the operations of convolutions and connected layers, as Darknet does.",
    .example = "cfg/net.cfg",
    .flags = no_flags,
    .run = run_ops,
};
