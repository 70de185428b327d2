/* A comparison's figures, and what they allow one to say. */
#include "cli/compare.h"

#include "base/text.h"

#include <string.h>

/* A seed fixes the samples, and the first weights of the layers that keep their shape. So two
 * variants' runs of one seed are not independent, and are compared as a pair. */
void compare_summarise(comparison *c)
{
    double scores[COMPARE_MOST_SEEDS], differences[COMPARE_MOST_SEEDS];
    int seeds = c->options->seeds;
    for (compare_variant *v = c->variants; v < c->variants + c->count; v++) {
        v->failures = 0;
        v->step_seconds = NAN;
        for (int i = 0; i < seeds; i++) {
            const compare_run *run = &v->runs[i];
            scores[i] = run->score;
            differences[i] = v == c->variants ? NAN : run->score - c->variants->runs[i].score;
            if (!isnan(run->score))
                v->step_seconds = fmin(v->step_seconds, metrics_step_seconds(&run->table));
            v->failures += run->failed;
        }
        v->score = statistics_summarise(scores, seeds);
        v->difference = statistics_summarise(differences, seeds);
    }
}

static const char NOISE[] = "within the noise";

const char *compare_verdict(const comparison *c, const compare_variant *v)
{
    if (v->failures) return v->score.count ? "some runs failed" : "failed";
    if (v == c->variants) return "";
    if (v->difference.count < 2) return "too few runs to tell";
    if (fabs(v->difference.mean) <= v->difference.margin) return NOISE;
    return (v->difference.mean < 0) == c->lower_is_better ? "better" : "worse";
}

const char *const compare_headings[COMPARE_COLUMNS] = {
    "variant",      "runs",    "mean",   "s.d.", "difference",
    "95% interval", "ms/step", "BFLOPs", "MiB",  "verdict"};

const char *compare_cell(char text[COMPARE_CELL], const comparison *c, const compare_variant *v,
                         int column)
{
    const sample_summary *d = &v->difference;
    const struct {
        const char *text;
        double value, second; /* the second makes it a range */
        int decimals;
        bool is_signed;
    } cells[COMPARE_COLUMNS] =
        {
            {.text = v->name},
            {.value = v->score.count},
            {.value = v->score.mean, .decimals = 4},
            {.value = v->score.deviation, .decimals = 4},
            {.value = d->mean, NAN, 4, true},
            {.value = d->mean - d->margin, d->mean + d->margin, 4, true},
            {.value = 1e3 * v->step_seconds, .decimals = 2},
            {.value = v->flops / 1e9, .decimals = 3},
            {.value = v->mebibytes, .decimals = 2},
            {.text = compare_verdict(c, v)},
        },
      *cell = &cells[column];
    if (cell->text) return cell->text;
    if (isnan(cell->value)) return "";
    int used = snprintf(text, COMPARE_CELL / 2, cell->is_signed ? "%+.*f" : "%.*f", cell->decimals,
                        cell->value);
    if (cell->is_signed && !isnan(cell->second) && used < COMPARE_CELL / 2)
        snprintf(text + used, COMPARE_CELL / 2, " to %+.*f", cell->decimals, cell->second);
    return text;
}

void compare_print_caption(FILE *to, const comparison *c, text_printer *print)
{
    print(to, c->metric);
    fprintf(to, " of the final weights, on %s; %s is better. Trained on ", c->scored_on,
            c->lower_is_better ? "lower" : "higher");
    print(to, c->devices_differ ? "several devices" : c->device ? c->device : "an unknown device");
    fputs(".\n", to);
}

void compare_print_notes(FILE *to, const comparison *c)
{
    bool noise = false;
    int missing = 0;
    for (const compare_variant *v = c->variants; v < c->variants + c->count; v++) {
        noise |= compare_verdict(c, v) == NOISE;
        missing += c->options->seeds - v->score.count;
    }
    if (noise)
        fputs("Within the noise: the interval includes 0, so these runs cannot tell the variant "
              "from the\n"
              "baseline. The true difference may lie anywhere in it, and more seeds narrow it.\n",
              to);
    if (missing)
        fprintf(to, "%d of %d runs have not finished, and are left out.\n", missing,
                c->count * c->options->seeds);
    if (c->devices_differ)
        fputs("The times come from different devices, so they do not compare.\n", to);
}

static int characters_in(const char *text)
{
    int count = 0;
    for (; *text; count++) text += MAX(text_character_length(text), 1);
    return count;
}

static const char *cell_or_heading(char text[COMPARE_CELL], const comparison *c, int row,
                                   int column)
{
    return row < 0 ? compare_headings[column] : compare_cell(text, c, &c->variants[row], column);
}

void compare_print_table(const comparison *c)
{
    enum { WIDEST = 40 };
    char text[COMPARE_CELL];
    int widths[COMPARE_COLUMNS] = {0};
    for (int row = -1; row < c->count; row++)
        for (int i = 0; i < COMPARE_COLUMNS; i++) {
            int width = characters_in(cell_or_heading(text, c, row, i));
            widths[i] = MIN(MAX(widths[i], width), WIDEST);
        }
    compare_print_caption(stdout, c, cli_print_text);
    for (int row = -1; row < c->count; row++) {
        const char *name = cell_or_heading(text, c, row, 0);
        int gap = widths[0] - characters_in(name);
        putchar('\n');
        cli_print_text(stdout, name);
        printf("%s%*s", gap < 0 ? "\n" : "", gap < 0 ? widths[0] : gap, "");
        for (int i = 1; i < COMPARE_COLUMNS; i++) {
            const char *cell = cell_or_heading(text, c, row, i);
            bool last = i == COMPARE_COLUMNS - 1;
            if (*cell || !last) printf("  %*s", last ? 0 : widths[i], cell);
        }
    }
    fputs("\n\n", stdout);
    compare_print_notes(stdout, c);
}
