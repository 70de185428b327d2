/* What `detect`, `detector test` and `detector demo` can be asked for. */
#pragma once

#include "cli/pipeline.h"
#include "tasks/tiles.h"

typedef enum { STYLE_DETECT, STYLE_TEST, STYLE_DEMO } detect_style;

/* Each is one text for the whole run. */
typedef enum { FORM_JSON, FORM_JSON_LINES, FORM_COCO, FORM_LINES, FORM_COUNT } text_form;

typedef struct {
    detect_style style;
    const char *names, *data; /* the caller's to read */
    float threshold, overlap;
    bool letter_box, tile;
    tile_settings tiles; /* a width of 0 is the network's */
    pipeline_options pipeline;
    int time_limit;

    const char *documents[FORM_LINES];   /* "-" for standard output, which then gets no lines */
    const char *output, *labels, *crops; /* folders */
    const char *video, *prefix;          /* where `detector demo` draws */
    bool print_boxes, no_pictures, no_boxes, save_labels, replace_labels;
} detect_options;

static inline bool path_is_standard_output(const char *path)
{
    return strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0;
}

static inline bool detect_prints_lines(const detect_options *o)
{
    for (int form = 0; form < FORM_LINES; form++)
        if (o->documents[form] && path_is_standard_output(o->documents[form])) return false;
    return true;
}
