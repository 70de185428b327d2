#include "builders.h"
#include "storage.h"

/* One in twelve is large enough for many blocks or threads, and one has many channels. */
static tensor random_shape(trial *t, int number)
{
    int n = trial_between(t, 1, 4);
    int h = trial_between(t, 1, 3 + number / 4), w = trial_between(t, 1, 5 + number / 3);
    int c = TRIAL_PICK(t, 1, 3, 5, 8, 13, 16, 24, 33, 64);
    if (test_get_options()->quick) return trial_dense(t->type, n, h, w, c);
    if (number % 12 == 10) return trial_dense(t->type, n, 3, 5, TRIAL_PICK(t, 255, 520, 2056));
    if (number % 12 == 11) return trial_dense(t->type, n, 52, 38, TRIAL_PICK(t, 3, 16, 24));
    return trial_dense(t->type, n, h, w, c);
}

static tensor rows_of(int rows, int channels)
{
    return trial_dense(DTYPE_F32, 1, 1, rows, channels);
}

static double *add_input(trial *t, tensor *role, tensor shape, double limit)
{
    return trial_input(t, role, trial_view(t, shape), -limit, limit);
}

void build_moments(trial *t, int number)
{
    tensor shape = random_shape(t, number);
    trial_input(t, &t->op.in, trial_view(t, shape), -1, TRIAL_PICK(t, 1, 4));
    trial_norm(t, random_divisor(t, shape.n), shape.c);
}

void build_rolling_stats(trial *t, int number)
{
    trial_norm(t, 1, random_shape(t, number).c);
}

/* The statistics that these numbers really have, as the gradient assumes. */
static void add_true_stats(trial *t, tensor numbers, int groups)
{
    trial moments = trial_start(OP_MOMENTS, trial_between(t, 0, 999), t->type);
    moments.memory = t->memory;
    trial_norm(&moments, groups, numbers.c);
    t->memory = moments.memory;

    oracle r = {.op = trial_as_numbers(&moments)};
    r.op.in = numbers;
    assert_ok(oracle_prepare(&r, &t->memory, test_error()));
    double *stats = trial_input(t, &t->op.stats, moments.op.stats, 0, 0);
    for (size_t i = 0; i < element_count(&r.op.stats); i++)
        stats[i] = oracle_at(&r, &r.op.stats, element_place(&r.op.stats, i)).value;
}

static void round_to_storage(double *values, tensor shape)
{
    for (size_t i = 0; i < element_count(&shape); i++) {
        uint32_t wide;
        uint16_t narrow;
        void *stored = shape.type == DTYPE_F32 ? (void *)&wide : (void *)&narrow;
        storage_put(stored, 0, shape.type, values[i]);
        values[i] = storage_get(stored, 0, shape.type);
    }
}

void build_activate(trial *t, int number)
{
    op *o = &t->op;
    enum { WITH_STATS, WITH_BIAS, ALONE } form = number / ACTIVATION_COUNT % 3;
    tensor shape = random_shape(t, number);
    bool backward = o->kind == OP_ACTIVATE_GRAD;
    o->activation = number % ACTIVATION_COUNT;
    if (number >= 3 * ACTIVATION_COUNT) {
        form = TRIAL_PICK(t, WITH_STATS, WITH_STATS, WITH_BIAS);
        o->activation = TRIAL_PICK(t, ACTIVATION_LINEAR, ACTIVATION_LEAKY, ACTIVATION_MISH);
    }
    if (!backward || form == WITH_STATS || o->activation != ACTIVATION_LINEAR)
        round_to_storage(trial_input(t, &o->in, trial_view(t, shape), -5, 7), shape);
    if (form == WITH_STATS) add_true_stats(t, trial_as_numbers(t).in, random_divisor(t, shape.n));
    if (form == WITH_BIAS) trial_input(t, &o->bias, rows_of(1, shape.c), -1, 1);

    bool learns = backward && form != ALONE && !trial_chance(t, 4);
    if (backward) add_input(t, &o->grad, shape, 1);
    if (learns)
        trial_input(t, &o->param_grad, rows_of(form == WITH_STATS ? NORM_ROWS : 1, shape.c), -2, 2);
    if (!learns || !trial_chance(t, 5)) trial_sum_output(t, shape);
}

