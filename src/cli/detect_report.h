/* One image's detections, in the forms that Darknet's scripts read. Lists are ordered by box. */
#pragma once

#include "base/tally.h"
#include "tasks/detect.h"

void detect_report_heads(const net *n);

/* With `im`, each line has its box too, in that image's pixels. */
void detect_report_lines(detection_list list, const char *const *names, const image *im);

/* Writes the image's label file. One that exists is counted in `kept`, unless `replace` is set. */
bool detect_report_labels(detection_list list, const char *image_path, bool replace, tally *kept,
                          error *err);
