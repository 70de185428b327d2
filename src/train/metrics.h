/* A run's loss and scores, with a row for each step, and their CSV file. */
#pragma once

#include "base/chart.h"
#include "train/task.h"

/* A run that is resumed with other scores keeps the columns of the earlier ones. */
enum { METRICS_SCORES = 3 * TRAIN_METRICS, METRICS_LOSS = -1 };

/* What was not measured is NaN. */
typedef struct {
    int64_t step;
    double seconds; /* of training and validation, over all starts of the run */
    double loss, rate;
    double scores[METRICS_SCORES];
} metrics_row;

/* Rows that have been added stay where they are, so a copy of this is a snapshot that another
 * thread may read. */
typedef struct {
    const char *score_names[METRICS_SCORES];
    int score_count;
    metrics_row *rows;
    int count;
} metrics;

metrics_row metrics_empty_row(int64_t step, double seconds);

/* The column of the score, or -1. */
int metrics_find_score(const metrics *m, const char *name);

/* Reads the rows up to a step. A last line that was cut off is dropped. */
bool metrics_read(metrics *m, arena *a, const char *path, int64_t last_step, error *err);
bool metrics_write(const metrics *m, const char *path, error *err);
void metrics_print_row(FILE *to, const metrics *m, const metrics_row *row);

/* Sets the points of a line, from a score's column or METRICS_LOSS. Each is the mean over `span`
 * steps. */
bool metrics_curve(chart_line *line, arena *a, const metrics *m, int column, int64_t span,
                   error *err);

/* The mean time of a step, without the first and without validation. NaN if there are none. */
double metrics_step_seconds(const metrics *m);
