/* What `detect` writes as text: lines for people and Darknet's scripts, and JSON in three forms. */
#pragma once

#include "base/file.h"
#include "cli/detect_options.h"
#include "cli/output_names.h"

void detect_report_heads(FILE *to, const net *n);

typedef struct {
    const detect_options *options;
    const net *net;
    const char *const *names;

    /* The rest starts zeroed. */
    FILE *streams[FORM_COUNT];
    new_file files[FORM_LINES];
    bool has_record[FORM_COUNT];
    output_names image_ids;
    const coco_file *coco; /* which has the ids, or NULL */
    int64_t *categories;
    double start, last_frame, frame_seconds;
} detect_report;

/* One frame's. It starts zeroed but for its first two fields. */
typedef struct {
    detection_list found;
    double seconds;
    const char *image_id;
    const char *texts[FORM_COUNT];
} frame_report;

bool detect_report_open(detect_report *r, arena *a, const input_list *inputs, error *err);

/* The three steps of a pipeline. The second takes the boxes in the order of Darknet's JSON, and
 * leaves them ordered by box. */
bool detect_report_plan(detect_report *r, frame_report *fr, frame *f, error *err);
void detect_report_prepare(const detect_report *r, frame_report *fr, frame *f);
bool detect_report_deliver(detect_report *r, const frame_report *fr, const frame *f, error *err);

bool detect_report_finish(detect_report *r, error *err);
void detect_report_close(detect_report *r);
