/* Detections as JSON, in the form of Darknet's `-out` file, with each image's size added. */
#pragma once

#include "tasks/detect.h"

typedef struct detect_json detect_json;

/* `names` must outlive it. */
detect_json *detect_json_open(const char *const *names, error *err);
void detect_json_close(detect_json *j); /* takes NULL */

/* `frame` counts from 1. A byte of a name that is not UTF-8 becomes U+FFFD. */
bool detect_json_add(detect_json *j, int frame, const char *path, const image *im,
                     detection_list list, error *err);

/* Ends the document and gives its text, which lasts until it is closed. */
const char *detect_json_finish(detect_json *j, size_t *size, error *err);
