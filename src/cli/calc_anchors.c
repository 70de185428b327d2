/* darknet detector calc_anchors: Darknet's arguments, files and lines of output. */
#include "base/file.h"
#include "cli/command.h"
#include "cli/darknet_flags.h"
#include "data/anchors.h"
#include "data/data_file.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_ANCHORS = 256, LARGEST_GRID = 32 };

typedef struct {
    int count, width, height;
} anchor_options;

static const flag flags[] = {
    FLAG_INT("-num_of_clusters", anchor_options, count, .fallback = 5, FLAG_RANGE(1, MOST_ANCHORS),
             .help = "how many anchors"),
    FLAG_INT("-width", anchor_options, width, FLAG_RANGE(1, INT_MAX),
             .help = "of the network's input, or of the grid for [region]"),
    FLAG_INT("-height", anchor_options, height, FLAG_RANGE(1, INT_MAX), .help = "the same"),
    DARKNET_IDLE_FLAGS,
    FLAG_IGNORED("-show", NULL),
    {0},
};

static const char *count_boxes(arena *a, const dataset *set, int classes, error *err)
{
    const int *counts = dataset_count_boxes(set, a, classes, err);
    if (!counts) return NULL;
    const char *line = "counters_per_class = ";
    for (int c = 0; line && c < classes; c++)
        line = arena_format(a, err, "%s%s%d", line, c ? ", " : "", counts[c]);
    return line;
}

static bool check_count(const dataset *set, int anchors, error *err)
{
    int64_t boxes = 0;
    for (int i = 0; i < set->count; i++) boxes += set->items[i].box_count;
    return boxes >= anchors ||
           error_set(err, "%s: has %d boxes, too few for %d anchors\n  fix: lower -num_of_clusters",
                     set->path, (int)boxes, anchors);
}

static bool calculate(const invocation *call, error *err)
{
    const anchor_options *o = call->options;
    arena *a = call->memory;
    if (!o->width || !o->height)
        return error_set(err, "anchors are measured in the network's input, whose size is missing\n"
                              "  fix: add the cfg's, as in -width 416 -height 416");
    data_file data;
    dataset set;
    anchor_fit fit;
    if (!data_file_read(&data, a, call->operands[0], err)) return false;
    const char *list = data_file_training_list(&data, err);
    int limit = data.classes ? data.classes : DATASET_UNKNOWN_CLASSES;
    if (!list || !dataset_read(&set, a, list, &data, limit, err) ||
        !check_count(&set, o->count, err) || !anchors_fit(&fit, a, &set, o->count, err))
        return false;
    const char *counters = count_boxes(a, &set, MAX(data.classes, dataset_classes(&set)), err);
    const char *pairs = anchors_format(a, &fit, o->width, o->height, o->width <= LARGEST_GRID, err);
    if (!counters || !pairs) return false;
    printf("%s\n\n avg IoU = %2.2f %% \n\nSaving anchors to the file: anchors.txt \nanchors = %s\n",
           counters, 100 * fit.mean_iou, pairs);
    return file_write("anchors.txt", pairs, strlen(pairs), err) &&
           file_write("counters_per_class.txt", counters, strlen(counters), err);
}

static int run(const invocation *call, error *err)
{
    return calculate(call, err) ? EXIT_SUCCESS : EXIT_FAILURE;
}

const command detector_calc_anchors_command = {
    .name = "detector calc_anchors",
    .operands = "DATA",
    .summary = "Fit anchors to the training boxes, and write them to anchors.txt.",
    .example = "obj.data -num_of_clusters 6 -width 416 -height 416",
    .flags = flags,
    .options_size = sizeof(anchor_options),
    .run = run,
};
