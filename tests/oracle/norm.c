/* Batch statistics, and the activation that follows them. */
#include "parts.h"

static size_t group_size(const op *o, const tensor *t)
{
    return tensor_pixels(*t) / (size_t)statistic_groups(o);
}

static place member(const op *o, const tensor *t, int group, size_t i, int c)
{
    return element_place(t, (group * group_size(o, t) + i) * t->c + c);
}

static int group_of(const op *o, const tensor *t, place p)
{
    return p.n / (t->n / statistic_groups(o));
}

/* Independent errors of at most these sizes add up to no more than their sum, and in practice to
 * less than seven standard deviations. */
static double chance_bound(double sum, double squares)
{
    return fmin(sum, 4 * sqrt(squares));
}

/* The mean and the biased variance. Kernels may work the variance out from the mean square, and
 * may add up differences from any one value, so their errors scale with the largest. */
void sum_moments(estimate sums[2], const oracle *r, int group, int c)
{
    const op *o = &r->op;
    size_t size = group_size(o, &o->in);
    double count = (double)size, mean = 0, variance = 0, magnitudes = 0, squares = 0;
    double largest = 0, levers = 0, lever_squares = 0;
    for (size_t i = 0; i < size; i++) mean += element(&o->in, member(o, &o->in, group, i, c));
    mean /= count;
    for (size_t i = 0; i < size; i++) {
        double x = element(&o->in, member(o, &o->in, group, i, c)), lever = 2 * x * (x - mean);
        variance += (x - mean) * (x - mean) / count;
        largest = fmax(largest, fabs(x));
        magnitudes += fabs(x);
        squares += x * x;
        levers += fabs(lever);
        lever_squares += lever * lever;
    }
    double u = r->input_rounding;
    sums[0].value = mean;
    sums[0].slack = LONG_ERROR * largest + u * chance_bound(magnitudes, squares) / count;
    sums[1].value = variance;
    sums[1].slack = 2 * LONG_ERROR * largest * largest +
                    u * (u * squares + chance_bound(levers, lever_squares)) / count;
}

/* The variance may be off either way, but is never negative. */
static estimate inverse_deviation(estimate variance)
{
    double value = 1 / sqrt(variance.value + 1e-5);
    double most = 1 / sqrt(fmax(variance.value - variance.slack, 0) + 1e-5);
    double least = 1 / sqrt(variance.value + variance.slack + 1e-5);
    return (estimate){value, fmax(most - value, value - least) + 2 * STEP_ERROR * value};
}

static estimate statistic(const op *o, estimate mean, estimate variance, int row, int c)
{
    estimate inverse = inverse_deviation(variance);
    estimate scale = times(row_value(&o->norm, 0, NORM_SCALE, c), inverse);
    switch (row) {
    case STAT_SHIFT: return minus(row_value(&o->norm, 0, NORM_BIAS, c), times(mean, scale));
    case STAT_SCALE: return scale;
    case STAT_MEAN: return mean;
    default: return inverse;
    }
}

static estimate rolled(const oracle *r, int row, int c)
{
    const op *o = &r->op;
    estimate value = row_value(&o->norm, 0, row, c);
    double age = row_value(&o->norm, 0, NORM_AGE, c).value, count = (double)group_size(o, &o->in);
    for (int group = 0; group < o->stats.n; group++) {
        age = fmin(age + 1, 100);
        const estimate *sums = sums_of(r, group, c);
        estimate seen = row == NORM_MEAN ? sums[0] : scaled(sums[1], count / fmax(count - 1, 1));
        if (row == NORM_MEAN || row == NORM_VARIANCE)
            value = plus(value, scaled(minus(seen, value), 1 / age));
    }
    return row == NORM_AGE ? exactly(age) : value;
}

estimate expect_moments(const oracle *r, const tensor *role, place p)
{
    if (role == &r->op.norm) return rolled(r, p.x, p.c);
    const estimate *sums = sums_of(r, p.n, p.c);
    return statistic(&r->op, sums[0], sums[1], p.x, p.c);
}

