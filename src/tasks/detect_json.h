/* Detections as JSON, laid out line for line like Darknet's `-out` file. */
#pragma once

#include "tasks/detect.h"

#include <stdio.h>

typedef struct {
    int64_t id;        /* counts from 1 */
    const char *path;  /* may be NULL */
    int width, height; /* of the image; they are left out if 0 */
    detection_list found;
} json_frame;

/* A byte of a name that is not UTF-8 becomes U+FFFD. These fail for lack of memory only. */
bool detect_json_write_frame(FILE *to, const json_frame *frame, const char *const *names);
bool detect_json_write_string(FILE *to, const char *text);

/* A whole document of frames. */
typedef struct detect_json detect_json;

/* `names` must outlive it. */
detect_json *detect_json_open(const char *const *names, error *err);
void detect_json_close(detect_json *j); /* takes NULL */

bool detect_json_add(detect_json *j, const json_frame *frame, error *err);

/* Ends the document and gives its text, which lasts until it is closed. */
const char *detect_json_finish(detect_json *j, size_t *size, error *err);
