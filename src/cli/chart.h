/* Line charts with a logarithmic vertical axis, as SVG. */
#pragma once

#include "base/error.h"

/* Titles and names are ours, and are written as they are. */
typedef struct {
    const char *title;
    double left, right;   /* the first and the last x */
    int lowest, highest;  /* powers of ten */
    const double *values; /* `points` for each line */
} chart_panel;

typedef struct {
    const chart_panel *panels;
    const char *const *names; /* of the lines, which all panels share */
    int panel_count, lines, points;
} chart;

bool chart_write(const chart *c, const char *path, error *err);
