#include "train/metrics.h"

#include "base/file.h"
#include "base/text.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static const char HEADER[] = "step,seconds,loss,rate";
enum { FIXED_COLUMNS = 4 };

metrics_row metrics_empty_row(int64_t step, double seconds)
{
    metrics_row row = {step, seconds, .loss = NAN, .rate = NAN};
    for (int i = 0; i < METRICS_SCORES; i++) row.scores[i] = NAN;
    return row;
}

int metrics_find_score(const metrics *m, const char *name)
{
    for (int i = 0; i < m->score_count; i++)
        if (strcmp(m->score_names[i], name) == 0) return i;
    return -1;
}

static bool parse_header(metrics *m, char *line)
{
    if (!line || strncmp(line, HEADER, strlen(HEADER)) != 0) return false;
    line += strlen(HEADER);
    if (*strsep(&line, ",")) return false;
    while (line && m->score_count < METRICS_SCORES)
        m->score_names[m->score_count++] = strsep(&line, ",");
    return !line;
}

static bool parse_row(metrics_row *row, const metrics *m, char *line)
{
    double cells[FIXED_COLUMNS + METRICS_SCORES] = {0};
    for (int i = 0; i < FIXED_COLUMNS + m->score_count; i++) {
        const char *cell = strsep(&line, ",");
        cells[i] = NAN;
        if (!cell || (*cell && !text_to_number(cell, &cells[i]))) return false;
    }
    double after = m->count ? (double)m->rows[m->count - 1].step : 0;
    if (line || !(cells[0] >= after + 1 && cells[0] <= INT_MAX) || isnan(cells[1])) return false;
    *row = metrics_empty_row((int64_t)cells[0], cells[1]);
    row->loss = cells[2];
    row->rate = cells[3];
    memcpy(row->scores, cells + FIXED_COLUMNS, (size_t)m->score_count * sizeof(double));
    return true;
}

static bool refuse_line(const char *path, int line, error *err)
{
    return error_set(err,
                     "%s:%d: is not as training wrote it\n  fix: edit only copies of this file",
                     path, MAX(line, 1));
}

bool metrics_read(metrics *m, arena *a, const char *path, int64_t last_step, error *err)
{
    *m = (metrics){0};
    text_reader reader;
    if (!text_open(&reader, a, path, err)) return false;
    if (!parse_header(m, text_next_line(&reader))) return refuse_line(path, reader.line, err);
    for (char *line; (line = text_next_line(&reader));) {
        metrics_row row;
        if (!line[strspn(line, ",")]) continue; /* a spreadsheet's empty row */
        if (!parse_row(&row, m, line)) return !*reader.rest || refuse_line(path, reader.line, err);
        if (row.step > last_step) break;
        metrics_row *added = ARENA_PUSH(a, m->rows, m->count, err);
        if (!added) return false;
        *added = row;
    }
    return true;
}

static void print_cell(FILE *to, double value)
{
    fputc(',', to);
    if (isfinite(value)) fprintf(to, "%.7g", value);
}

void metrics_print_row(FILE *to, const metrics *m, const metrics_row *row)
{
    fprintf(to, "%" PRId64 ",%.6f", row->step, row->seconds);
    print_cell(to, row->loss);
    print_cell(to, row->rate);
    for (int i = 0; i < m->score_count; i++) print_cell(to, row->scores[i]);
    fputc('\n', to);
}

bool metrics_write(const metrics *m, const char *path, error *err)
{
    file_draft csv;
    if (!file_draft_open(&csv, err)) return false;
    fputs(HEADER, csv.stream);
    for (int i = 0; i < m->score_count; i++) fprintf(csv.stream, ",%s", m->score_names[i]);
    fputc('\n', csv.stream);
    for (int i = 0; i < m->count; i++) metrics_print_row(csv.stream, m, &m->rows[i]);
    return file_draft_write(&csv, path, err);
}

bool metrics_curve(chart_line *line, arena *a, const metrics *m, int column, int64_t span,
                   error *err)
{
    chart_point *points = NULL;
    double sum = 0;
    line->count = 0;
    for (int i = 0, summed = 0; i < m->count; i++) {
        const metrics_row *row = &m->rows[i];
        double value = column == METRICS_LOSS ? row->loss : row->scores[column];
        sum += isnan(value) ? 0 : value;
        summed += !isnan(value);
        if (!summed || (row->step % span != 0 && i + 1 < m->count)) continue;
        chart_point *point = ARENA_PUSH(a, points, line->count, err);
        if (!point) return false;
        *point = (chart_point){(double)row->step, sum / summed};
        sum = summed = 0;
    }
    line->points = points;
    return true;
}

double metrics_step_seconds(const metrics *m)
{
    double seconds = 0, steps = 0;
    for (int i = 1; i < m->count; i++) {
        const metrics_row *row = &m->rows[i], *before = row - 1;
        if (m->score_count && !isnan(before->scores[0])) continue;
        seconds += row->seconds - before->seconds;
        steps += (double)(row->step - before->step);
    }
    return steps > 0 ? seconds / steps : NAN;
}