static void choose_activation(trial *t)
{
    int any = trial_between(t, 0, ACTIVATION_COUNT - 1);
    t->op.activation = TRIAL_PICK(t, ACTIVATION_LEAKY, ACTIVATION_MISH, any);
}

static tensor add_normalised_input(trial *t, tensor shape)
{
    choose_activation(t);
    int groups = random_divisor(t, shape.n);
    round_to_storage(trial_input(t, &t->op.in, trial_view(t, shape), -5, 7), shape);
    add_true_stats(t, trial_as_numbers(t).in, groups);
    return trial_dense(DTYPE_F32, groups, 1, TERM_ROWS, shape.c);
}

void add_norm_sums(trial *t, tensor shape)
{
    trial_output(t, &t->op.terms, add_normalised_input(t, shape));
    if (!trial_chance(t, 4)) trial_input(t, &t->op.param_grad, rows_of(NORM_ROWS, shape.c), -2, 2);
}

/* The image is whole numbers and the weights are halves, so that their convolution is exact in 16
 * bits, and rounding cannot move it across an activation's kink. */
void add_norm_grad(trial *t)
{
    op *o = &t->op;
    tensor kernel = trial_dense(t->type, o->out.n, o->out.h, o->out.w, o->out.c);
    double *weights = trial_input(t, &o->weights, kernel, -2.4, 2.4);
    double *image = trial_operand_of(t, &o->in)->numbers.data;
    for (size_t i = 0; i < element_count(&kernel); i++) weights[i] = round(weights[i]) / 2;
    for (size_t i = 0; i < element_count(&o->in); i++) image[i] = round(image[i]);

    op numbers = trial_as_numbers(t);
    tensor result = oracle_convolution_of(&numbers, &t->memory, test_error());
    assert_ok(result.data);
    choose_activation(t);
    add_true_stats(t, result, random_divisor(t, result.n));
    if (!trial_chance(t, 4)) trial_input(t, &o->param_grad, rows_of(NORM_ROWS, result.c), -2, 2);
}

void build_norm_sums(trial *t, int number)
{
    tensor shape = random_shape(t, number);
    add_input(t, &t->op.grad, shape, 1);
    if (t->op.kind == OP_NORM_SUMS) {
        add_norm_sums(t, shape);
    } else {
        trial_input(t, &t->op.terms, add_normalised_input(t, shape), -1, 1);
        trial_sum_output(t, shape);
    }
}

void build_activate_pooled(trial *t, int number)
{
    op *o = &t->op;
    tensor pooled = random_shape(t, number / 2), map = pooled;
    pooled.h = DIVIDE_UP(pooled.h, 2);
    pooled.w = DIVIDE_UP(pooled.w, 2);
    map.h = 2 * pooled.h;
    map.w = 2 * pooled.w;
    add_normalised_input(t, map);
    pool_kind kind = number % 2 ? POOL_SOFT : POOL_MAX;
    o->pool = (pool_settings){{{2, 2, 1, 0}, {2, 2, 1, 0}}, kind, 1, trial_chance(t, 3)};
    /* Where an activation is nearly flat, rounding decides which cell is the largest. */
    if (kind == POOL_MAX)
        o->activation =
            TRIAL_PICK(t, ACTIVATION_LEAKY, ACTIVATION_LEAKY, ACTIVATION_RELIE, ACTIVATION_LINEAR);

    tensor kept = map;
    o->kept_from = PACK * TRIAL_PICK(t, 0, trial_between(t, 0, (map.c - 1) / PACK));
    int rest = map.c - o->kept_from;
    kept.c = TRIAL_PICK(t, 0, rest, MIN(rest, PACK));
    if (o->kind == OP_ACTIVATE) {
        trial_output(t, &o->pooled, trial_view(t, pooled));
        if (kept.c) trial_output(t, &o->out, trial_view(t, kept));
        return;
    }
    add_input(t, &o->pooled, pooled, 1);
    if (kept.c) add_input(t, &o->grad, kept, 1);
    trial_input(t, &o->param_grad, rows_of(NORM_ROWS, map.c), -2, 2);
    if (!trial_chance(t, 6)) trial_sum_output(t, map);
}

