/* Running a trial and judging what it wrote. */
#include "storage.h"
#include "trial.h"

#include <stdio.h>

enum { GUARD = 512, POISON = 0xFF, MAX_KERNELS = 16, MAX_WRONG = 4000, SCRATCH = OP_ROLES - 1 };

/* Beyond this many terms, only a random part of an output meets the oracle. The rest must still be
 * finite, which shows that it was written. */
#define ORACLE_BUDGET 1e7

static const char *const role_names[OP_ROLES] = {
    "out",    "in",     "other",  "grad",       "addend", "pooled",  "weights", "bias",
    "norm",   "stats",  "terms",  "param_grad", "table",  "truth",   "report",  "state",
    "coords", "level0", "level1", "level2",     "level3", "scratch",
};

/* The block holds the operands, then the scratch, then a last guard. */
typedef struct {
    size_t operand_bytes, scratch_bytes;
    unsigned char *initial, *first, *second; /* the operands: before, and after each run */
    unsigned char last_guard[GUARD];
    unsigned char *on_device;
} block;

typedef struct {
    char text[768];
} findings;

static PRINTF_LIKE(2) void add(findings *f, const char *format, ...)
{
    size_t used = strlen(f->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(f->text + used, sizeof f->text - used, format, arguments);
    va_end(arguments);
}

static void describe(const trial *t)
{
    const op *o = &t->op;
    findings f = {0};
    for (int role = 0; role < SCRATCH; role++) {
        tensor v = o->tensors[role];
        if (!tensor_exists(v)) continue;
        add(&f, "%s%s", *f.text ? " " : "", role_names[role]);
        if (&o->tensors[role] == &o->addend && t->in_place)
            add(&f, "=out");
        else if (&o->tensors[role] < &o->addend)
            add(&f, "=%dx%dx%dx%d", v.n, v.h, v.w, v.c);
        else if (&o->tensors[role] == &o->stats)
            add(&f, "=%d", v.n);
        if (v.stride != ROUND_UP(v.c, PACK) && v.type != DTYPE_BYTE) add(&f, "/%d", v.stride);
    }
    bool pools = o->kind == OP_POOL || o->kind == OP_POOL_GRAD;
    if (pools || o->kind <= OP_CONV_WEIGHT_GRAD) {
        window w = pools ? o->pool.window : o->conv.window;
        add(&f, " k%dx%d s%dx%d d%dx%d p%dx%d", w.y.size, w.x.size, w.y.stride, w.x.stride,
            w.y.dilation, w.x.dilation, w.y.padding, w.x.padding);
        add(&f, pools ? " kind %d" : " g%d", pools ? (int)o->pool.kind : o->conv.groups);
    }
    if (o->kind >= OP_CORRELATE && o->kind <= OP_CORRELATE_COORDS_GRAD)
        add(&f, " %s r%d step %d", o->correlation.lookup ? "lookup" : "volume",
            o->correlation.radius, o->correlation.step);
#define ACTIVATION_NAME(id, name, prefix) name,
    static const char *const activations[] = {ACTIVATIONS(ACTIVATION_NAME)};
    if (o->activation != ACTIVATION_LINEAR) add(&f, " %s", activations[o->activation]);
    test_case_describe("%s", f.text);
}

/* Views get the least alignment that the contract allows, and neighbours on either side. */
static size_t place_operands(trial *t)
{
    size_t end = 0;
    for (int role = 0; role < SCRATCH; role++) {
        tensor v = t->operands[role].numbers;
        if (!tensor_exists(v)) continue;
        size_t pack = PACK * MAX(dtype_size(v.type), 2);
        t->operands[role].offset = end + GUARD + pack * TRIAL_PICK(t, 0, 0, 1, 3);
        end = ROUND_UP(t->operands[role].offset + tensor_span(v), 256);
    }
    return end + GUARD;
}

/* Also rounds the oracle's values to those stored. */
static void store_operand(unsigned char *to, tensor v)
{
    if (v.type == DTYPE_BYTE) {
        memcpy(to, v.data, tensor_span(v));
        return;
    }
    double *values = v.data;
    for (size_t pixel = 0; pixel < tensor_pixels(v); pixel++, values += v.c) {
        for (int c = 0; c < tensor_lanes(v); c++) {
            storage_put(to, pixel * v.stride + c, v.type, c < v.c ? values[c] : 0);
            if (c < v.c) values[c] = storage_get(to, pixel * v.stride + c, v.type);
        }
    }
}

static block prepare_block(trial *t, device *d)
{
    block b = {.scratch_bytes = d->scratch_bytes(d, &t->op), .operand_bytes = place_operands(t)};
    size_t bytes = b.operand_bytes + b.scratch_bytes + GUARD;
    b.initial = memset(trial_alloc(t, bytes, 1), POISON, bytes);
    b.first = trial_alloc(t, b.operand_bytes, 1);
    b.second = trial_alloc(t, b.operand_bytes, 1);
    b.on_device = test_device_memory(bytes);
    for (int role = 0; role < SCRATCH; role++) {
        const trial_operand *operand = &t->operands[role];
        if (tensor_exists(operand->numbers))
            t->op.tensors[role].data = b.on_device + operand->offset;
        if (operand->numbers.data) store_operand(b.initial + operand->offset, operand->numbers);
    }
    if (t->in_place) t->op.addend = t->op.out;
    if (b.scratch_bytes) {
        int size = (int)b.scratch_bytes;
        t->op.scratch = (tensor){b.on_device + b.operand_bytes, 1, 1, 1, size, size, DTYPE_BYTE, 0};
    }
    return b;
}

/* The second run finds the first one's scratch. */
static bool run_twice(block *b, device *d, device_program *program, error *err)
{
    size_t scratch_end = b->operand_bytes + b->scratch_bytes;
    d->upload(d, b->on_device, b->initial, scratch_end + GUARD);
    d->run(d, program);
    if (!device_read(d, b->first, b->on_device, b->operand_bytes, err)) return false;
    d->upload(d, b->on_device, b->initial, b->operand_bytes);
    d->run(d, program);
    d->download(d, b->last_guard, b->on_device + scratch_end, GUARD);
    return device_read(d, b->second, b->on_device, b->operand_bytes, err);
}

static bool is_written(const trial *t, int role)
{
    return tensor_exists(t->operands[role].numbers) && op_writes(&t->op, role);
}

/* Also copies the operand into b->initial, which then differs from b->first only by strays. */
static double *fetch_operand(trial *t, int role, block *b, findings *f)
{
    tensor v = t->operands[role].numbers;
    double *values = trial_alloc(t, element_count(&v), sizeof *values);
    size_t dirty_lanes = 0, size = dtype_size(v.type);
    for (size_t pixel = 0; pixel < tensor_pixels(v); pixel++) {
        size_t offset = t->operands[role].offset + pixel * v.stride * size;
        for (int c = 0; c < tensor_lanes(v); c++) {
            double value = storage_get(b->first + offset, (size_t)c, v.type);
            if (c < v.c)
                values[pixel * v.c + c] = value;
            else
                dirty_lanes += value != 0;
        }
        memcpy(b->initial + offset, b->first + offset, tensor_lanes(v) * size);
    }
    if (dirty_lanes) add(f, "%s: %zu spare lanes are not 0; ", role_names[role], dirty_lanes);
    return values;
}

static void find_strays(const trial *t, const block *b, findings *f)
{
    if (memcmp(b->last_guard, b->initial, GUARD) != 0) add(f, "wrote past the scratch; ");
    if (memcmp(b->first, b->second, b->operand_bytes) != 0) add(f, "a second run differs; ");
    if (memcmp(b->first, b->initial, b->operand_bytes) == 0) return;
    size_t at = 0;
    while (b->first[at] == b->initial[at]) at++;
    int near = 0;
    for (int role = 0; role < SCRATCH; role++)
        if (t->operands[role].offset && t->operands[role].offset <= at + GUARD / 2) near = role;
    add(f, "stray write at byte %td of %s; ", (ptrdiff_t)(at - t->operands[near].offset),
        role_names[near]);
}

typedef struct {
    size_t checked, wrong, not_finite;
    double worst; /* as a multiple of the error allowed */
    place first, low, high;
    double first_value, first_expected;
} comparison;

static void compare_element(comparison *c, place p, double value, estimate expected, dtype type)
{
    double allowed = expected.slack + storage_underflow(type) +
                     storage_rounding(type) * (fabs(expected.value) + expected.slack);
    double excess = fabs(value - expected.value) / allowed;
    c->checked++;
    if (excess <= 1 || value == expected.value || (isnan(value) && isnan(expected.value))) return;
    if (c->wrong++ == 0) {
        c->first = c->low = c->high = p;
        c->first_value = value;
        c->first_expected = expected.value;
    }
    c->not_finite += !isfinite(value);
    c->worst = fmax(c->worst, excess);
    c->low = (place){c->low.n, MIN(c->low.y, p.y), MIN(c->low.x, p.x), MIN(c->low.c, p.c)};
    c->high = (place){p.n, MAX(c->high.y, p.y), MAX(c->high.x, p.x), MAX(c->high.c, p.c)};
}

static void compare_operand(trial *t, const oracle *r, const tensor *result, int role, findings *f)
{
    size_t count = element_count(result), next = 0;
    int gap = (int)((double)count * oracle_effort(&r->op) / ORACLE_BUDGET);
    const double *values = result->data;
    comparison c = {0};
    for (size_t i = 0; i < count; i++) {
        bool suspect = !isfinite(values[i]) && c.not_finite < MAX_WRONG;
        if (i < next && i != count - 1 && !suspect) continue;
        if (i >= next) next = i + 1 + (size_t)trial_between(t, 0, 2 * gap);
        place p = element_place(result, i);
        compare_element(&c, p, values[i], oracle_at(r, &r->op.tensors[role], p), result->type);
    }
    if (!c.wrong) return;
    add(f, "%s: %zu of %zu wrong (%zu not finite), up to %.3g x allowed, ", role_names[role],
        c.wrong, c.checked, c.not_finite, c.worst);
    add(f, "in [%d-%d,%d-%d,%d-%d,%d-%d], first [%d,%d,%d,%d] %.7g for %.7g; ", c.low.n, c.high.n,
        c.low.y, c.high.y, c.low.x, c.high.x, c.low.c, c.high.c, c.first.n, c.first.y, c.first.x,
        c.first.c, c.first_value, c.first_expected);
}

static tensor summed_channels(trial *t, const op *after)
{
    tensor part = after->in;
    double *values = part.data = trial_alloc(t, element_count(&part), sizeof(double));
    for (size_t i = 0; i < element_count(&part); i++) {
        place p = element_place(&part, i);
        p.c += after->summed_from;
        values[i] = element(&after->out, p);
    }
    return part;
}

/* A convolution's statistics and sums are checked against the output that it stored. */
static oracle oracle_for(trial *t, const op *after, int role)
{
    oracle r = {.op = trial_as_numbers(t)};
    if (r.op.kind == OP_CONV && tensor_exists(r.op.stats) && &r.op.tensors[role] != &r.op.out) {
        r.op.kind = OP_MOMENTS;
        r.op.in = after->out;
        r.input_rounding = storage_rounding(after->out.type);
    }
    if (r.op.kind == OP_CONV_DATA_GRAD && &r.op.tensors[role] != &r.op.out) {
        r.op.kind = OP_NORM_SUMS;
        r.op.grad = summed_channels(t, after);
        r.input_rounding = storage_rounding(after->out.type);
    }
    if (r.op.kind == OP_CONV_WEIGHT_GRAD) r.input_rounding = storage_rounding(r.op.grad.type);
    assert_ok(oracle_prepare(&r, &t->memory, test_error()));
    return r;
}

static void judge(trial *t, block *b, findings *f)
{
    op before = trial_as_numbers(t), after = before;
    oracle r = {0};
    for (int role = 0; role < SCRATCH; role++) {
        if (!is_written(t, role)) continue;
        after.tensors[role].data = fetch_operand(t, role, b, f);
        if (!r.sums) r = oracle_for(t, &after, role);
        compare_operand(t, &r, &after.tensors[role], role, f);
    }
    find_strays(t, b, f);
    if (t->also_check) t->also_check(&before, &after);
}

static void name_kernels(findings *f, device *d, device_program *program)
{
    kernel_time times[MAX_KERNELS];
    int count = d->profile(d, program, times, MAX_KERNELS);
    for (int i = 0; i < count; i++) add(f, "%s%s", i ? " + " : "by ", times[i].kernel);
}

trial_memory trial_run(trial *t, device *d)
{
    describe(t);
    block b = prepare_block(t, d);
    error *err = test_error();
    device_program *program = d->compile(d, &t->op, 1, err);
    if (program && run_twice(&b, d, program, err)) {
        findings f = {0};
        judge(t, &b, &f);
        bool failed = *f.text;
        if (failed || test_get_options()->verbose) name_kernels(&f, d, program);
        (failed ? test_case_fail : test_case_note)("%s", f.text);
    } else {
        test_case_fail("%s", err->message);
    }
    if (program) d->discard(d, program);
    return (trial_memory){b.first, b.operand_bytes};
}

void trials_run(op_kind kind, int count, trial_builder *build)
{
    for (int number = 0; number < count; number++) {
        if (!test_case(number)) continue;
        trial t = trial_start(kind, number, test_type());
        build(&t, number);
        trial_run(&t, test_device());
        arena_free(&t.memory);
    }
}
