/* The folder of `eval --report`: a page of charts and pictures, and their numbers as files. */
#pragma once

#include "tasks/review.h"

typedef struct {
    const char *folder;
    const review *review;
    const char *const *names;
    score score;               /* at the overlap and the threshold that the report is for */
    const score_curve *curves; /* for each class, and then for all */
    int pictures;              /* the most to draw */
} eval_report;

#define EVAL_REPORT_PAGE "eval.html"

bool eval_report_write(const eval_report *report, arena *a, error *err);
