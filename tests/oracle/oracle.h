/* What each op must give: plain, slow, in double precision and one element at a time. It is written
 * from op.h and shares no code with the kernels, apart from the random numbers of OP_DROPOUT.
 *
 * It reads an op whose tensors point at doubles in [n][h][w][c] order, with no padding. Records
 * stay as they are, unless they consist of floats: then those are its channels. */
#pragma once

#include "estimate.h"

#include "base/arena.h"
#include "graph/op.h"

typedef struct {
    int n, y, x, c;
} place;

typedef struct {
    op op; /* as it is before it runs */
    /* The relative rounding that `in` or `grad` may have had since an op took its sums. */
    double input_rounding;
    estimate *sums;      /* two for each group of images and channel */
    estimate *gradients; /* what a weight gradient with stats makes of each element of `grad` */
} oracle;

/* Adds up what many elements share. */
bool oracle_prepare(oracle *r, arena *a, error *err);

/* The result of the convolution whose weight gradient `o` is. It has no data if memory ran out. */
tensor oracle_convolution_of(const op *o, arena *a, error *err);

/* `role` is a tensor of r->op that the op writes. A convolution's statistics are OP_MOMENTS'. */
estimate oracle_at(const oracle *r, const tensor *role, place p);

/* About how many terms oracle_at() adds up. */
double oracle_effort(const op *o);

long double oracle_activation(activation kind, long double x);
long double oracle_activation_slope(activation kind, long double x);

static inline size_t element_count(const tensor *t)
{
    return tensor_pixels(*t) * (size_t)t->c;
}

static inline size_t element_index(const tensor *t, place p)
{
    return (((size_t)p.n * t->h + p.y) * t->w + p.x) * t->c + p.c;
}

static inline place element_place(const tensor *t, size_t index)
{
    size_t pixel = index / t->c, row = pixel / t->w;
    return (place){(int)(row / t->h), (int)(row % t->h), (int)(pixel % t->w), (int)(index % t->c)};
}

/* 0 if the tensor is absent. */
static inline double element(const tensor *t, place p)
{
    return tensor_exists(*t) ? ((const double *)t->data)[element_index(t, p)] : 0;
}
