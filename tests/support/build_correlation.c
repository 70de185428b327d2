/* Random cost volumes and lookups. */
#include "builders.h"

typedef enum {
    SMOOTH,
    TWO_MOTIONS,
    SCATTERED,
    HALF_SCATTERED,
    CONVERGING,
    AWKWARD,
    MOTIONS
} motion;

/* Whole, half outside, and in no map at all. */
static double awkward_position(trial *t, int length)
{
    const double far = t->op.coords.type == DTYPE_F16 ? 6e4 : 1e30;
    const double choices[] = {0,   -1,   -0.5,     -1e-9,     length - 1, length - 0.5,
                              far, -far, INFINITY, -INFINITY, NAN,        -3.25};
    return trial_chance(t, 2) ? trial_between(t, -2, length + 1)
                              : choices[trial_between(t, 0, COUNT_OF(choices) - 1)];
}

/* Along one axis of the second map, for the query at `p`. */
static double position_of(trial *t, motion kind, place p, int length)
{
    double own = p.c % 2 ? p.y : p.x;
    double smooth = own + 2.5 * sin(0.11 * p.x + 0.07 * p.y + p.c + p.n);
    if (kind == HALF_SCATTERED) kind = (p.x / 8 + p.y / 8 + p.c / 2) % 2 ? SCATTERED : SMOOTH;
    switch (kind) {
    case TWO_MOTIONS: return smooth + (p.x + p.y > 9 ? 0.2 * length : -0.1 * length);
    case SCATTERED: return random_between(&t->random, -4, (float)length + 4);
    case CONVERGING: return 0.5 * length + random_between(&t->random, -1, 1);
    case AWKWARD: return awkward_position(t, length);
    default: return smooth;
    }
}

static void add_coords(trial *t, motion kind, tensor first, tensor second, int sets)
{
    op *o = &t->op;
    tensor shape =
        trial_dense(trial_chance(t, 2) ? DTYPE_F32 : t->type, first.n, first.h, first.w, 2 * sets);
    double *values = trial_input(t, &o->coords, trial_view(t, shape), 0, 0);
    o->correlation.absolute = trial_chance(t, 2);
    for (size_t i = 0; i < element_count(&shape); i++) {
        place p = element_place(&shape, i);
        int own = p.c % 2 ? p.y : p.x, length = p.c % 2 ? second.h : second.w;
        values[i] = position_of(t, kind, p, length << o->correlation.first_level);
        if (!o->correlation.absolute) values[i] -= own;
    }
}

static tensor level_of(tensor map, int level)
{
    map.h >>= level;
    map.w >>= level;
    return map;
}

/* Returns the second map's shape. From the middle numbers on, that can hold scattered windows. */
static tensor choose_lookup(trial *t, int number, tensor first)
{
    correlation_settings *s = &t->op.correlation;
    tensor second = first;
    if (number >= 24 || trial_chance(t, 2)) {
        second.h = trial_between(t, 1, 12) + (number >= 24 ? 50 : 0);
        second.w = trial_between(t, 1, 12) + (number >= 24 ? 60 : 0);
    }
    s->lookup = true;
    s->levels = trial_between(t, 1, PYRAMID_LEVELS);
    while (!tensor_pixels(level_of(second, s->levels - 1))) s->levels--;
    s->first_level = trial_chance(t, 8) ? 2 : 0;
    s->level = trial_between(t, 0, s->levels - 1);
    if (t->op.kind == OP_CORRELATE_COORDS_GRAD || !trial_chance(t, 10))
        add_coords(t, number % MOTIONS, first, second, TRIAL_PICK(t, 1, 1, 2, 5));
    return second;
}

/* One in five is a cost volume, one has a window that takes several pieces, and the last few have
 * many tiles. */
void build_correlate(trial *t, int number)
{
    op *o = &t->op;
    correlation_settings *s = &o->correlation;
    int longest = number >= 54 ? 44 : 2 + number / 3, shortest = number >= 54 ? 30 : 1;
    tensor first = trial_dense(t->type, trial_between(t, 1, 2), 0, 0,
                               number % 7 == 6 ? TRIAL_PICK(t, 128, 256, 264)
                                               : TRIAL_PICK(t, 1, 3, 8, 33, 48, 72));
    first.h = trial_between(t, shortest, longest);
    first.w = trial_between(t, shortest, longest + 2);
    *s = (correlation_settings){.step = 1, .levels = 1, .scale = 1 / sqrtf((float)first.c)};
    s->radius =
        number % 11 == 9 ? TRIAL_PICK(t, 5, 6, 11) : trial_between(t, 0, MIN(number / 4, 4));

    tensor second = first;
    if (number % 5 == 4 && o->kind != OP_CORRELATE_COORDS_GRAD)
        s->step = TRIAL_PICK(t, 1, 2, 2, 3, 7);
    else
        second = choose_lookup(t, number, first);
    tensor scores = first;
    scores.c = correlation_first_channel(s, op_coordinate_sets(o), 0);

    if (o->kind != OP_CORRELATE_FIRST_GRAD) trial_input(t, &o->in, trial_view(t, first), -1, 1);
    for (int level = 0; level < s->levels && o->kind != OP_CORRELATE_SECOND_GRAD; level++)
        trial_input(t, &o->pyramid[level], trial_view(t, level_of(second, level)), -1, 1);
    if (o->kind == OP_CORRELATE) {
        o->activation = TRIAL_PICK(t, ACTIVATION_LINEAR, ACTIVATION_LEAKY, ACTIVATION_LOGISTIC);
        trial_output(t, &o->out, trial_view(t, scores));
        return;
    }
    trial_input(t, &o->grad, trial_view(t, scores), -1, 1);
    trial_sum_output(t, o->kind == OP_CORRELATE_FIRST_GRAD    ? first
                        : o->kind == OP_CORRELATE_SECOND_GRAD ? level_of(second, s->level)
                                                              : o->coords);
}
