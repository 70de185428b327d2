/* A portable op is a function of one work item. Items are independent, and each is done by a team:
 * one thread on the CPU, and on the GPU one thread or a whole block. */
#pragma once

#include "graph/op.h"
#include "math/team.h"
#include "portable/element.h"

/* `across` runs fastest. Unless an op says otherwise, it counts the packs of out's pixel `row`. */
typedef struct {
    size_t row;
    int across;
    int member, team; /* this thread's place in the team, and the team's size */
} work_item;

typedef struct {
    size_t rows;
    int across;
    size_t shared; /* the steps of one item that a team can divide; 1 if the op has no teams */
} work_shape;

MATH_FN work_shape work_by_packs(const op *o)
{
    work_shape shape = {tensor_pixels(o->out), DIVIDE_UP(o->out.c, PACK), 1};
    return shape;
}

/* out = values + [addend], for the pack of a work_by_packs item. */
MATH_FN void work_finish_pack(const op *o, work_item item, float_pack values)
{
    if (tensor_exists(o->addend))
        values = float_pack_plus(values, float_pack_load(&o->addend, item.row, item.across * PACK));
    float_pack_store(&o->out, item.row, item.across * PACK, values);
}

typedef enum { TEAM_SUM, TEAM_MAX } team_reduction;

/* Every member calls this and gets the same result. The order depends on the team's size alone. */
MATH_FN float team_reduce(work_item item, team_reduction how, float value)
{
#ifdef __CUDA_ARCH__
    if (item.team == 1) return value;
    auto across_warp = [how](float x) { return how == TEAM_SUM ? team_sum(x) : team_max(x); };
    value = across_warp(value);
    if (item.team == 32) return value;

    __shared__ float of_warp[32];
    int lane = item.member % 32;
    __syncthreads();
    if (lane == 0) of_warp[item.member / 32] = value;
    __syncthreads();
    return across_warp(lane < item.team / 32 ? of_warp[lane] : how == TEAM_SUM ? 0.0f : -INFINITY);
#else
    (void)item;
    (void)how;
    return value;
#endif
}