/* The padding is Darknet's: a total for both ends, with the smaller half in front. */
static int pool_axis(window_axis *axis, int size, int stride, int padding, int inputs)
{
    padding = MAX(padding, size - inputs);
    *axis = (window_axis){size, stride, 1, padding / 2};
    return (inputs + padding - size) / stride + 1;
}

static tensor choose_pool_window(trial *t, tensor in)
{
    window *w = &t->op.pool.window;
    int size = TRIAL_PICK(t, 1, 2, 2, 2, 3, 3, 5, 9, 13);
    int stride = size > 3 ? 1 : TRIAL_PICK(t, 1, 2, size, size);
    int padding = TRIAL_PICK(t, size - 1, size - 1, 0, 2 * (size - 1));
    tensor out = in;
    out.h = pool_axis(&w->y, size, stride, padding, in.h);
    out.w = pool_axis(&w->x, size, stride, padding, in.w);
    if (trial_chance(t, 5)) out.w = pool_axis(&w->x, 3, trial_between(t, 1, 4), 2, in.w);
    if (trial_chance(t, 8)) {
        out.h = pool_axis(&w->y, in.h, 1, 0, in.h);
        out.w = pool_axis(&w->x, in.w, 1, 0, in.w);
    }
    return out;
}

void build_pool(trial *t, int number)
{
    op *o = &t->op;
    tensor in = random_shape(t, number / 4), out = choose_pool_window(t, in);
    bool backward = o->kind == OP_POOL_GRAD;
    o->pool.kind = number % 4;
    o->pool.scale = trial_chance(t, 3) ? -0.7f : 1;
    o->pool.paper_gradient = o->pool.kind == POOL_SOFT && trial_chance(t, 3);
    if (!backward || o->pool.kind == POOL_MAX || o->pool.kind == POOL_SOFT) {
        double *values = add_input(t, &o->in, in, 4);
        bool tied = trial_chance(t, 3);
        for (size_t i = 0; tied && i < element_count(&in); i++) values[i] = round(values[i]) - 4;
        if (!backward && trial_chance(t, 4)) values[element_count(&in) / 2] = NAN;
    }
    if (backward) add_input(t, &o->grad, out, 1);
    trial_sum_output(t, backward ? in : out);
}

/* As in an SPP block, on maps up to the largest that a GPU's block holds and just past it. */
void build_max_by_one(trial *t, int number)
{
    op *o = &t->op;
    tensor in = trial_dense(t->type, trial_between(t, 1, 3), trial_between(t, 1 + 2 * number, 41),
                            trial_between(t, 1 + 2 * number, 41), TRIAL_PICK(t, 5, 24, 1080));
    if (in.c > 24) in = trial_dense(t->type, 1, in.h / 4 + 1, in.w / 4 + 1, in.c);
    o->pool = (pool_settings){.kind = POOL_MAX, .scale = 1};
    int rows = TRIAL_PICK(t, 4, 5, 9, 13), columns = TRIAL_PICK(t, rows, rows, 2);
    pool_axis(&o->pool.window.y, rows, 1, rows - 1, in.h);
    pool_axis(&o->pool.window.x, columns, 1, columns - 1, in.w);
    double *values = add_input(t, &o->in, in, 4);
    if (trial_chance(t, 3)) values[element_count(&in) / 2] = NAN;
    trial_sum_output(t, in);
}

