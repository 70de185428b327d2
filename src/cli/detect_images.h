/* What `detect` and `detector test` share: going through the images, and reporting on each. */
#pragma once

#include "cli/command.h"
#include "tasks/model.h"

typedef struct {
    const char *names, *data; /* the caller's to read */
    float threshold, overlap;
    bool letter_box, print_boxes;
    const char *json;   /* "-" for standard output, which then gets nothing else */
    const char *output; /* the folder for pictures */
    bool no_pictures;
    bool save_labels, replace_labels;
    /* List the heads, give the JSON Darknet's order and fields, and draw every image from standard
     * input in predictions.jpg. */
    bool as_darknet;
} detect_options;

/* With no `operands` the paths come from standard input. Returns the exit status. */
int detect_images(const model *m, const char *const *names, word_list operands,
                  const detect_options *options, error *err);
