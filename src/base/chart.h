/* Line charts, as SVG. Any text is safe in them. */
#pragma once

#include "base/error.h"

#include <stdio.h>

typedef struct {
    double x, y; /* a point whose y is NaN is left out */
} chart_point;

typedef struct {
    const char *name; /* NULL to stay out of the legend */
    const chart_point *points;
    int count;
    int colour; /* for chart_colour() */
    enum { CHART_PLAIN, CHART_FAINT, CHART_DOTTED } style;
} chart_line;

typedef struct {
    double low, high; /* if they are equal, the range is that of the points */
} chart_range;

typedef struct {
    const char *title, *x_title; /* the second may be NULL */
    const chart_line *lines;
    int line_count;
    chart_range x, y;
    bool logarithmic; /* in y, if that spans a factor of 10 or more */
} chart_panel;

/* An <svg> element with the panels one below another. It may stand in an HTML page. */
void chart_print(FILE *to, const chart_panel *panels, int count);
bool chart_write(const char *path, const chart_panel *panels, int count, error *err);

/* As in CSS. They repeat after ten. */
const char *chart_colour(int index);

/* Prints text for an element or a quoted attribute, of SVG or HTML. */
void chart_print_text(FILE *to, const char *text);