/* SoftPool of size 3 by 2, on maps that take several blocks each way. */
void build_soft_overlap(trial *t, int number)
{
    op *o = &t->op;
    tensor in = trial_dense(t->type, 2, trial_between(t, 1, 3 + 6 * number),
                            trial_between(t, 1, 3 + 6 * number), TRIAL_PICK(t, 3, 24, 72)),
           out = in;
    o->pool = (pool_settings){.kind = POOL_SOFT, .scale = 1, .paper_gradient = trial_chance(t, 3)};
    out.h = pool_axis(&o->pool.window.y, 3, 2, trial_between(t, 0, 4), in.h);
    out.w = pool_axis(&o->pool.window.x, 3, 2, trial_between(t, 0, 4), in.w);
    add_input(t, &o->in, in, 4);
    add_input(t, &o->grad, out, 1);
    trial_sum_output(t, in);
}

static int random_pool_axis(trial *t, window_axis *axis, int inputs)
{
    int size = trial_between(t, 1, 3);
    return pool_axis(axis, size, trial_between(t, 1, 3), TRIAL_PICK(t, 0, size - 1, 2 * (size - 1)),
                     inputs);
}

/* Every third has cubes of side 2 that fill the input, for which there is a kernel of its own. */
void build_volume_pool(trial *t, int number)
{
    op *o = &t->op;
    volume_settings *v = &o->volume;
    bool cubes = number % 3 == 2, backward = o->kind == OP_VOLUME_POOL_GRAD;
    int unit = cubes ? 2 : 1, channels = cubes ? TRIAL_PICK(t, 8, 24) : trial_between(t, 1, 5);
    v->depth = unit * trial_between(t, 1, 5);
    v->paper_gradient = trial_chance(t, 3);
    tensor in = trial_dense(t->type, 2, unit * trial_between(t, 1, 4),
                            unit * trial_between(t, 2, 5), channels * v->depth);
    int h =
        cubes ? pool_axis(&v->window.y, 2, 2, 1, in.h) : random_pool_axis(t, &v->window.y, in.h);
    int w =
        cubes ? pool_axis(&v->window.x, 2, 2, 1, in.w) : random_pool_axis(t, &v->window.x, in.w);
    v->out_depth =
        cubes ? pool_axis(&v->z, 2, 2, 1, v->depth) : random_pool_axis(t, &v->z, v->depth);
    tensor out = trial_dense(t->type, in.n, h, w, channels * v->out_depth);
    add_input(t, &o->in, in, 4);
    if (backward) add_input(t, &o->grad, out, 1);
    trial_sum_output(t, backward ? in : out);
}

void build_copy(trial *t, int number)
{
    op *o = &t->op;
    tensor out = random_shape(t, number), in = out;
    int unit = out.c >= PACK && trial_chance(t, 3) ? PACK : 1;
    o->copy.count = unit * trial_between(t, 1, out.c / unit);
    o->copy.to = unit * trial_between(t, 0, (out.c - o->copy.count) / unit);
    o->copy.from = unit * trial_between(t, 0, 11 / unit);
    in.c = o->copy.from + o->copy.count + TRIAL_PICK(t, 0, 0, 3, PACK);
    if (trial_chance(t, 4)) (trial_chance(t, 2) ? &in : &out)->type = DTYPE_F32;
    if (trial_chance(t, 8))
        o->copy = (copy_settings){0};
    else
        add_input(t, &o->in, in, 2);
    trial_sum_output(t, out);
}

/* One factor for each image and channel, on maps large enough for a GPU to cut into parts. */
void build_gate(trial *t, int number)
{
    op *o = &t->op;
    tensor map = trial_dense(t->type, trial_between(t, 1, 3), trial_between(t, 1, 20 + 12 * number),
                             trial_between(t, 1 + 6 * number, 90), TRIAL_PICK(t, 5, 16, 40));
    tensor gate = trial_dense(t->type, map.n, 1, 1, map.c);
    add_input(t, &o->in, map, 2);
    if (o->kind == OP_MULTIPLY) add_input(t, &o->other, gate, 2);
    if (o->kind == OP_MULTIPLY_GRAD) add_input(t, &o->grad, map, 1);
    if (o->kind == OP_POOL)
        o->pool = (pool_settings){{{map.h, 1, 1, 0}, {map.w, 1, 1, 0}}, POOL_AVERAGE, .scale = 1};
    trial_sum_output(t, o->kind == OP_MULTIPLY ? map : gate);
}

