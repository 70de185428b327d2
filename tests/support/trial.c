/* Building a trial. */
#include "trial.h"

trial trial_start(op_kind kind, int number, dtype type)
{
    return (trial){
        .op = {.kind = kind, .layer = -1}, .type = type, .random = random_start(kind, number)};
}

op trial_as_numbers(const trial *t)
{
    op o = t->op;
    for (int role = 0; role < OP_ROLES; role++) o.tensors[role] = t->operands[role].numbers;
    if (t->in_place) o.addend = o.out;
    return o;
}

void *trial_alloc(trial *t, size_t count, size_t size)
{
    void *memory = arena_alloc(&t->memory, count, size, test_error());
    assert_ok(memory);
    return memory;
}

int trial_between(trial *t, int low, int high)
{
    return low + random_below(&t->random, high - low + 1);
}

bool trial_chance(trial *t, int one_in)
{
    return random_below(&t->random, one_in) == 0;
}

tensor trial_dense(dtype type, int n, int h, int w, int c)
{
    return (tensor){.n = n, .h = h, .w = w, .c = c, .stride = ROUND_UP(c, PACK), .type = type};
}

tensor trial_view(trial *t, tensor shape)
{
    tensor view = trial_dense(shape.type, shape.n, shape.h, shape.w, shape.c);
    view.stride += TRIAL_PICK(t, 0, 0, PACK, 3 * PACK, view.stride);
    return view;
}

tensor trial_floats(int n, int count)
{
    int size = count * (int)sizeof(float);
    return (tensor){.n = n, .h = 1, .w = 1, .c = size, .stride = size, .type = DTYPE_BYTE};
}

void trial_output(trial *t, tensor *role, tensor shape)
{
    *role = shape;
    if (shape.type == DTYPE_BYTE) {
        shape.type = DTYPE_F32;
        shape.c = shape.stride = shape.c / (int)sizeof(float);
    }
    trial_operand_of(t, role)->numbers = shape;
}

double *trial_input(trial *t, tensor *role, tensor shape, double low, double high)
{
    trial_output(t, role, shape);
    tensor *numbers = &trial_operand_of(t, role)->numbers;
    size_t count = element_count(numbers);
    double *values = numbers->data = trial_alloc(t, count, sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = random_between(&t->random, (float)low, (float)high);
    return values;
}

void *trial_records(trial *t, tensor *role, int count, size_t size)
{
    *role = (tensor){
        .n = 1, .h = 1, .w = count, .c = (int)size, .stride = (int)size, .type = DTYPE_BYTE};
    tensor *records = &trial_operand_of(t, role)->numbers;
    *records = *role;
    return records->data = trial_alloc(t, (size_t)count, size);
}

void trial_sum_output(trial *t, tensor shape)
{
    enum { ABSENT, SEPARATE, IN_PLACE } addend = trial_between(t, ABSENT, IN_PLACE);
    t->in_place = addend == IN_PLACE;
    if (t->in_place) {
        trial_input(t, &t->op.out, trial_view(t, shape), -2, 2);
        t->op.addend = t->op.out;
    } else {
        trial_output(t, &t->op.out, trial_view(t, shape));
    }
    if (addend == SEPARATE) trial_input(t, &t->op.addend, trial_view(t, shape), -2, 2);
}

void trial_norm(trial *t, int groups, int channels)
{
    trial_output(t, &t->op.stats, trial_dense(DTYPE_F32, groups, 1, STAT_ROWS, channels));
    double *rows =
        trial_input(t, &t->op.norm, trial_dense(DTYPE_F32, 1, 1, NORM_ROWS, channels), -2, 2);
    int age = TRIAL_PICK(t, 0, 3, 99, 100);
    for (int c = 0; c < channels; c++) {
        rows[NORM_VARIANCE * channels + c] = fabs(rows[NORM_VARIANCE * channels + c]);
        rows[NORM_AGE * channels + c] = age;
    }
}
