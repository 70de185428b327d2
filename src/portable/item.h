/* A portable op is a function of one work item. Items are independent, and each is done by a team:
 * one thread on the CPU, and on the GPU one thread or a whole block of warps. */
#pragma once

#include "base/random.h"
#include "graph/op.h"
#include "math/warp.h"
#include "portable/element.h"

/* `across` runs fastest. Unless an op says otherwise, it counts the packs of out's pixel `row`. */
typedef struct {
    size_t row;
    int across;
    int member, team; /* this thread's place in the team, and the team's size */
} work_item;

/* The members share out `count` steps. */
/* NOLINTNEXTLINE(bugprone-macro-parentheses): `i` is declared here */
#define TEAM_FOR(item, i, count) for (int i = (item).member; (i) < (count); (i) += (item).team)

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

/* An item for each image of one pixel, whose channels a team shares. */
MATH_FN work_shape work_by_vectors(const op *o)
{
    work_shape shape = {tensor_pixels(o->in), 1, (size_t)o->in.c};
    return shape;
}

/* For a part of an item that a member does by itself. */
MATH_FN work_item work_alone(size_t row, int across)
{
    work_item item = {row, across, 0, 1};
    return item;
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
    auto across_warp = [how](float x) { return how == TEAM_SUM ? warp_sum(x) : warp_max(x); };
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

/* Makes what each member has stored visible to the others. */
MATH_FN void team_barrier(work_item item)
{
#ifdef __CUDA_ARCH__
    if (item.team > 1) __syncthreads();
#else
    (void)item;
#endif
}

/* Sets all lanes of out's pixel to 0, before any member goes on. */
MATH_FN void team_clear_pixel(const op *o, work_item item)
{
    TEAM_FOR (item, c, tensor_lanes(o->out)) element_store(&o->out, item.row, c, 0.0f);
    team_barrier(item);
}

/* Reports the sum of the members' losses as that of the image. */
MATH_FN void team_report_loss(const op *o, work_item item, float loss)
{
    loss_report report = {team_reduce(item, TEAM_SUM, loss), 0, 0, 0, 0, 0, 0};
    if (item.member == 0) ((loss_report *)o->report.data)[item.row] = report;
}

/* The random numbers of one image, for an op with a step_state. */
MATH_FN random_stream image_random(const op *o, int stream, uint32_t image)
{
    uint64_t key = random_mix(((const step_state *)o->state.data)->random_key, (uint64_t)stream);
    return random_start(key, (uint64_t)o->first_image + image);
}
