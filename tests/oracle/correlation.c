/* Correlation. Every output is a bilinear sample of the dot products with a map, taken on its own
 * at its own position; a cost volume's positions are whole. */
#include "../support/storage.h"
#include "parts.h"

typedef struct {
    double x, y;
} position;

/* In cells of its level. One that is far away or not a number is moved to where no map is. */
static position centre_of(const op *o, place query, int set, int level)
{
    const correlation_settings *s = &o->correlation;
    double u = element(&o->coords, (place){query.n, query.y, query.x, 2 * set});
    double v = element(&o->coords, (place){query.n, query.y, query.x, 2 * set + 1});
    if (!(fabs(u) < 1e8 && fabs(v) < 1e8)) return (position){-1e8, -1e8};
    double shrink = 1.0 / (1 << (s->first_level + level));
    return (position){(u + (s->absolute ? 0 : query.x)) * shrink,
                      (v + (s->absolute ? 0 : query.y)) * shrink};
}

typedef struct {
    int level;
    int x, y;            /* the cell at or before the position */
    double across, down; /* the rest */
} probe;

static probe probe_of(const op *o, place output)
{
    const correlation_settings *s = &o->correlation;
    int side = 2 * s->radius + 1, area = side * side;
    int level = output.c / area % s->levels, set = output.c / area / s->levels;
    int fast = output.c % side - s->radius, slow = output.c % area / side - s->radius;
    position at = centre_of(o, output, set, level);
    at.x += (s->lookup ? slow : fast) * s->step;
    at.y += (s->lookup ? fast : slow) * s->step;
    return (probe){level, (int)floor(at.x), (int)floor(at.y), at.x - floor(at.x),
                   at.y - floor(at.y)};
}

/* A fraction is rounded to fp32 before it is taken from 1. */
static estimate share(double fraction, int far)
{
    return (estimate){far ? fraction : 1 - fraction, fraction == 0 ? 0 : STEP_ERROR};
}

static estimate corner_weight(probe at, int corner)
{
    return times(share(at.across, corner % 2), share(at.down, corner / 2));
}

static double corner_value(const op *o, probe at, int corner, int n, int c)
{
    const tensor *map = &o->pyramid[at.level];
    place p = {n, at.y + corner / 2, at.x + corner % 2, c};
    return p.y >= 0 && p.y < map->h && p.x >= 0 && p.x < map->w ? element(map, p) : 0;
}

static estimate corner_score(const op *o, probe at, int corner, place query)
{
    estimate sum = {0};
    for (query.c = 0; query.c < o->in.c; query.c++)
        accumulate(&sum,
                   exactly(element(&o->in, query) * corner_value(o, at, corner, query.n, query.c)));
    return sum;
}

estimate expect_correlate(const op *o, place p)
{
    probe at = probe_of(o, p);
    estimate sum = {0};
    for (int corner = 0; corner < 4; corner++)
        sum = plus(sum, times(corner_weight(at, corner), corner_score(o, at, corner, p)));
    return expect_activation(o->activation, scaled(sum, o->correlation.scale));
}

/* A lookup's blended gradients may be rounded to the maps' type before they are multiplied. */
static void add_term(estimate *sum, const op *o, place output, estimate weight, double value)
{
    estimate factor = scaled(weight, element(&o->grad, output));
    if (o->correlation.lookup)
        factor.slack +=
            storage_rounding(o->grad.type) * fabs(factor.value) + storage_underflow(o->grad.type);
    accumulate(sum, scaled(factor, value));
}

estimate expect_correlate_first_grad(const op *o, place p)
{
    estimate sum = {0};
    for (place output = {p.n, p.y, p.x, 0}; output.c < o->grad.c; output.c++) {
        probe at = probe_of(o, output);
        for (int corner = 0; corner < 4; corner++)
            add_term(&sum, o, output, corner_weight(at, corner),
                     corner_value(o, at, corner, p.n, p.c));
    }
    return scaled(sum, o->correlation.scale);
}

/* The terms of the window whose outputs start at `output`, for the cell and channel `p`. */
static void add_window(estimate *sum, const op *o, place output, place p)
{
    const correlation_settings *s = &o->correlation;
    int side = 2 * s->radius + 1, first = output.c;
    probe start = probe_of(o, output);
    for (int corner = 0; corner < 4; corner++) {
        int dx = p.x - corner % 2 - start.x, dy = p.y - corner / 2 - start.y;
        if (dx < 0 || dy < 0 || dx % s->step != 0 || dy % s->step != 0) continue;
        int i = dx / s->step, j = dy / s->step;
        if (i >= side || j >= side) continue;
        output.c = first + (s->lookup ? i * side + j : j * side + i);
        add_term(sum, o, output, corner_weight(start, corner),
                 element(&o->in, (place){p.n, output.y, output.x, p.c}));
    }
}

estimate expect_correlate_second_grad(const op *o, place p)
{
    const correlation_settings *s = &o->correlation;
    int area = (2 * s->radius + 1) * (2 * s->radius + 1);
    estimate sum = {0};
    for (place output = {.n = p.n}; output.y < o->grad.h; output.y++)
        for (output.x = 0; output.x < o->grad.w; output.x++)
            for (output.c = s->level * area; output.c < o->grad.c; output.c += s->levels * area)
                add_window(&sum, o, output, p);
    return scaled(sum, s->scale);
}

estimate expect_correlate_coords_grad(const op *o, place p)
{
    int each = o->grad.c / (o->coords.c / 2), first = p.c / 2 * each;
    bool down = p.c % 2;
    estimate sum = {0};
    for (place output = {p.n, p.y, p.x, first}; output.c < first + each; output.c++) {
        probe at = probe_of(o, output);
        double factor = element(&o->grad, output) / (1 << (o->correlation.first_level + at.level));
        for (int corner = 0; corner < 4; corner++) {
            estimate slope = down ? scaled(share(at.across, corner % 2), corner / 2 ? 1 : -1)
                                  : scaled(share(at.down, corner / 2), corner % 2 ? 1 : -1);
            accumulate(&sum, scaled(times(slope, corner_score(o, at, corner, output)), factor));
        }
    }
    return scaled(sum, o->correlation.scale);
}