estimate expect_rolling_stats(const op *o, place p)
{
    return statistic(o, row_value(&o->norm, 0, NORM_MEAN, p.c),
                     row_value(&o->norm, 0, NORM_VARIANCE, p.c), p.x, p.c);
}

static estimate before_activation(const op *o, place p)
{
    estimate x = exactly(element(&o->in, p));
    if (tensor_exists(o->bias)) return plus(x, row_value(&o->bias, 0, 0, p.c));
    if (!tensor_exists(o->stats)) return x;
    int group = group_of(o, &o->in, p);
    return plus(times(x, row_value(&o->stats, group, STAT_SCALE, p.c)),
                row_value(&o->stats, group, STAT_SHIFT, p.c));
}

static estimate activated(const op *o, place p)
{
    return expect_activation(o->activation, before_activation(o, p));
}

/* The pooling of one window of an op with `pooled`, as an op on a 2 x 2 map of its own. */
typedef struct {
    op pool;
    double cells[4], gradient;
    double slack; /* the largest of the cells' */
} square;

static void take_square(square *s, const op *o, place at)
{
    *s = (square){.gradient = o->kind == OP_ACTIVATE ? 0 : element(&o->pooled, at)};
    for (int i = 0; i < 4; i++) {
        estimate y = activated(o, (place){at.n, 2 * at.y + i / 2, 2 * at.x + i % 2, at.c});
        s->cells[i] = y.value;
        s->slack = fmax(s->slack, y.slack);
    }
    s->pool.pool = o->pool;
    s->pool.in = s->pool.out = (tensor){.data = s->cells, .n = 1, .h = 2, .w = 2, .c = 1};
    s->pool.grad = (tensor){.data = &s->gradient, .n = 1, .h = 1, .w = 1, .c = 1};
}

/* SoftPool's value and slopes change by less than this times the largest change in a cell. */
#define POOL_LEVERAGE 2

estimate expect_activate(const op *o, const tensor *role, place p)
{
    if (role == &o->out) return activated(o, (place){p.n, p.y, p.x, p.c + o->kept_from});
    square s;
    take_square(&s, o, p);
    return plus(expect_pool(&s.pool, (place){0}), (estimate){0, POOL_LEVERAGE * s.slack});
}

static estimate gradient_after_activation(const op *o, place p)
{
    place kept = {p.n, p.y, p.x, p.c - o->kept_from};
    estimate direct = exactly(kept.c >= 0 && kept.c < o->grad.c ? element(&o->grad, kept) : 0);
    if (!tensor_exists(o->pooled)) return direct;
    square s;
    take_square(&s, o, (place){p.n, p.y / 2, p.x / 2, p.c});
    estimate share = expect_pool_grad(&s.pool, (place){0, p.y % 2, p.x % 2, 0});
    share.slack += POOL_LEVERAGE * s.slack * fabs(s.gradient);
    return plus(direct, share);
}

static estimate gradient_before_activation(const op *o, place p)
{
    return times(expect_activation_slope(o->activation, before_activation(o, p)),
                 gradient_after_activation(o, p));
}

static estimate standardised(const op *o, place p)
{
    int group = group_of(o, &o->in, p);
    return times(minus(exactly(element(&o->in, p)), row_value(&o->stats, group, STAT_MEAN, p.c)),
                 row_value(&o->stats, group, STAT_INVERSE_DEVIATION, p.c));
}

/* The gradients of the bias and of the scale. */
void sum_activate_grad(estimate sums[2], const oracle *r, int group, int c)
{
    const op *o = &r->op;
    const tensor *map = tensor_exists(o->in) ? &o->in : &o->grad;
    double magnitudes[2] = {0}, squares[2] = {0};
    for (size_t i = 0; i < group_size(o, map); i++) {
        place p = member(o, map, group, i, c);
        estimate g = gradient_before_activation(o, p);
        for (int which = 0; which <= tensor_exists(o->stats); which++) {
            estimate part = which ? times(g, standardised(o, p)) : g;
            accumulate(&sums[which], part);
            magnitudes[which] += fabs(part.value);
            squares[which] += part.value * part.value;
        }
    }
    for (int which = 0; which < 2; which++)
        sums[which].slack += r->input_rounding * chance_bound(magnitudes[which], squares[which]);
}

