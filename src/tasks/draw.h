/* Drawing detections on their image. */
#pragma once

#include "tasks/detect.h"

/* `list` is in the order of detections_order_by_box. Lines and letters grow with the image. A
 * character outside ASCII is drawn as a question mark. */
void draw_detections(image *im, detection_list list, const char *const *names);
