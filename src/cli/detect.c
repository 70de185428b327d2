/* darknet detect, and Darknet's spellings of it, detector test and detector demo. */
#include "tasks/detect.h"
#include "cli/class_names.h"
#include "cli/command.h"
#include "cli/darknet_banner.h"
#include "cli/darknet_flags.h"
#include "cli/detect_images.h"
#include "data/video.h"

#include <stdlib.h>

/* clang-format off */
#define SHARED_FLAGS \
    FLAG_FLOAT("--nms", detect_options, overlap, .fallback = DETECT_OVERLAP, FLAG_RANGE(0, 1), \
               .help = "the overlap above which a box suppresses a weaker one"), \
    FLAG_SWITCH("--letter-box", detect_options, letter_box, \
                .help = "keep the images' proportions, whatever the cfg says"), \
    FLAG_SWITCH("--tile", detect_options, tile, \
                .help = "look at large images in overlapping tiles too, for small objects"), \
    FLAG_INT("--tile-width", detect_options, tiles.width, FLAG_RANGE(16, 65536), \
             .help = "in the image's pixels (default: the network's width); implies --tile"), \
    FLAG_FLOAT("--tile-overlap", detect_options, tiles.overlap, .fallback = 0.2, \
               FLAG_RANGE(0.05, 0.75), .help = "the share of a tile that its neighbour sees too"), \
    PIPELINE_FLAGS(detect_options), \
    DARKNET_IDLE_FLAGS

#define FILE_FLAGS \
    FLAG_TEXT("--output", "FOLDER", detect_options, output, \
              .help = "where pictures go (default: predictions.jpg, or predictions/ for several)"), \
    FLAG_SWITCH("--no-pictures", detect_options, no_pictures, .help = "draw nothing"), \
    FLAG_SWITCH("--save-labels", detect_options, save_labels, \
                .help = "write a label file beside each image that has none"), \
    FLAG_SWITCH("--replace-labels", detect_options, replace_labels, \
                .help = "replace label files that exist")

#define DARKNET_FLAGS \
    FLAG_FLOAT("-thresh", detect_options, threshold, .fallback = 0.25, FLAG_RANGE(0, 1), \
               .help = "the score that a box must exceed"), \
    FLAG_SWITCH("-ext_output", detect_options, print_boxes, .help = "print each box, in pixels"), \
    FLAG_IGNORED("-iou_thresh", "X"), \
    FLAG_IGNORED("-gpus", "N") /* as in Darknet, only training reads it */
/* clang-format on */

static const flag detect_flags[] = {
    FLAG_FLOAT("--thresh", detect_options, threshold, .alias = "--threshold", .fallback = 0.24,
               FLAG_RANGE(0, 1), .help = "the score that a box must exceed"),
    FLAG_TEXT("--json", "FILE", detect_options, documents[FORM_JSON], .alias = "-out",
              .help = "write the boxes there as one JSON array; - for standard output"),
    FLAG_TEXT("--jsonl", "FILE", detect_options, documents[FORM_JSON_LINES],
              .help = "write a line of JSON for each image; - for standard output"),
    FLAG_TEXT("--coco", "FILE", detect_options, documents[FORM_COCO],
              .help = "write COCO's results file; - for standard output"),
    FLAG_TEXT("--labels", "FOLDER", detect_options, labels,
              .help = "write a label file for each image there"),
    FLAG_TEXT("--crops", "FOLDER", detect_options, crops,
              .help = "cut out each box, into a folder for its class"),
    FILE_FLAGS,
    FLAG_TEXT("--names", "FILE", detect_options, names, .help = "the classes' names, one a line"),
    FLAG_TEXT("--data", "FILE", detect_options, data,
              .help = "a .data file with the names (default: data= in [net])"),
    SHARED_FLAGS,
    FLAG_IGNORED("-ext_output", NULL),
    {0},
};

static const flag test_flags[] = {
    DARKNET_FLAGS,
    FLAG_TEXT("-out", "FILE", detect_options, documents[FORM_JSON], .alias = "--json",
              .help = "write the boxes there as JSON"),
    FILE_FLAGS,
    SHARED_FLAGS,
    {0},
};

static const flag demo_flags[] = {
    DARKNET_FLAGS,
    FLAG_TEXT("-out_filename", "FILE", detect_options, video,
              .help = "write the drawn video there"),
    FLAG_TEXT("-prefix", "P", detect_options, prefix,
              .help = "draw the frames in P_00000001.jpg and so on"),
    FLAG_TEXT("-json_file_output", "FILE", detect_options, documents[FORM_JSON], .alias = "--json",
              .help = "write the boxes there as JSON"),
    FLAG_SWITCH("-dontdraw_bbox", detect_options, no_boxes, .help = "leave the frames as they are"),
    FLAG_INT("-time_limit_sec", detect_options, time_limit, FLAG_RANGE(0, INT_MAX),
             .help = "stop reading after this long"),
    SHARED_FLAGS,
    FLAG_IGNORED("-avgframes", "N"),
    FLAG_IGNORED("-s", "N"),
    FLAG_REFUSED("-c", "give a video file; cameras are not read"),
    FLAG_REFUSED("-benchmark", "time the network with darknet bench"),
    {0},
};

/* `operands` are the cfg, the weights and the images. */
static int run_on(const invocation *call, word_list operands, const detect_options *o, error *err)
{
    model m;
    int status = EXIT_FAILURE;
    if (model_open_detector(&m, call->cfg, err)) {
        const char **names = class_names_find(call->memory, o->names, o->data, m.net, err);
        bool greets = o->style != STYLE_DETECT && detect_prints_lines(o);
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
    options.no_pictures |=
        !options.output && (options.documents[FORM_JSON_LINES] || options.documents[FORM_COCO] ||
                            options.labels || options.crops);
    return run_on(call, (word_list){call->operands, call->operand_count}, &options, err);
}

static int run_as_darknet(const invocation *call, detect_style style, error *err)
{
    detect_options options = *(const detect_options *)call->options;
    options.data = call->operands[0];
    options.style = style;
    return run_on(call, (word_list){call->operands + 1, call->operand_count - 1}, &options, err);
}

static int run_test(const invocation *call, error *err)
{
    return run_as_darknet(call, STYLE_TEST, err);
}

static int run_demo(const invocation *call, error *err)
{
    if (path_is_video(call->operands[3])) return run_as_darknet(call, STYLE_DEMO, err);
    error_set(err,
              "%s: is not named like a video file, and streams are not read\n  fix: give a file "
              "that ends in .mp4, .mkv, .avi or the like",
              call->operands[3]);
    return EXIT_FAILURE;
}

const command detect_command = {
    .name = "detect",
    .operands = "CFG WEIGHTS [IMAGE...]",
    .summary = "Find objects in images, videos, folders, lists, or paths on standard input.",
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

const command detector_demo_command = {
    .name = "detector demo",
    .operands = "DATA CFG WEIGHTS VIDEO",
    .summary = "detect on a video file, with Darknet's arguments and output.",
    .example = "coco.data yolov4-tiny.cfg yolov4-tiny.weights in.mp4 -out_filename out.mp4",
    .flags = demo_flags,
    .options_size = sizeof(detect_options),
    .run = run_demo,
};
