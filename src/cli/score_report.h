/* A score on standard output, in the lines that scripts parse from Darknet's `detector map`. */
#pragma once

#include "tasks/coco_score.h"
#include "tasks/score.h"

void score_report_darknet(const score *s, const net *n, const char *const *names);

void score_report_coco(const coco_metrics *metrics);
