/* darknet flow: the motion between two frames, as a .flo file or a picture. */
#include "tasks/flow.h"
#include "base/file.h"
#include "cli/command.h"
#include "data/paths.h"
#include "tasks/model.h"

#include <stdlib.h>
#include <strings.h>

typedef struct {
    const char *out;
} flow_options;

static const flag flags[] = {
    FLAG_TEXT("--out", "FILE", flow_options, out, .alias = "--output",
              .help = "a .flo file, or a .png or .jpg picture (default: flow.png)"),
    {0},
};

static bool has_ending(const char *path, const char *ending)
{
    return strcasecmp(path + path_stem_length(path), ending) == 0;
}

static bool check_output(const char *out, char *const *frames, error *err)
{
    if (file_is_same(out, frames[0]) || file_is_same(out, frames[1]))
        return error_set(err, "%s: is one of the frames\n  fix: give --out another file", out);
    return has_ending(out, ".flo") || has_ending(out, ".png") || has_ending(out, ".jpg") ||
           has_ending(out, ".jpeg") ||
           error_set(err,
                     "%s: its ending names no format\n"
                     "  fix: use .flo for the numbers, or .png or .jpg for a picture",
                     out);
}

static bool write_flow(const flow_field *found, arena *a, const char *path, error *err)
{
    if (has_ending(path, ".flo")) {
        size_t size = 0;
        const void *bytes = flow_field_encode(found, a, &size, err);
        return bytes && file_write(path, bytes, size, err);
    }
    image picture;
    bool written = flow_field_draw(&picture, found, err) && image_write(&picture, path, err);
    image_free(&picture);
    return written;
}

static int run(const invocation *call, error *err)
{
    const flow_options *options = call->options;
    const char *out = options->out ? options->out : "flow.png";
    char *const *paths = call->operands + 2;
    model m = {0};
    image frames[2] = {0};
    flow_field found;
    bool done = check_output(out, paths, err) && model_open_flow(&m, call->cfg, err) &&
                pair_read_frames(frames, paths[0], paths[1], err) &&
                model_load(&m, call->operands[1], call->device, call->precision, err) &&
                flow_estimate(&found, call->memory, m.net, m.type, frames, err) &&
                write_flow(&found, call->memory, out, err);
    if (done) {
        printf("The flow of %d x %d pixels, up to %.2f long, is in ", found.width, found.height,
               flow_field_longest(&found));
        cli_print_text(stdout, out);
        putchar('\n');
    }
    for (int i = 0; i < 2; i++) image_free(&frames[i]);
    model_close(&m);
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}

const command flow_command = {
    .name = "flow",
    .operands = "CFG WEIGHTS IMAGE IMAGE",
    .summary = "Find where each pixel of one frame has moved to in the next.",
    .example = "cfg/raft-small.cfg raft-small.safetensors a.png b.png --out a.flo",
    .flags = flags,
    .options_size = sizeof(flow_options),
    .run = run,
};
