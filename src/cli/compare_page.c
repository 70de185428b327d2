/* A comparison as one HTML page, which has no scripts and needs no other file. */
#include "cli/compare.h"

#include "base/file.h"
#include "darknet.h"

#include <string.h>

enum { LOSS_POINTS = 80, INTERVAL_COLUMN = 5 };

static const char HEAD[] =
    "<!DOCTYPE html>\n<html lang='en'>\n<meta charset='utf-8'>\n"
    "<meta name='viewport' content='width=device-width, initial-scale=1'>\n"
    "<style>\n"
    "body { font: 15px/1.5 sans-serif; color: #222; background: white; max-width: 1080px;\n"
    "       margin: 2em auto; padding: 0 1em; overflow-wrap: break-word }\n"
    "h1 { font-size: 1.5em } h2 { font-size: 1.15em; margin-top: 1.8em }\n"
    "div { overflow-x: auto } div > svg { max-width: 100%; height: auto; min-width: 640px }\n"
    "table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums }\n"
    "th, td { padding: .35em .6em; border-bottom: 1px solid #ddd; text-align: right;\n"
    "         white-space: nowrap }\n"
    ".name { text-align: left; white-space: normal; min-width: 8em; max-width: 26em }\n"
    ".verdict { text-align: left "
    "}\n"
    "i { display: inline-block; width: .8em; height: .8em; margin-right: .4em }\n"
    "td svg { display: block }\n"
    "</style>\n";

static void print_title(FILE *to, const comparison *c, const char *element)
{
    fprintf(to, "<%s>Variants of ", element);
    chart_print_text(to, basename(c->call->cfg.path));
    fprintf(to, "</%s>\n", element);
}

static void print_name(FILE *to, const comparison *c, int index)
{
    fprintf(to, "<tr><td class='name'><i style='background: %s'></i><bdi>", chart_colour(index));
    chart_print_text(to, c->variants[index].name);
    fputs("</bdi>", to);
}

/* The interval beside a line at 0, on a scale that all variants share. */
static void draw_interval(FILE *to, const comparison *c, int index)
{
    enum { HALF = 55, EDGE = 5 };
    double reach = 1e-9;
    for (int i = 0; i < c->count; i++)
        reach =
            fmax(reach, fabs(c->variants[i].difference.mean) + c->variants[i].difference.margin);
    const sample_summary *d = &c->variants[index].difference;
    double scale = (HALF - EDGE) / reach;
    fprintf(to, "<td><svg width='%d' height='22'><path d='M%d 0v22' stroke='#888'/>", 2 * HALF,
            HALF);
    if (d->count > 1)
        fprintf(to,
                "<g stroke='%s' fill='%s'><path d='M%.1f 11h%.1f' stroke-width='2'/>"
                "<circle cx='%.1f' cy='11' r='3'/></g>",
                chart_colour(index), chart_colour(index), HALF + scale * (d->mean - d->margin),
                2 * scale * d->margin, HALF + scale * d->mean);
    fputs("</svg>", to);
}

static void print_summary(FILE *to, const comparison *c)
{
    enum { VERDICT = COMPARE_COLUMNS - 1 };
    char text[COMPARE_CELL];
    fputs("<p>", to);
    compare_print_caption(to, c, chart_print_text);
    fprintf(to, "<div><table>\n<tr><th class='name'>%s", compare_headings[0]);
    for (int i = 1; i < VERDICT; i++)
        fprintf(to, "<th>%s%s", compare_headings[i], i == INTERVAL_COLUMN ? "<th>" : "");
    fprintf(to, "<th class='verdict'>%s\n", compare_headings[VERDICT]);
    for (int row = 0; row < c->count; row++) {
        print_name(to, c, row);
        for (int i = 1; i < VERDICT; i++) {
            fprintf(to, "<td>%s", compare_cell(text, c, &c->variants[row], i));
            if (i == INTERVAL_COLUMN) draw_interval(to, c, row);
        }
        fprintf(to, "<td class='verdict'>%s\n", compare_verdict(c, &c->variants[row]));
    }
    fputs("</table></div>\n<p>", to);
    compare_print_notes(to, c);
    fputs("<p>A difference is the variant's score less the baseline's, seed by seed, and its "
          "interval is Student's. It covers the luck of training, and not that of the validation "
          "set. Of variants that make no difference, 1 in 20 is still called better or worse. The "
          "time is that of a training step in the quickest run; BFLOPs are for running on one "
          "input, and MiB the size of the weights.\n",
          to);
}

