/* The oracle's table of ops, and those of them that need no file of their own. */
#include "parts.h"

#include "base/random.h"

static estimate expect_copy(const op *o, place p)
{
    int i = p.c - o->copy.to;
    if (i < 0 || i >= o->copy.count) return exactly(0);
    return exactly(element(&o->in, (place){p.n, p.y, p.x, o->copy.from + i}));
}

static estimate expect_multiply(const op *o, place p)
{
    const tensor *t = &o->other;
    place repeated = {p.n % t->n, p.y % t->h, p.x % t->w, p.c % t->c};
    return scaled(exactly(element(&o->in, p)), element(t, repeated));
}

static estimate expect_multiply_grad(const op *o, place p)
{
    estimate sum = {0};
    for (place q = p; q.n < o->in.n; q.n += o->out.n)
        for (q.y = p.y; q.y < o->in.h; q.y += o->out.h)
            for (q.x = p.x; q.x < o->in.w; q.x += o->out.w)
                for (q.c = p.c; q.c < o->in.c; q.c += o->out.c)
                    accumulate(&sum, exactly(element(&o->in, q) * element(&o->grad, q)));
    return sum;
}

static estimate expect_affine(const op *o, place p)
{
    return plus(scaled(exactly(element(&o->in, p)), o->affine.scale), exactly(o->affine.shift));
}

/* How much of input `i` is in output `o`. */
static double interpolation(int o, int outputs, int i, int inputs, bool corners)
{
    double at =
        corners ? o * (inputs - 1.0) / MAX(outputs - 1, 1) : (o + 0.5) * inputs / outputs - 0.5;
    return fmax(1 - fabs(fmin(fmax(at, 0), inputs - 1) - i), 0);
}

static estimate expect_resize(const op *o, place p)
{
    bool forward = o->kind == OP_RESIZE, corners = o->resize.corners;
    const tensor *from = forward ? &o->in : &o->grad;
    estimate sum = {0};
    for (place q = {p.n, 0, 0, p.c}; q.y < from->h; q.y++) {
        double down = forward ? interpolation(p.y, o->out.h, q.y, from->h, corners)
                              : interpolation(q.y, from->h, p.y, o->out.h, corners);
        for (q.x = 0; down > 0 && q.x < from->w; q.x++) {
            double across = forward ? interpolation(p.x, o->out.w, q.x, from->w, corners)
                                    : interpolation(q.x, from->w, p.x, o->out.w, corners);
            accumulate(&sum, exactly(element(from, q) * down * across * o->resize.scale));
        }
    }
    return sum;
}

static estimate expect_gather(const op *o, place p)
{
    const int32_t *table = o->table.data;
    int32_t index = table[element_index(&o->out, (place){0, p.y, p.x, p.c})];
    if (index < 0) return exactly(0);
    place source = element_place(&o->in, (size_t)index);
    source.n = p.n;
    return exactly(element(&o->in, source));
}

static estimate expect_dropout(const op *o, place p)
{
    const step_state *state = o->state.data;
    size_t index = element_index(&o->in, (place){o->first_image + p.n, p.y, p.x, p.c});
    float draw = random_unit_at(random_mix(state->random_key, o->dropout.stream), index);
    if (draw < o->dropout.probability) return exactly(0);
    return scaled(exactly(element(&o->in, p)), 1 / (1 - (double)o->dropout.probability));
}

static estimate expect_from_planar(const op *o, place p)
{
    return exactly(element(&o->in, (place){p.n, 0, 0, (p.c * o->out.h + p.y) * o->out.w + p.x}));
}

static estimate expect_to_planar(const op *o, place p)
{
    int row = p.c / o->in.w;
    return exactly(element(&o->in, (place){p.n, row % o->in.h, p.c % o->in.w, row / o->in.h}));
}

static estimate expect_convert(const op *o, place p)
{
    estimate x = exactly(element(&o->in, p));
    return tensor_exists(o->stats) ? times(x, row_value(&o->stats, 0, STAT_SCALE, p.c)) : x;
}

static const update_run *run_of(const op *o, size_t index)
{
    const update_run *runs = o->table.data;
    for (int i = 0; i < o->table.w; i++)
        if (index >= runs[i].first && index < runs[i].first + runs[i].count) return &runs[i];
    return NULL;
}

static estimate blend(estimate old, estimate new, double keep)
{
    return plus(scaled(old, keep), scaled(new, 1 - keep));
}

static estimate expect_update(const op *o, const tensor *role, place p)
{
    place own = {0, p.y, p.x, p.c};
    const update_run *run = run_of(o, element_index(&o->out, own));
    bool is_square = role == &o->other && p.n == 1;
    if (!run || (is_square && !run->adam)) return exactly(element(role, p));
    if (role == &o->grad) return exactly(0);

    const step_state *state = o->state.data;
    const optimizer *u = &o->update;
    estimate value = exactly(element(&o->out, own)), velocity = exactly(element(&o->other, own));
    double gradient = isfinite(element(&o->grad, own)) ? element(&o->grad, own) : 0;
    estimate pull = plus(exactly(gradient), scaled(value, (double)run->decay * u->batch));
    velocity =
        run->adam ? blend(velocity, pull, u->beta1) : plus(scaled(velocity, u->momentum), pull);
    estimate direction = scaled(velocity, 1 / (double)u->batch);
    if (run->adam) {
        estimate square = exactly(element(&o->other, (place){1, p.y, p.x, p.c}));
        square = blend(square, times(pull, pull), u->beta2);
        if (is_square) return square;
        direction = over(scaled(velocity, state->beta1_correction),
                         plus(root(scaled(square, state->beta2_correction)), exactly(u->epsilon)));
    }
    if (role == &o->other) return velocity;
    value = minus(value, scaled(direction, (double)state->rate * run->rate));
    value.value = fmin(fmax(value.value, -run->limit), run->limit);
    return value;
}

