#include "base/chart.h"

#include "base/file.h"
#include "base/text.h"

#include <math.h>
#include <string.h>

/* In pixels. WIDTH and HEIGHT are those of a panel's plot. */
enum { WIDTH = 660, HEIGHT = 260, LEFT = 64, ABOVE = 40, BELOW = 48, LEGEND = 236, ROW = 18 };
enum { TICKS = 6, LEGEND_CHARACTERS = 27 };

const char *chart_colour(int index)
{
    /* Okabe and Ito's, which the colour-blind can tell apart, and three more. */
    static const char *const colours[] = {"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00",
                                          "#56b4e9", "#000000", "#882255", "#999933", "#888888"};
    return colours[index % COUNT_OF(colours)];
}

static void print_characters(FILE *to, const char *text, size_t most)
{
    for (; *text && most > 0; most--) {
        size_t length = text_character_length(text);
        bool outside_xml = (unsigned char)*text < ' ' || strncmp(text, "\xEF\xBF\xBE", 3) == 0 ||
                           strncmp(text, "\xEF\xBF\xBF", 3) == 0;
        if (!length || outside_xml)
            fputs("&#xFFFD;", to);
        else if (strchr("<>&'\"", *text))
            fprintf(to, "&#%d;", *text);
        else
            fwrite(text, 1, length, to);
        text += MAX(length, 1);
    }
    if (*text) fputs("&#x2026;", to);
}

void chart_print_text(FILE *to, const char *text)
{
    print_characters(to, text, SIZE_MAX);
}

typedef struct {
    double low, high;
    bool logarithmic;
} axis;

/* From 0 at the low end to 1 at the high one. */
static double position(axis a, double value)
{
    value = fmin(fmax(value, a.low), a.high);
    return a.logarithmic ? log(value / a.low) / log(a.high / a.low)
                         : (value - a.low) / (a.high - a.low);
}

static axis fit_axis(const chart_panel *p, bool vertical)
{
    chart_range given = vertical ? p->y : p->x, r = {INFINITY, -INFINITY};
    for (const chart_line *line = p->lines; line < p->lines + p->line_count; line++)
        for (const chart_point *at = line->points; at < line->points + line->count; at++) {
            double value = vertical ? at->y : at->x;
            if (isfinite(at->y)) r = (chart_range){fmin(r.low, value), fmax(r.high, value)};
        }
    if (given.low < given.high) r = given;
    if (r.low > r.high) return (axis){0, 1, false};
    if (vertical && p->logarithmic && r.low > 0 && r.high >= 10 * r.low) {
        double room = given.low < given.high ? 1 : 1.2;
        return (axis){r.low / room, r.high * room, true};
    }
    if (given.low < given.high) return (axis){r.low, r.high, false};
    double room = fmax(0.05 * (r.high - r.low), 1e-3 * fmax(fabs(r.high), 1e-3));
    return (axis){r.low - room, r.high + room, false};
}

static void draw_tick(FILE *svg, axis a, double value, bool vertical)
{
    if (value < a.low - 1e-9 * fabs(a.low) || value > a.high + 1e-9 * fabs(a.high)) return;
    double x = WIDTH * position(a, value), y = HEIGHT * (1 - position(a, value));
    if (vertical)
        fprintf(svg,
                "<path d='M0 %.1fh%d' stroke='#e4e4e4'/><text x='-6' y='%.1f' "
                "text-anchor='end'>%.6g</text>\n",
                y, WIDTH, y + 4, value);
    else
        fprintf(svg,
                "<path d='M%.1f 0v%d' stroke='#e4e4e4'/><text x='%.1f' y='%d' "
                "text-anchor='middle'>%.10g</text>\n",
                x, HEIGHT, x, HEIGHT + ROW, value);
}

/* Ticks are at 1, 2 or 5 times a power of ten. */
static void draw_axis(FILE *svg, axis a, bool vertical)
{
    static const double leads[] = {1, 2, 5};
    if (a.logarithmic) {
        int first = (int)floor(log10(a.low)), last = (int)ceil(log10(a.high));
        for (int power = first; power <= last; power += DIVIDE_UP(last - first, 2 * TICKS))
            for (int i = 0; i < (last - first <= 4 ? COUNT_OF(leads) : 1); i++)
                draw_tick(svg, a, leads[i] * pow(10, power), vertical);
        return;
    }
    double rough = (a.high - a.low) / (TICKS + 1), unit = pow(10, floor(log10(rough)));
    double step = 10 * unit;
    for (int i = COUNT_OF(leads) - 1; i >= 0 && leads[i] * unit >= rough; i--)
        step = leads[i] * unit;
    for (int i = 0; i <= TICKS + 2; i++)
        draw_tick(svg, a, (floor(a.low / step) + i) * step, vertical);
}

