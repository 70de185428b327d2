#include "train/plan_set.h"

plan *plan_set_find(const plan_set *set, input_size size)
{
    for (int i = 0; i < set->count; i++)
        if (set->items[i].size.width == size.width && set->items[i].size.height == size.height)
            return set->items[i].plan;
    return NULL;
}

bool plan_set_open(plan_set *set, arena *a, net *n, plan_request request, float random,
                   uint64_t seed, error *err)
{
    int64_t last = random > 0 ? n->settings.max_batches : 1;
    for (int64_t step = 1; step <= last; step += SCHEDULE_SIZE_STEPS) {
        input_size size = schedule_input_size(&n->settings, random, step, seed);
        if (plan_set_find(set, size)) continue;
        sized_plan *added = ARENA_PUSH(a, set->items, set->count, err);
        if (!added) return false;
        request.width = size.width;
        request.height = size.height;
        *added = (sized_plan){size, plan_open(n, &request, err)};
        if (added->plan) continue;
        if (random > 0)
            error_append(err, "\n  This is at %d x %d, one of the sizes that random= trains at.",
                         size.width, size.height);
        return false;
    }
    return true;
}

bool plan_set_renew(const plan_set *set, error *err)
{
    for (int i = 0; i < set->count; i++)
        if (!plan_renew(set->items[i].plan, err)) return false;
    return true;
}

void plan_set_close(plan_set *set)
{
    for (int i = 0; i < set->count; i++) plan_close(set->items[i].plan);
    *set = (plan_set){0};
}
