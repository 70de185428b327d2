/* darknet detect, and Darknet's spelling of it, darknet detector test. */
#include "tasks/detect.h"
#include "cli/class_names.h"
#include "cli/darknet_banner.h"
#include "cli/darknet_flags.h"
#include "cli/detect_images.h"

#include <stdlib.h>
#include <string.h>

/* clang-format off */
#define SHARED_FLAGS \
    FLAG_TEXT("--output", "FOLDER", detect_options, output, \
              .help = "where pictures go (default: predictions.jpg, or predictions/ for several)"), \
    FLAG_FLOAT("--nms", detect_options, overlap, .fallback = DETECT_OVERLAP, FLAG_RANGE(0, 1), \
               .help = "the overlap above which a box suppresses a weaker one"), \
    FLAG_SWITCH("--no-pictures", detect_options, no_pictures, .help = "draw nothing"), \
    FLAG_SWITCH("--letter-box", detect_options, letter_box, \
                .help = "keep the images' proportions, whatever the cfg says"), \
    FLAG_SWITCH("--save-labels", detect_options, save_labels, \
                .help = "write a label file for each image that has none"), \
    FLAG_SWITCH("--replace-labels", detect_options, replace_labels, \
                .help = "with --save-labels, replace those that exist too"), \
    DARKNET_IDLE_FLAGS
/* clang-format on */

static const flag detect_flags[] = {
    FLAG_FLOAT("--thresh", detect_options, threshold, .alias = "--threshold", .fallback = 0.24,
               FLAG_RANGE(0, 1), .help = "the score that a box must exceed"),
    FLAG_TEXT("--json", "FILE", detect_options, json, .alias = "-out",
              .help = "write the boxes there too; - for standard output"),
    FLAG_TEXT("--names", "FILE", detect_options, names, .help = "the classes' names, one a line"),
    FLAG_TEXT("--data", "FILE", detect_options, data,
              .help = "a .data file with the names (default: data= in [net])"),
    SHARED_FLAGS,
    FLAG_IGNORED("-ext_output", NULL),
    {0},
};

static const flag test_flags[] = {
    FLAG_FLOAT("-thresh", detect_options, threshold, .fallback = 0.25, FLAG_RANGE(0, 1),
               .help = "the score that a box must exceed"),
    FLAG_SWITCH("-ext_output", detect_options, print_boxes, .help = "print each box, in pixels"),
    FLAG_TEXT("-out", "FILE", detect_options, json, .alias = "--json",
              .help = "write the boxes there as JSON"),
    SHARED_FLAGS,
    FLAG_IGNORED("-iou_thresh", "X"),
    FLAG_IGNORED("-gpus", "N"), /* as in Darknet, only training reads it */
    {0},
};

/* `operands` are the cfg, the weights and the images. */
static int run_on(const invocation *call, word_list operands, const detect_options *o, error *err)
{
    model m;
    int status = EXIT_FAILURE;
    if (model_open_detector(&m, call->cfg, err)) {
        const char **names = class_names_find(call->memory, o->names, o->data, m.net, err);
        bool greets = o->as_darknet && !(o->json && strcmp(o->json, "-") == 0);
        if (names && model_load(&m, operands.items[1], call->device, call->precision, err) &&
            (!greets || darknet_banner(m.net, operands.items[1], false, err)))
            status = detect_images(&m, names, (word_list){operands.items + 2, operands.count - 2},
                                   o, err);
    }
    model_close(&m);
    return status;
}

static int run_detect(const invocation *call, error *err)
{
    detect_options options = *(const detect_options *)call->options;
    options.print_boxes = true;
    return run_on(call, (word_list){call->operands, call->operand_count}, &options, err);
}

static int run_test(const invocation *call, error *err)
{
    detect_options options = *(const detect_options *)call->options;
    options.data = call->operands[0];
    options.as_darknet = true;
    return run_on(call, (word_list){call->operands + 1, call->operand_count - 1}, &options, err);
}

const command detect_command = {
    .name = "detect",
    .operands = "CFG WEIGHTS [IMAGE...]",
    .summary = "Find and draw objects in images, folders of them, or paths on standard input.",
    .example = "yolov4-tiny.cfg yolov4-tiny.weights dog.jpg --names coco.names --json dog.json",
    .flags = detect_flags,
    .options_size = sizeof(detect_options),
    .run = run_detect,
};

const command detector_test_command = {
    .name = "detector test",
    .operands = "DATA CFG WEIGHTS [IMAGE...]",
    .summary = "detect, with Darknet's arguments and output.",
    .example =
        "coco.data yolov4-tiny.cfg yolov4-tiny.weights -ext_output -out boxes.json < list.txt",
    .flags = test_flags,
    .options_size = sizeof(detect_options),
    .run = run_test,
};