static estimate without_addend(const oracle *r, const tensor *role, place p)
{
    const op *o = &r->op;
    switch (o->kind) {
    case OP_CONV: return role == &o->pooled ? expect_conv_pooled(o, p) : expect_conv(o, p);
    case OP_CONV_DATA_GRAD: return expect_conv_data_grad(o, p);
    case OP_CONV_WEIGHT_GRAD:
        return role == &o->out ? expect_conv_weight_grad(r, p) : expect_inner_param_grad(r, p);
    case OP_MOMENTS: return expect_moments(r, role, p);
    case OP_ROLLING_STATS: return expect_rolling_stats(o, p);
    case OP_ACTIVATE: return expect_activate(o, role, p);
    case OP_NORM_SUMS:
    case OP_ACTIVATE_GRAD: return expect_activate_grad(r, role, p);
    case OP_POOL: return expect_pool(o, p);
    case OP_POOL_GRAD: return expect_pool_grad(o, p);
    case OP_CORRELATE: return expect_correlate(o, p);
    case OP_CORRELATE_FIRST_GRAD: return expect_correlate_first_grad(o, p);
    case OP_CORRELATE_SECOND_GRAD: return expect_correlate_second_grad(o, p);
    case OP_CORRELATE_COORDS_GRAD: return expect_correlate_coords_grad(o, p);
    case OP_VOLUME_POOL: return expect_volume_pool(o, p);
    case OP_VOLUME_POOL_GRAD: return expect_volume_pool_grad(o, p);
    case OP_COPY: return expect_copy(o, p);
    case OP_MULTIPLY: return expect_multiply(o, p);
    case OP_MULTIPLY_GRAD: return expect_multiply_grad(o, p);
    case OP_AFFINE: return expect_affine(o, p);
    case OP_RESIZE:
    case OP_RESIZE_GRAD: return expect_resize(o, p);
    case OP_GATHER: return expect_gather(o, p);
    case OP_DROPOUT: return expect_dropout(o, p);
    case OP_SHARE: return expect_share(o, p);
    case OP_SHARE_GRAD: return expect_share_grad(o, p);
    case OP_SOFTMAX: return expect_softmax(o, p);
    case OP_SOFTMAX_GRAD: return expect_softmax_grad(o, p);
    case OP_SOFTMAX_LOSS: return expect_softmax_loss(o, role, p);
    case OP_FROM_PLANAR: return expect_from_planar(o, p);
    case OP_TO_PLANAR: return expect_to_planar(o, p);
    case OP_CONVERT: return expect_convert(o, p);
    case OP_UPDATE: return expect_update(o, role, p);
    default: return exactly(NAN);
    }
}

estimate oracle_at(const oracle *r, const tensor *role, place p)
{
    estimate result = without_addend(r, role, p);
    if (role != &r->op.out || !tensor_exists(r->op.addend)) return result;
    return plus(result, exactly(element(&r->op.addend, p)));
}

bool oracle_prepare(oracle *r, arena *a, error *err)
{
    const op *o = &r->op;
    if (o->kind == OP_CONV_WEIGHT_GRAD && tensor_exists(o->stats))
        return prepare_inner_norm_grad(r, a, err);
    if (o->kind != OP_MOMENTS && o->kind != OP_ACTIVATE_GRAD && o->kind != OP_NORM_SUMS)
        return true;
    int groups = statistic_groups(o), channels = MAX(o->in.c, o->grad.c);
    r->sums = ARENA_NEW(a, estimate, (size_t)2 * groups * channels, err);
    if (!r->sums) return false;
    for (int group = 0; group < groups; group++)
        for (int c = 0; c < channels; c++)
            (o->kind == OP_MOMENTS ? sum_moments : sum_activate_grad)(sums_of(r, group, c), r,
                                                                      group, c);
    return true;
}

double oracle_effort(const op *o)
{
    enum { EXPONENTIAL = 20 };
    window w = o->pool.window;
    double taps = (double)w.y.size * w.x.size * (o->pool.kind == POOL_SOFT ? EXPONENTIAL : 2);
    switch (o->kind) {
    case OP_CONV: return (double)tensor_pixels(o->weights) + 10 * EXPONENTIAL;
    case OP_CONV_DATA_GRAD:
        return (double)o->weights.n * o->weights.h * o->weights.c / o->conv.groups + EXPONENTIAL;
    case OP_CONV_WEIGHT_GRAD: return 4 * (double)tensor_pixels(o->grad);
    case OP_POOL: return taps;
    case OP_POOL_GRAD: return taps * w.y.size * w.x.size / (w.y.stride * w.x.stride);
    case OP_CORRELATE: return 4.0 * o->in.c + EXPONENTIAL;
    case OP_CORRELATE_FIRST_GRAD: return 8.0 * o->grad.c;
    case OP_CORRELATE_SECOND_GRAD: return 4.0 * o->in.h * o->in.w * op_coordinate_sets(o);
    case OP_CORRELATE_COORDS_GRAD: return 4.0 * o->in.c * o->grad.c / op_coordinate_sets(o);
    case OP_SOFTMAX:
    case OP_SOFTMAX_GRAD:
    case OP_SOFTMAX_LOSS: return (double)EXPONENTIAL * o->in.c / o->softmax.groups;
    default: return 5 * EXPONENTIAL;
    }
}