void build_multiply(trial *t, int number)
{
    op *o = &t->op;
    tensor shape = random_shape(t, number), other = shape;
    if (number & 1) other.n = 1;
    if (number & 2) other.h = other.w = 1;
    if (number & 4) other.c = 1;
    if (trial_chance(t, 3)) other.type = DTYPE_F32;
    add_input(t, &o->in, shape, 2);
    if (o->kind == OP_MULTIPLY)
        add_input(t, &o->other, other, 2);
    else
        add_input(t, &o->grad, shape, 1);
    trial_sum_output(t, o->kind == OP_MULTIPLY ? shape : other);
}

void build_affine(trial *t, int number)
{
    tensor shape = random_shape(t, number);
    t->op.affine =
        (affine_settings){random_between(&t->random, -2, 2), random_between(&t->random, -1, 1)};
    add_input(t, &t->op.in, shape, 2);
    trial_sum_output(t, shape);
}

void build_resize(trial *t, int number)
{
    op *o = &t->op;
    tensor small = random_shape(t, number % 10);
    if (trial_chance(t, 3)) small.type = DTYPE_F32;
    tensor large = small;
    large.h *= TRIAL_PICK(t, 1, 2, 3, 8);
    large.w *= TRIAL_PICK(t, 1, 2, 3, 8);
    o->resize = (resize_settings){trial_chance(t, 2) ? 1 : 8, number % 2};
    bool forward = o->kind == OP_RESIZE;
    add_input(t, forward ? &o->in : &o->grad, forward ? small : large, 2);
    trial_sum_output(t, forward ? large : small);
}

void build_gather(trial *t, int number)
{
    tensor in = random_shape(t, number), out = random_shape(t, number);
    out.n = in.n;
    add_input(t, &t->op.in, in, 2);
    trial_sum_output(t, out);
    int count = out.h * out.w * out.c;
    int32_t *table = trial_records(t, &t->op.table, count, sizeof *table);
    for (int i = 0; i < count; i++)
        table[i] = trial_chance(t, 6) ? -1 : trial_between(t, 0, in.h * in.w * in.c - 1);
}

void build_dropout(trial *t, int number)
{
    op *o = &t->op;
    tensor shape = random_shape(t, number);
    add_input(t, &o->in, shape, 2);
    trial_sum_output(t, shape);
    o->first_image = trial_between(t, 0, 5);
    o->dropout = (dropout_settings){random_between(&t->random, 0, 0.8f), number};
    step_state *state = trial_records(t, &o->state, 1, sizeof *state);
    state->random_key = t->random.key;
}

void build_share(trial *t, int number)
{
    op *o = &t->op;
    tensor weights = rows_of(trial_between(t, 2, 4), random_shape(t, number).c);
    o->share = (share_settings){number % 3, trial_between(t, 0, weights.w - 1)};
    trial_input(t, &o->in, weights, -0.5, 2);
    if (o->kind == OP_SHARE) {
        trial_output(t, &o->out, rows_of(1, weights.c));
        return;
    }
    trial_input(t, &o->grad, rows_of(1, weights.c), -1, 1);
    trial_input(t, &o->out, weights, -1, 1);
}

static void add_logits(trial *t, tensor shape, softmax_kind kind)
{
    bool plain = kind == SOFTMAX_PLAIN;
    t->op.softmax = (softmax_settings){kind, .groups = 1, .temperature = 1, .gain = 1};
    if (plain && trial_chance(t, 2)) t->op.softmax.groups = random_divisor(t, shape.c);
    if (plain && trial_chance(t, 2)) t->op.softmax.temperature = 2.5f;
    double centre = plain && trial_chance(t, 4) ? 200 : 0;
    trial_input(t, &t->op.in, trial_view(t, shape), centre - 4, centre + 4);
}

void build_softmax(trial *t, int number)
{
    tensor shape = random_shape(t, number);
    add_logits(t, shape, TRIAL_PICK(t, SOFTMAX_PLAIN, number % 4));
    if (t->op.kind == OP_SOFTMAX_GRAD) {
        add_input(t, &t->op.grad, shape, 1);
        trial_sum_output(t, shape);
        return;
    }
    if (trial_chance(t, 2)) shape.type = DTYPE_F32;
    trial_output(t, &t->op.out, trial_view(t, shape));
}