static void draw_line(FILE *svg, const chart_line *line, axis x, axis y)
{
    const char *colour = chart_colour(line->colour);
    const chart_point *end = line->points + line->count;
    fprintf(svg, "<polyline fill='none' stroke-linejoin='round' stroke='%s' %s points='", colour,
            line->style == CHART_FAINT ? "opacity='0.25'" : "stroke-width='1.6'");
    for (const chart_point *at = line->points; at < end; at++)
        if (!isnan(at->y))
            fprintf(svg, "%.1f,%.1f ", WIDTH * position(x, at->x),
                    HEIGHT * (1 - position(y, at->y)));
    fputs("'/>\n", svg);
    for (const chart_point *at = line->points; at < end && line->style == CHART_DOTTED; at++)
        if (!isnan(at->y))
            fprintf(svg, "<circle cx='%.1f' cy='%.1f' r='2.5' fill='%s'/>\n",
                    WIDTH * position(x, at->x), HEIGHT * (1 - position(y, at->y)), colour);
}

static void draw_legend_row(FILE *svg, const chart_line *line, int row)
{
    int y = 6 + ROW * row;
    fprintf(svg, "<path d='M%d %dh16' stroke='%s' stroke-width='3'/><text x='%d' y='%d'><title>",
            WIDTH + 12, y, chart_colour(line->colour), WIDTH + 34, y + 4);
    chart_print_text(svg, line->name);
    fputs("</title>", svg);
    print_characters(svg, line->name, LEGEND_CHARACTERS);
    fputs("</text>\n", svg);
}

static void draw_panel(FILE *svg, const chart_panel *p)
{
    axis x = fit_axis(p, false), y = fit_axis(p, true);
    fputs("<text y='-12' font-weight='bold' font-size='14'>", svg);
    chart_print_text(svg, p->title);
    fprintf(svg, "</text>\n<text x='%d' y='%d' text-anchor='middle'>", WIDTH / 2, HEIGHT + 2 * ROW);
    chart_print_text(svg, p->x_title ? p->x_title : "");
    fputs("</text>\n", svg);
    draw_axis(svg, x, false);
    draw_axis(svg, y, true);
    fprintf(svg, "<rect width='%d' height='%d' fill='none' stroke='#999'/>\n", WIDTH, HEIGHT);
    for (int i = 0, row = 0; i < p->line_count; i++) {
        draw_line(svg, &p->lines[i], x, y);
        if (p->lines[i].name) draw_legend_row(svg, &p->lines[i], row++);
    }
}

static int panel_height(const chart_panel *p)
{
    int rows = 0;
    for (int i = 0; i < p->line_count; i++) rows += p->lines[i].name != NULL;
    return ABOVE + MAX(HEIGHT + BELOW, ROW * rows);
}

void chart_print(FILE *to, const chart_panel *panels, int count)
{
    int width = LEFT + WIDTH + LEGEND, height = 0;
    for (int i = 0; i < count; i++) height += panel_height(&panels[i]);
    fprintf(to,
            "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' viewBox='0 0 %d %d' "
            "font-family='sans-serif' font-size='12' fill='#222'>\n"
            "<rect width='100%%' height='100%%' fill='white'/>\n",
            width, height, width, height);
    for (int i = 0, top = 0; i < count; top += panel_height(&panels[i++])) {
        fprintf(to, "<g transform='translate(%d %d)'>\n", LEFT, top + ABOVE);
        draw_panel(to, &panels[i]);
        fputs("</g>\n", to);
    }
    fputs("</svg>\n", to);
}

bool chart_write(const char *path, const chart_panel *panels, int count, error *err)
{
    file_draft svg;
    if (!file_draft_open(&svg, err)) return false;
    chart_print(svg.stream, panels, count);
    return file_draft_write(&svg, path, err);
}
