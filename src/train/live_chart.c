#include "train/live_chart.h"

#include "base/clock.h"

#include <math.h>

enum { REDRAW_SECONDS = 1, IDLE_PER_BUSY = 100, LOSS_POINTS = 300 };

static bool draw(const live_chart *c, arena *a, error *err)
{
    const metrics *m = &c->table;
    chart_line loss = {0}, scores[METRICS_SCORES];
    if (!metrics_curve(&loss, a, m, METRICS_LOSS, m->count / LOSS_POINTS + 1, err)) return false;
    for (int i = 0; i < m->score_count; i++) {
        scores[i] = (chart_line){m->score_names[i], .colour = i + 1, .style = CHART_DOTTED};
        if (!metrics_curve(&scores[i], a, m, i, 1, err)) return false;
    }
    const chart_panel panels[] = {
        {"Training loss", "step", &loss, 1, .x = {0, c->steps}, .logarithmic = true},
        {"Validation score", "step", scores, m->score_count, .x = {0, c->steps}},
    };
    return chart_write(c->path, panels, m->score_count ? 2 : 1, err);
}

static void *paint(void *context)
{
    live_chart *c = context;
    arena scratch = {0};
    uselocale(c->locale);
    c->drawn = draw(c, &scratch, &c->failure);
    arena_free(&scratch);
    c->busy_seconds = clock_read(CLOCK_THREAD_CPUTIME_ID);
    c->finished = true;
    return NULL;
}

bool live_chart_is_due(const live_chart *c)
{
    if (c->painting && !c->finished) return false;
    return clock_seconds() >= c->started + fmax(REDRAW_SECONDS, IDLE_PER_BUSY * c->busy_seconds);
}

bool live_chart_finish(live_chart *c, error *err)
{
    if (!c->painting) return true;
    pthread_join(c->painter, NULL);
    c->painting = false;
    return c->drawn || error_set(err, "%s", c->failure.message);
}

bool live_chart_redraw(live_chart *c, metrics table, error *err)
{
    bool drawn = live_chart_finish(c, err);
    c->table = table;
    c->locale = uselocale((locale_t)0);
    c->started = clock_seconds();
    c->finished = false;
    c->painting = pthread_create(&c->painter, NULL, paint, c) == 0;
    return drawn;
}
