#include "cli/chart.h"

#include "base/file.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { WIDTH = 720, HEIGHT = 280, MARGIN = 56, LEGEND = 130, X_TICKS = 6 };

static const char *const colours[] = {"#e69f00", "#d55e00", "#56b4e9",
                                      "#cc79a7", "#009e73", "#000000"};

static double height_of(const chart_panel *p, double power)
{
    return HEIGHT * (p->highest - fmin(fmax(power, p->lowest), p->highest)) /
           (p->highest - p->lowest);
}

static void draw_axes(FILE *svg, const chart_panel *p)
{
    fprintf(svg, "<text y='-10' font-weight='bold'>%s</text>\n", p->title);
    for (int power = p->lowest; power <= p->highest; power++) {
        double y = height_of(p, power);
        fprintf(svg,
                "<path d='M0 %.1fh%d' stroke='#ddd'/><text x='-6' y='%.1f' "
                "text-anchor='end'>1e%d</text>\n",
                y, WIDTH, y + 4, power);
    }
    for (int tick = 0; tick <= X_TICKS; tick++)
        fprintf(svg, "<text x='%d' y='%d' text-anchor='middle'>%g</text>\n", WIDTH * tick / X_TICKS,
                HEIGHT + 18, p->left + (p->right - p->left) * tick / X_TICKS);
}

static void draw_line(FILE *svg, const chart *c, const chart_panel *p, int line)
{
    const char *colour = colours[line % COUNT_OF(colours)];
    fprintf(svg, "<text x='%d' y='%d' fill='%s'>%s</text>\n", WIDTH + 12, 12 + 18 * line, colour,
            c->names[line]);
    fprintf(svg, "<polyline fill='none' stroke='%s' points='", colour);
    for (int i = 0; i < c->points; i++)
        fprintf(svg, "%.1f,%.1f ", (double)WIDTH * i / (c->points - 1),
                height_of(p, log10(p->values[line * c->points + i])));
    fputs("'/>\n", svg);
}

bool chart_write(const chart *c, const char *path, error *err)
{
    char *text = NULL;
    size_t size = 0;
    FILE *svg = open_memstream(&text, &size);
    if (!svg) return error_set(err, "out of memory");
    int width = MARGIN + WIDTH + LEGEND, height = c->panel_count * (HEIGHT + 2 * MARGIN);
    fprintf(svg,
            "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' "
            "font-family='sans-serif' font-size='13'>\n"
            "<rect width='%d' height='%d' fill='white'/>\n",
            width, height, width, height);
    for (int i = 0; i < c->panel_count; i++) {
        fprintf(svg, "<g transform='translate(%d %d)'>\n", MARGIN,
                MARGIN + i * (HEIGHT + 2 * MARGIN));
        draw_axes(svg, &c->panels[i]);
        for (int line = 0; line < c->lines; line++) draw_line(svg, c, &c->panels[i], line);
        fputs("</g>\n", svg);
    }
    fputs("</svg>\n", svg);
    bool written =
        fclose(svg) == 0 ? file_write(path, text, size, err) : error_set(err, "out of memory");
    free(text);
    return written;
}