static estimate term(const oracle *r, place p)
{
    const op *o = &r->op;
    const estimate *sums = sums_of(r, p.n, p.c);
    estimate factor =
        scaled(row_value(&o->stats, p.n, STAT_SCALE, p.c), -1 / (double)group_size(o, &o->in));
    estimate slope =
        times(times(factor, sums[1]), row_value(&o->stats, p.n, STAT_INVERSE_DEVIATION, p.c));
    if (p.x == TERM_SLOPE) return slope;
    return minus(times(factor, sums[0]), times(slope, row_value(&o->stats, p.n, STAT_MEAN, p.c)));
}

static estimate parameter_gradient(const oracle *r, place p)
{
    estimate sum = exactly(element(&r->op.param_grad, p));
    if (p.x != NORM_BIAS && p.x != NORM_SCALE) return sum;
    for (int group = 0; group < statistic_groups(&r->op); group++)
        sum = plus(sum, sums_of(r, group, p.c)[p.x == NORM_SCALE]);
    return sum;
}

estimate expect_activate_grad(const oracle *r, const tensor *role, place p)
{
    const op *o = &r->op;
    if (role == &o->param_grad) return parameter_gradient(r, p);
    if (role == &o->terms) return term(r, p);
    estimate g = gradient_before_activation(o, p);
    if (!tensor_exists(o->stats)) return g;

    int group = group_of(o, &o->in, p);
    if (tensor_exists(o->terms))
        return plus(plus(times(row_value(&o->stats, group, STAT_SCALE, p.c), g),
                         scaled(row_value(&o->terms, group, TERM_SLOPE, p.c), element(&o->in, p))),
                    row_value(&o->terms, group, TERM_OFFSET, p.c));
    const estimate *sums = sums_of(r, group, p.c);
    estimate shared = plus(sums[0], times(standardised(o, p), sums[1]));
    return times(row_value(&o->stats, group, STAT_SCALE, p.c),
                 minus(g, scaled(shared, 1 / (double)group_size(o, &o->in))));
}

static oracle inner_norm_grad(const oracle *r)
{
    oracle inner = *r;
    inner.op.kind = OP_ACTIVATE_GRAD;
    inner.op.in = r->op.other;
    return inner;
}

tensor oracle_convolution_of(const op *o, arena *a, error *err)
{
    op forward = {OP_CONV, .out = o->grad, .in = o->in, .weights = o->weights, .conv = o->conv};
    double *values = forward.out.data = ARENA_NEW(a, double, element_count(&o->grad), err);
    for (size_t i = 0; values && i < element_count(&o->grad); i++)
        values[i] = expect_conv(&forward, element_place(&o->grad, i)).value;
    return forward.out;
}

/* The roundings are independent, so each element is given its share of their chance_bound. */
bool prepare_inner_norm_grad(oracle *r, arena *a, error *err)
{
    r->op.other = oracle_convolution_of(&r->op, a, err);
    if (!r->op.other.data) return false;
    oracle inner = inner_norm_grad(r);
    const op *o = &inner.op;
    r->gradients = ARENA_NEW(a, estimate, element_count(&o->grad), err);
    if (!r->gradients || !oracle_prepare(&inner, a, err)) return false;
    r->sums = inner.sums;
    double pixels = (double)tensor_pixels(o->grad);
    double rounding = r->input_rounding * chance_bound(pixels, pixels) / pixels;
    for (size_t i = 0; i < element_count(&o->grad); i++) {
        place p = element_place(&o->grad, i);
        double scale = row_value(&o->stats, group_of(o, &o->in, p), STAT_SCALE, p.c).value;
        r->gradients[i] = expect_activate_grad(&inner, &o->out, p);
        r->gradients[i].slack += rounding * fabs(scale * gradient_before_activation(o, p).value);
    }
    return true;
}

estimate expect_inner_param_grad(const oracle *r, place p)
{
    oracle inner = inner_norm_grad(r);
    return parameter_gradient(&inner, p);
}
