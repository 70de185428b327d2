/* A score on standard output, in the lines that scripts parse from Darknet's `detector map`. */
#pragma once

#include "tasks/score.h"

void score_report_darknet(const score *s, const net *n, const char *const *names);
