#include "cli/eval_charts.h"

#include "base/chart.h"

#include <inttypes.h>
#include <stdlib.h>

static int commoner_first(const void *first, const void *second, void *context)
{
    const class_score *classes = context;
    int a = *(const int *)first, b = *(const int *)second;
    return classes[a].truths != classes[b].truths ? (classes[a].truths < classes[b].truths ? 1 : -1)
                                                  : a - b;
}

static int *order_classes(const score *s, arena *a, error *err)
{
    int *order = ARENA_NEW(a, int, s->class_count, err);
    for (int c = 0; order && c < s->class_count; c++) order[c] = c;
    if (order)
        qsort_r(order, (size_t)s->class_count, sizeof *order, commoner_first, (void *)s->classes);
    return order;
}

static bool trace_precision(chart_line *line, const score_curve *curve, const char *name, double ap,
                            arena *a, error *err)
{
    chart_point *points = ARENA_NEW(a, chart_point, CURVE_POINTS, err);
    if (!points) return false;
    for (int i = 0; i < CURVE_POINTS; i++)
        points[i] = (chart_point){curve_position(i), curve->precisions[i]};
    line->points = points;
    line->count = CURVE_POINTS;
    return !name || (line->name = arena_format(a, err, "%.3f %s", ap, name));
}

/* The commonest classes have colours and names, and the next lie faintly behind them. */
static bool trace_classes(chart_panel *panel, const eval_report *r, arena *a, error *err)
{
    enum { NAMED = 8, DRAWN = 100, BLACK = 6, GREY = 9 };
    const score *s = &r->score;
    const int *order = order_classes(s, a, err);
    chart_line *lines = ARENA_NEW(a, chart_line, DRAWN + 1, err);
    if (!order || !lines) return false;
    int count = 0;
    while (count < MIN(s->class_count, DRAWN) && s->classes[order[count]].truths) count++;
    for (int i = 0; i < count; i++) {
        int c = order[i];
        chart_line *line = &lines[i < NAMED ? MAX(count - NAMED, 0) + i : i - NAMED];
        *line = i < NAMED ? (chart_line){.colour = i + (i >= BLACK)}
                          : (chart_line){.colour = GREY, .style = CHART_FAINT};
        if (!trace_precision(line, &r->curves[c], i < NAMED ? r->names[c] : NULL,
                             s->classes[c].average_precision, a, err))
            return false;
    }
    lines[count].colour = BLACK;
    panel->lines = lines;
    panel->line_count = count + 1;
    return trace_precision(&lines[count], &r->curves[s->class_count], "mean of all classes",
                           s->all.average_precision, a, err);
}

bool eval_chart_curves(FILE *to, const eval_report *report, arena *a, error *err)
{
    chart_point points[3][CURVE_POINTS];
    for (int i = 0; i < CURVE_POINTS; i++) {
        hit_rates at = curve_rates(&report->curves[report->score.class_count], i);
        double values[] = {at.boxes ? at.precision : NAN, at.recall, at.f1};
        for (int line = 0; line < 3; line++)
            points[line][i] = (chart_point){curve_position(i), i ? values[line] : NAN};
    }
    chart_line rates[] = {{"precision", points[0], CURVE_POINTS, .colour = 0},
                          {"recall", points[1], CURVE_POINTS, .colour = 1},
                          {"F1", points[2], CURVE_POINTS, .colour = 2}};
    chart_panel panels[] = {
        {"Precision against recall, with each curve's AP", "recall", .x = {0, 1}, .y = {0, 1}},
        {"All boxes, by threshold", "threshold", rates, COUNT_OF(rates), .x = {0, 1}, .y = {0, 1}},
    };
    if (!trace_classes(panels, report, a, err)) return false;
    chart_print(to, panels, COUNT_OF(panels));
    return true;
}

enum { MOST_CLASSES = 24, MOST_SIDE = MOST_CLASSES + 2, LABEL = 150 };

/* The commonest classes, then the others together if there are any, and then nothing. */
typedef struct {
    int64_t counts[MOST_SIDE][MOST_SIDE];
    const char *names[MOST_SIDE];
    int side, classes;
} confusion_table;

static bool fill_table(confusion_table *t, const eval_report *r, const mistakes *m, arena *a,
                       error *err)
{
    int classes = r->score.class_count;
    const int *order = order_classes(&r->score, a, err);
    int *places = ARENA_NEW(a, int, classes + 1, err); /* by class, plus 1 */
    if (!order || !places) return false;
    t->classes = MIN(classes, MOST_CLASSES);
    t->side = t->classes + (classes > MOST_CLASSES) + 1;
    t->names[t->classes] = "(other classes)";
    t->names[places[MATCH_NOTHING + 1] = t->side - 1] = "(nothing)";
    for (int i = 0; i < classes; i++) places[order[i] + 1] = MIN(i, t->classes);
    for (int i = 0; i < t->classes; i++) t->names[i] = r->names[order[i]];
    for (const confusion *c = m->confusions; c < m->confusions + m->confusion_count; c++)
        t->counts[places[c->true_class + 1]][places[c->found_class + 1]] += c->count;
    return true;
}

static void print_row(FILE *to, const confusion_table *t, int row, int cell)
{
    int64_t total = 0;
    for (int column = 0; column < t->side; column++) total += t->counts[row][column];
    fprintf(to, "<text x='-6' y='%d' text-anchor='end'>", row * cell + cell / 2 + 4);
    chart_print_text(to, t->names[row]);
    fprintf(to, "</text><text transform='translate(%d -6) rotate(-60)'>",
            row * cell + cell / 2 + 2);
    chart_print_text(to, t->names[row]);
    fputs("</text>\n", to);
    for (int column = 0; column < t->side; column++) {
        int64_t count = t->counts[row][column];
        double shade = count ? 0.08 + 0.62 * (double)count / (double)total : 0;
        fprintf(to,
                "<rect x='%d' y='%d' width='%d' height='%d' stroke='#e4e4e4' fill='%s' "
                "fill-opacity='%.2f'/>",
                column * cell, row * cell, cell, cell, chart_colour(row != column), shade);
        if (count)
            fprintf(to,
                    "<text x='%d' y='%d' text-anchor='middle' font-size='%d'>%" PRId64 "</text>",
                    column * cell + cell / 2, row * cell + cell / 2 + 4,
                    count < 10000 || cell > 40 ? 11 : 8, count);
    }
}

bool eval_chart_confusions(FILE *to, const eval_report *report, const mistakes *m, arena *a,
                           error *err)
{
    confusion_table t = {0};
    if (!fill_table(&t, report, m, a, err)) return false;
    int cell = t.side <= 12 ? 56 : 29, side = t.side * cell;
    int width = LABEL + side + LABEL / 2, height = LABEL + side + 10;
    fprintf(to,
            "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' viewBox='0 0 %d %d' "
            "font-family='sans-serif' font-size='12' fill='#222'>\n"
            "<rect width='100%%' height='100%%' fill='white'/><g transform='translate(%d %d)'>\n"
            "<g font-weight='bold' text-anchor='end'><text x='-6' y='-32'>found &#x2192;</text>"
            "<text x='-6' y='-14'>true &#x2193;</text></g>\n",
            width, height, width, height, LABEL, LABEL);
    for (int row = 0; row < t.side; row++) print_row(to, &t, row, cell);
    fputs("</g></svg>\n", to);
    return true;
}
