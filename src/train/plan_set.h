/* The training plans of one run, one for each input size that its schedule uses. */
#pragma once

#include "net/plan.h"
#include "train/schedule.h"

typedef struct {
    input_size size;
    plan *plan;
} sized_plan;

/* It starts zeroed. */
typedef struct {
    sized_plan *items;
    int count;
} plan_set;

/* `request` gives all but the size. The largest is first, so that it sizes the shared workspace,
 * and so that a lack of memory shows before any step is taken. */
bool plan_set_open(plan_set *set, arena *a, net *n, plan_request request, float random,
                   uint64_t seed, error *err);
void plan_set_close(plan_set *set);

/* plan_renew() for each. */
bool plan_set_renew(const plan_set *set, error *err);

/* NULL if the schedule never uses this size. */
plan *plan_set_find(const plan_set *set, input_size size);