/* A faint line for each finished run, and then their mean, which is lines[seeds]. */
static bool trace_variant(chart_line *lines, arena *a, const comparison *c, int index, bool loss,
                          error *err)
{
    const compare_variant *v = &c->variants[index];
    int seeds = c->options->seeds;
    chart_line *mean = &lines[seeds];
    *mean = (chart_line){v->score.count ? v->name : NULL, .colour = index,
                         .style = loss ? CHART_PLAIN : CHART_DOTTED};
    for (int i = 0; i < seeds; i++) {
        const metrics *m = &v->runs[i].table;
        lines[i] = (chart_line){.colour = index, .style = CHART_FAINT};
        if (isnan(v->runs[i].score)) continue;
        int column = loss ? METRICS_LOSS : metrics_find_score(m, c->metric);
        if (!metrics_curve(&lines[i], a, m, column, loss ? v->steps / LOSS_POINTS + 1 : 1, err))
            return false;
        mean->count = MAX(mean->count, lines[i].count);
    }
    chart_point *points = ARENA_NEW(a, chart_point, (size_t)mean->count + 1, err);
    for (int p = 0; points && p < mean->count; p++) {
        int runs = 0;
        for (int i = 0; i < seeds; i++) {
            if (!lines[i].points || lines[i].count != mean->count) continue; /* it has a gap */
            runs++;
            points[p].x = lines[i].points[p].x;
            points[p].y += (lines[i].points[p].y - points[p].y) / runs;
        }
    }
    mean->points = points;
    return points != NULL;
}

static bool print_curves(FILE *to, const comparison *c, error *err)
{
    arena scratch = {0};
    int each = c->options->seeds + 1, count = c->count * each, steps = 0;
    chart_line *lines = ARENA_NEW(&scratch, chart_line, 2 * (size_t)count, err);
    const char *title = arena_format(&scratch, err, "Validation %s", c->metric);
    bool traced = lines && title;
    for (int i = 0; i < 2 * c->count && traced; i++) {
        traced = trace_variant(&lines[(size_t)i * (size_t)each], &scratch, c, i % c->count,
                               i >= c->count, err);
        steps = MAX(steps, c->variants[i % c->count].steps);
    }
    if (traced) {
        const chart_panel panels[] = {
            {title, "step", lines, count, .x = {0, steps}},
            {"Training loss", "step", lines + count, count, .x = {0, steps}, .logarithmic = true},
        };
        fputs("<h2>Curves</h2>\n<p>Each faint line is one run, and each strong one a variant's "
              "mean.\n<div>",
              to);
        chart_print(to, panels, COUNT_OF(panels));
        fputs("</div>\n", to);
    }
    arena_free(&scratch);
    return traced;
}

static void print_runs(FILE *to, const comparison *c)
{
    fputs("<h2>Runs</h2>\n<div><table>\n<tr><th class='name'>variant<th "
          "class='name'>changes<th>steps",
          to);
    for (int i = 0; i < c->options->seeds; i++) fprintf(to, "<th>seed %d", i + 1);
    for (int row = 0; row < c->count; row++) {
        const compare_variant *v = &c->variants[row];
        fputc('\n', to);
        print_name(to, c, row);
        fputs("<td class='name'><code>", to);
        chart_print_text(to, v->changes);
        fprintf(to, "</code><td>%d", v->steps);
        for (const compare_run *run = v->runs; run < v->runs + c->options->seeds; run++)
            if (isnan(run->score))
                fputs(run->failed ? "<td>failed" : "<td>", to);
            else
                fprintf(to, "<td>%.4f", run->score);
    }
    fputs("\n</table></div>\n", to);
}

static void print_command(FILE *to, const invocation *call)
{
    fputs("<p>Made by Darknet " DARKNET_VERSION " with <code>darknet", to);
    for (int i = 0; i < call->words.count; i++)
        training_quote_word(to, call->words.items[i], chart_print_text);
    fputs("</code>\n</html>\n", to);
}

bool compare_write_page(const comparison *c, const char *path, error *err)
{
    file_draft page;
    if (!file_draft_open(&page, err)) return false;
    FILE *to = page.stream;
    fputs(HEAD, to);
    print_title(to, c, "title");
    print_title(to, c, "h1");
    print_summary(to, c);
    bool whole = print_curves(to, c, err);
    print_runs(to, c);
    print_command(to, c->call);
    if (whole) return file_draft_write(&page, path, err);
    file_draft_discard(&page);
    return false;
}
