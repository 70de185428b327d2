/* The chart of a run's loss and scores, which another thread draws while training goes on. */
#pragma once

#include "train/metrics.h"

#include <locale.h>
#include <pthread.h>
#include <stdatomic.h>

/* It starts zeroed but for its first two fields. */
typedef struct {
    const char *path;
    int steps;

    metrics table;
    locale_t locale; /* the caller's, for its decimal point */
    pthread_t painter;
    bool painting, drawn;
    atomic_bool finished;
    double started, busy_seconds; /* of the latest drawing */
    error failure;
} live_chart;

/* A second after the last, or later if a very long run makes drawing take over 1% of the time. */
bool live_chart_is_due(const live_chart *c);

/* Both wait for the drawing under way, and fail if it did. The first then starts the next. */
bool live_chart_redraw(live_chart *c, metrics table, error *err);
bool live_chart_finish(live_chart *c, error *err);
