/* A network's input from a pair of frames, and its flow against the pair's truth. */
#pragma once

#include "math/augment.h"
#include "portable/item.h"

MATH_FN rgb pair_frame_colour(const sample_tile *frame, int x, int y)
{
    sample_taps across = sample_locate(frame->x, frame->width, x);
    sample_taps down = sample_locate(frame->y, frame->height, y);
    across.inside = down.inside = 1.0f;
    sample_corners corners = sample_fetch(frame, across.before, across.after, down);
    rgb colour = sample_blend(frame, corners, across, down);
    return colour_is_changed(frame->colour) ? colour_apply(colour, frame->colour) : colour;
}

MATH_FN void sample_pair_item(const op *o, work_item item)
{
    pixel_place at = pixel_locate(&o->out, item.row);
    const sample_pair *pair = (const sample_pair *)o->table.data + at.image;
    int x = (int)at.cell % o->out.w, y = (int)at.cell / o->out.w;
    rgb first = pair_frame_colour(&pair->frames[0], x, y);
    rgb second = pair_frame_colour(&pair->frames[1], x, y);
    float_pack both = {{first.r, first.g, first.b, second.r, second.g, second.b}};
    float_pack_store(&o->out, item.row, 0, both);
}

/* In pixels of the network's input. It is that of the nearest source pixel, since a blend would mix
 * two motions at an edge, and known with unknown in a sparse truth. */
MATH_FN flow_vector pair_truth(const sample_pair *pair, int x, int y)
{
    const sample_tile *frame = &pair->frames[0];
    sample_taps across = sample_locate(frame->x, frame->width, x);
    sample_taps down = sample_locate(frame->y, frame->height, y);
    flow_vector truth = {NAN, NAN};
    if (across.inside * down.inside == 0.0f) return truth;
    truth = pair->truth[(down.fraction < 0.5f ? down.before : down.after) * frame->width +
                        (across.fraction < 0.5f ? across.before : across.after)];
    truth.u /= frame->x.step;
    truth.v /= frame->y.step;
    return truth;
}

/* An item is one of the equal bands of an image's pixels, and fills one record of `report`. */
MATH_FN work_shape work_by_bands(const op *o)
{
    work_shape shape = {(size_t)o->in.n, o->report.w, DIVIDE_UP(image_area(&o->in), o->report.w)};
    return shape;
}

typedef struct {
    int first, end; /* this member's first cell, and the band's end */
    size_t record;
} flow_band;

MATH_FN flow_band flow_band_of(const op *o, work_item item)
{
    size_t area = image_area(&o->in);
    flow_band band = {(int)(area * item.across / o->report.w) + item.member,
                      (int)(area * (item.across + 1) / o->report.w),
                      item.row * o->report.w + item.across};
    return band;
}

typedef struct {
    size_t pixel;
    flow_vector truth, miss;
    float poison; /* 0, or NaN if the network's flow is not finite */
} flow_comparison;

MATH_FN flow_comparison flow_compare(const op *o, size_t pair, int cell)
{
    flow_comparison c;
    c.pixel = pair * image_area(&o->in) + cell;
    c.truth = pair_truth((const sample_pair *)o->truth.data + pair, cell % o->in.w, cell / o->in.w);
    float u = element_load(&o->in, c.pixel, 0), v = element_load(&o->in, c.pixel, 1);
    c.miss.u = u - c.truth.u;
    c.miss.v = v - c.truth.v;
    c.poison = 0.0f * u + 0.0f * v;
    return c;
}

MATH_FN void flow_loss_item(const op *o, work_item item)
{
    flow_band band = flow_band_of(o, item);
    float weight = o->flow.weight / (float)image_area(&o->in), sum = 0.0f;
    for (int cell = band.first; cell < band.end; cell += item.team) {
        flow_comparison c = flow_compare(o, item.row, cell);
        flow_vector slope = {0.0f, 0.0f};
        if (flow_length(c.truth) < o->flow.max_flow)
            sum += flow_distance(&slope, o->flow.distance, c.miss);
        sum += c.poison;
        float_pack gradient = {{weight * slope.u, weight * slope.v}};
        float_pack_store(&o->out, c.pixel, 0, gradient);
    }
    loss_report report = {weight * team_reduce(item, TEAM_SUM, sum), 0, 0, 0, 0, 0, 0};
    if (item.member == 0) ((loss_report *)o->report.data)[band.record] = report;
}

MATH_FN void flow_error_item(const op *o, work_item item)
{
    flow_band band = flow_band_of(o, item);
    double miss = 0, motion = 0; /* one thread may add a whole band */
    int known = 0;
    for (int cell = band.first; cell < band.end; cell += item.team) {
        flow_comparison c = flow_compare(o, item.row, cell);
        miss += c.poison;
        if (!flow_is_known(c.truth)) continue;
        miss += flow_length(c.miss);
        motion += flow_length(c.truth);
        known++;
    }
    flow_report report = {team_reduce(item, TEAM_SUM, (float)miss),
                          team_reduce(item, TEAM_SUM, (float)motion),
                          team_reduce(item, TEAM_SUM, (float)known)};
    if (item.member == 0) ((flow_report *)o->report.data)[band.record] = report;
}
