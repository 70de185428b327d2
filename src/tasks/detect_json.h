/* Detections as JSON. A byte of a name that is not UTF-8 becomes U+FFFD. These functions fail for
 * lack of memory only. */
#pragma once

#include "tasks/detect.h"

#include <stdio.h>

typedef struct {
    int64_t id;        /* counts from 1 */
    const char *path;  /* may be NULL */
    int width, height; /* of the image; they are left out if 0 */
    detection_list found;
    int video_frame; /* from 1; it is left out if 0 */
} json_frame;

/* Laid out line for line like a record of Darknet's `-out` file. */
bool detect_json_write_frame(FILE *to, const json_frame *frame, const char *const *names);

/* One line, with the boxes in pixels. The frame has a path and a size. */
bool detect_json_write_line(FILE *to, const json_frame *frame, const char *const *names);

/* COCO's result records, with commas between them. An id of digits alone is written as a number,
 * and has no leading zeros. */
bool detect_json_write_coco(FILE *to, const json_frame *frame, const char *image_id,
                            const int64_t *categories);

bool detect_json_write_string(FILE *to, const char *text);
