/* A trial runs one op on the test's device and compares all that it writes with the oracle.
 *
 * Operands are views inside one block that is otherwise NaN, as are outputs and scratch. The op
 * must leave the rest of the block alone, zero its spare lanes, and give the same bytes twice. */
#pragma once

#include "../oracle/oracle.h"
#include "../test.h"

#include "base/random.h"

typedef struct {
    tensor numbers; /* the operand as the oracle sees it; `data` is NULL for a pure output */
    size_t offset;  /* in the block */
} trial_operand;

typedef struct {
    op op;
    dtype type;
    random_stream random;
    bool in_place; /* the addend is `out` */

    /* Optional: more that must hold of the results. Reports with test_case_fail(). */
    void (*also_check)(const op *before, const op *after);

    arena memory;
    trial_operand operands[OP_ROLES];
} trial;

/* Gives t->op its settings and operands. */
typedef void trial_builder(trial *t, int number);

/* Runs trials 0 to count - 1 as the test's cases. Each is seeded by its kind and number. */
void trials_run(op_kind kind, int count, trial_builder *build);

/* For those that want no device: free t.memory afterwards. */
trial trial_start(op_kind kind, int number, dtype type);
op trial_as_numbers(const trial *t);

/* Runs one built trial on `d`, which shares the test device's memory. Returns all its operands. */
typedef struct {
    const unsigned char *bytes;
    size_t size;
} trial_memory;

trial_memory trial_run(trial *t, device *d);

/* Both ends are included. */
int trial_between(trial *t, int low, int high);
bool trial_chance(trial *t, int one_in);
#define TRIAL_PICK(t, ...)                                                                         \
    ((const int[]){__VA_ARGS__})[trial_between(t, 0, COUNT_OF(((const int[]){__VA_ARGS__})) - 1)]

tensor trial_dense(dtype type, int n, int h, int w, int c);
/* An activation of this shape, often between other tensors' channels. */
tensor trial_view(trial *t, tensor shape);
/* A record of `count` floats for each image. */
tensor trial_floats(int n, int count);

/* `role` is in t->op. Returns the values, which may still be changed. */
double *trial_input(trial *t, tensor *role, tensor shape, double low, double high);
void trial_output(trial *t, tensor *role, tensor shape);
/* Returns `count` zeroed records to fill. */
void *trial_records(trial *t, tensor *role, int count, size_t size);
/* `out`, with an addend that is absent, separate or `out` itself. */
void trial_sum_output(trial *t, tensor shape);
/* `norm`, and `stats` as an output. */
void trial_norm(trial *t, int groups, int channels);

/* The rest is for trial_run.c. */
static inline trial_operand *trial_operand_of(trial *t, const tensor *role)
{
    return &t->operands[role - t->op.tensors];
}

void *trial_alloc(trial *t, size_t count, size_t size);
