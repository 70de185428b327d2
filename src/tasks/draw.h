/* Drawing detections on their image. */
#pragma once

#include "tasks/match.h"

/* `list` is in the order of detections_order_by_box. Lines and letters grow with the image, as far
 * as the boxes do. A character outside ASCII is drawn as a question mark. A negative score, as of a
 * label, is left out. */
void draw_detections(image *im, detection_list list, const char *const *names);

/* Right boxes are green. Wrong ones are red and missed truths yellow, and these have captions. */
void draw_matches(image *im, match_list matches, const char *const *names);
