/* The ops that divide each of a run of values by their sum: softmaxes, and shortcut weights. */
#include "parts.h"

typedef struct {
    const double *x;
    int count, pitch;
    bool exponential; /* r = e^((x - shift) / temperature), or else max(x, least) */
    double shift, temperature, least;
    double damping; /* added to the sum */
} run;

static double value_of(const run *r, int i)
{
    return r->x[(size_t)i * r->pitch];
}

static double largest(const run *r)
{
    double max = -INFINITY;
    for (int i = 0; i < r->count; i++) max = fmax(max, value_of(r, i));
    return max;
}

static estimate numerator(const run *r, int i)
{
    if (!r->exponential) return exactly(fmax(value_of(r, i), r->least));
    estimate difference = minus(exactly(value_of(r, i)), exactly(r->shift));
    return exponential(scaled(difference, 1 / r->temperature));
}

static estimate denominator(const run *r)
{
    estimate sum = exactly(r->damping);
    for (int i = 0; i < r->count; i++) accumulate(&sum, numerator(r, i));
    return sum;
}

static estimate ratio(const run *r, int i)
{
    return over(numerator(r, i), denominator(r));
}

/* The gradient of value i, from its own ratio's gradient and the sum of ratio * gradient. */
static estimate ratio_gradient(const run *r, int i, double own, estimate weighted)
{
    estimate slope = r->exponential ? scaled(numerator(r, i), 1 / r->temperature)
                                    : exactly(value_of(r, i) > r->least);
    estimate result = over(times(slope, minus(exactly(own), weighted)), denominator(r));
    /* With damping, the shift by the maximum does not quite cancel. A kernel may ignore that. */
    if (r->exponential && r->shift != 0 && value_of(r, i) == r->shift) {
        double through_shift = weighted.value * r->damping / denominator(r).value;
        result.value -= through_shift;
        result.slack += fabs(through_shift);
    }
    return result;
}

static run share_run(const op *o, int c)
{
    run r = {.x = (const double *)o->in.data + c, .count = o->in.w, .pitch = o->in.c};
    r.exponential = o->share.kind == SHARE_SOFTMAX;
    r.shift = largest(&r);
    r.temperature = 1;
    r.least = 0.001;
    r.damping = 1e-4;
    return r;
}

estimate expect_share(const op *o, place p)
{
    if (o->share.kind == SHARE_PLAIN) return row_value(&o->in, 0, o->share.row, p.c);
    run r = share_run(o, p.c);
    return ratio(&r, o->share.row);
}

estimate expect_share_grad(const op *o, place p)
{
    double g = row_value(&o->grad, 0, 0, p.c).value, own = p.x == o->share.row ? g : 0;
    estimate before = exactly(element(&o->out, p));
    if (o->share.kind == SHARE_PLAIN) return plus(before, exactly(own));
    run r = share_run(o, p.c);
    return plus(before, ratio_gradient(&r, p.x, own, scaled(ratio(&r, o->share.row), g)));
}

static run softmax_run(const op *o, place p)
{
    softmax_kind kind = o->softmax.kind;
    run r = {.count = o->in.c / o->softmax.groups, .pitch = 1};
    r.x = (const double *)o->in.data + element_index(&o->in, p) - p.c % r.count;
    r.exponential = kind != SOFTMAX_RELU;
    r.shift = kind == SOFTMAX_DAMPED ? 0 : largest(&r);
    r.temperature = kind == SOFTMAX_PLAIN ? o->softmax.temperature : 1;
    r.damping = kind == SOFTMAX_PLAIN ? 0 : 1e-4;
    return r;
}

estimate expect_softmax(const op *o, place p)
{
    run r = softmax_run(o, p);
    return ratio(&r, p.c % r.count);
}

estimate expect_softmax_grad(const op *o, place p)
{
    run r = softmax_run(o, p);
    int own = p.c % r.count;
    const double *g = (const double *)o->grad.data + element_index(&o->grad, p) - own;
    estimate weighted = {0};
    for (int i = 0; i < r.count; i++) accumulate(&weighted, scaled(numerator(&r, i), g[i]));
    return ratio_gradient(&r, own, g[own], over(weighted, denominator(&r)));
}

estimate expect_softmax_loss(const op *o, const tensor *role, place p)
{
    if (role == &o->out)
        return scaled(minus(expect_softmax(o, p), exactly(element(&o->truth, p))), o->softmax.gain);
    estimate sum = {0};
    if (p.c != offsetof(loss_report, sum) / sizeof(float)) return sum;
    for (place k = {.n = p.n}; k.c < o->in.c; k.c++) {
        if (element(&o->truth, k) == 0) continue;
        estimate chance = expect_softmax(o, k);
        accumulate(&sum, (estimate){-log(chance.value), chance.slack / chance.value});
    }
    return sum;
}
