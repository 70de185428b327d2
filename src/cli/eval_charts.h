/* The charts of an eval_report, as SVG. */
#pragma once

#include "cli/eval_report.h"

#include <stdio.h>

bool eval_chart_curves(FILE *to, const eval_report *report, arena *a, error *err);
bool eval_chart_confusions(FILE *to, const eval_report *report, const mistakes *m, arena *a,
                           error *err);