void build_softmax_loss(trial *t, int number)
{
    op *o = &t->op;
    tensor shape = random_shape(t, number);
    shape.h = shape.w = 1;
    add_logits(t, shape, SOFTMAX_PLAIN);
    o->softmax.gain = trial_chance(t, 2) ? 1 : 0.4f;
    trial_output(t, &o->out, trial_view(t, shape));
    trial_output(t, &o->report, trial_floats(shape.n, sizeof(loss_report) / sizeof(float)));
    double *truth = trial_input(t, &o->truth, trial_dense(DTYPE_F32, shape.n, 1, 1, shape.c), 0, 0);
    int classes = shape.c / o->softmax.groups;
    for (int i = 0; i < shape.n * o->softmax.groups; i++)
        truth[i * classes + trial_between(t, 0, classes - 1)] = 1;
}

void build_planar(trial *t, int number)
{
    op *o = &t->op;
    tensor image = trial_view(t, random_shape(t, number));
    tensor planes = trial_floats(image.n, image.h * image.w * image.c);
    bool to_planes = o->kind == OP_TO_PLANAR;
    if (trial_chance(t, 2)) {
        if (to_planes)
            image.type = DTYPE_F32;
        else if (image.c <= NARROW_PACK && image.type != DTYPE_F32)
            image.stride = NARROW_PACK;
    }
    trial_input(t, &o->in, to_planes ? image : planes, -2, 2);
    trial_output(t, &o->out, to_planes ? planes : image);
}

void build_convert(trial *t, int number)
{
    tensor shape = random_shape(t, number);
    trial_output(t, &t->op.out, shape);
    shape.type = DTYPE_F32;
    trial_input(t, &t->op.in, shape, -2, 2);
    if (number % 2) trial_input(t, &t->op.stats, rows_of(STAT_ROWS, shape.c), -2, 2);
}

/* Returns the number of parameters, of which some are in no run. */
static int add_update_runs(trial *t, int count, bool adam)
{
    update_run *runs = trial_records(t, &t->op.table, count, sizeof *runs);
    int end = 0;
    for (update_run *run = runs; run < runs + count; run++) {
        run->first = end + TRIAL_PICK(t, 0, 0, PACK);
        run->count = TRIAL_PICK(t, PACK, 3 * PACK, 129 * PACK, UPDATE_RUN_MAX);
        run->rate = (float)trial_between(t, 0, 3) / 2;
        run->decay = trial_chance(t, 2) ? 0.005f : 0;
        run->limit = trial_chance(t, 3) ? 0.5f : INFINITY;
        run->adam = adam && !trial_chance(t, 4);
        end = (int)run->first + run->count;
    }
    return end + PACK;
}

void build_update(trial *t, int number)
{
    op *o = &t->op;
    bool adam = number % 2;
    int count = add_update_runs(t, 1 + number, adam);
    o->update = (optimizer){(float)trial_between(t, 1, 64), 0.9f, 0.9f, 0.999f, 1e-6f, false};
    step_state *state = trial_records(t, &o->state, 1, sizeof *state);
    *state =
        (step_state){.step = 3, .rate = 0.05f, .beta1_correction = 3.7f, .beta2_correction = 333};

    tensor shape = rows_of(count / PACK, PACK);
    trial_input(t, &o->out, shape, -1, 1);
    double *gradients = trial_input(t, &o->grad, shape, -3, 3);
    gradients[trial_between(t, 0, count - 1)] = NAN;
    gradients[trial_between(t, 0, count - 1)] = INFINITY;
    shape.n = 1 + adam;
    double *moments = trial_input(t, &o->other, shape, -1, 1);
    for (int i = count; i < shape.n * count; i++) moments[i] = fabs(moments[i]);
    if (t->type != DTYPE_F32)
        trial_input(t, &o->weights, trial_dense(t->type, 1, 1, count / PACK, PACK), -1, 1);
}
