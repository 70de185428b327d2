/* Softmax and its relatives. Each gives every value of a run a weight, and divides the weights by
 * their total. OP_SOFTMAX's runs lie along the channels, and OP_SHARE's along the rows. */
#pragma once

#include "portable/item.h"

typedef struct {
    bool exponential; /* else the weight is max(x, floor) */
    bool shifted;     /* by the run's maximum */
    float floor, sharpness;
    float damping; /* added to the total */
} weighting;

typedef struct {
    weighting rule;
    size_t pixel;
    int channel, count;
    bool along_rows;
    float shift, total; /* set by run_weigh */
} weighted_run;

MATH_FN float run_load(const weighted_run *run, const tensor *t, int i)
{
    return run->along_rows ? element_load(t, run->pixel + i, run->channel)
                           : element_load(t, run->pixel, run->channel + i);
}

MATH_FN float run_exponent(const weighted_run *run, float x)
{
    return (x - run->shift) * run->rule.sharpness;
}

MATH_FN float run_weight(const weighted_run *run, float x)
{
    if (run->rule.exponential) return fast_exp(run_exponent(run, x));
    return x < run->rule.floor ? run->rule.floor : x;
}

MATH_FN float run_share(const weighted_run *run, float x)
{
    return run_weight(run, x) / run->total;
}

MATH_FN void run_weigh(weighted_run *run, const tensor *in, work_item item)
{
    run->shift = 0.0f;
    if (run->rule.shifted) {
        float max = -INFINITY;
        TEAM_FOR (item, i, run->count) {
            float x = run_load(run, in, i);
            max = x > max ? x : max;
        }
        run->shift = team_reduce(item, TEAM_MAX, max);
    }
    float sum = 0.0f;
    TEAM_FOR (item, i, run->count) sum += run_weight(run, run_load(run, in, i));
    run->total = run->rule.damping + team_reduce(item, TEAM_SUM, sum);
}

/* The index of the value that the run is shifted by, or -1 if the shift changes no share. */
MATH_FN int run_pivot(const weighted_run *run, const tensor *in, work_item item)
{
    if (!run->rule.shifted || run->rule.damping == 0.0f) return -1;
    int i = item.member;
    while (i < run->count && run_load(run, in, i) != run->shift) i += item.team;
    return (int)-team_reduce(item, TEAM_MAX, (float)-i);
}

/* The gradient at the value x, whose share has the gradient `own`. `mean` adds every share times
 * its gradient. */
MATH_FN float run_gradient(const weighted_run *run, float x, float own, float mean, bool is_pivot)
{
    float slope = run->rule.exponential ? run_weight(run, x) * run->rule.sharpness
                  : x > run->rule.floor ? 1.0f
                                        : 0.0f;
    return (slope * (own - mean) - (is_pivot ? mean * run->rule.damping : 0.0f)) / run->total;
}

MATH_FN weighted_run softmax_channels(const op *o, work_item item, int first, int count)
{
    softmax_kind kind = o->softmax.kind;
    weighted_run run;
    run.rule.exponential = kind != SOFTMAX_RELU;
    run.rule.shifted = kind == SOFTMAX_PLAIN || kind == SOFTMAX_DAMPED_SHIFTED;
    run.rule.floor = 0.0f;
    run.rule.sharpness = kind == SOFTMAX_PLAIN ? 1.0f / o->softmax.temperature : 1.0f;
    run.rule.damping = kind == SOFTMAX_PLAIN ? 0.0f : 1e-4f;
    run.pixel = item.row;
    run.count = count;
    run.channel = first;
    run.along_rows = false;
    run_weigh(&run, &o->in, item);
    return run;
}

MATH_FN weighted_run softmax_run(const op *o, work_item item, int group)
{
    int count = o->in.c / o->softmax.groups;
    return softmax_channels(o, item, group * count, count);
}

/* The last run of a pixel also clears the spare lanes. */
MATH_FN void softmax_finish_run(const op *o, work_item item, int group)
{
    if (group < o->softmax.groups - 1 || item.member) return;
    for (int c = o->out.c; c < tensor_lanes(o->out); c++) element_store(&o->out, item.row, c, 0.0f);
}

MATH_FN work_shape work_by_runs(const op *o)
{
    int groups = o->softmax.groups;
    work_shape shape = {tensor_pixels(o->in), groups, (size_t)(o->in.c / groups)};
    return shape;
}

MATH_FN void softmax_item(const op *o, work_item item)
{
    weighted_run run = softmax_run(o, item, item.across);
    TEAM_FOR (item, i, run.count)
        element_store(&o->out, item.row, run.channel + i,
                      run_share(&run, run_load(&run, &o->in, i)));
    softmax_finish_run(o, item, item.across);
}

MATH_FN void softmax_grad_item(const op *o, work_item item)
{
    weighted_run run = softmax_run(o, item, item.across);
    int pivot = run_pivot(&run, &o->in, item);
    float mean = 0.0f;
    TEAM_FOR (item, i, run.count)
        mean += run_load(&run, &o->grad, i) * run_share(&run, run_load(&run, &o->in, i));
    mean = team_reduce(item, TEAM_SUM, mean);
    TEAM_FOR (item, i, run.count) {
        float x = run_load(&run, &o->in, i), own = run_load(&run, &o->grad, i);
        float gradient = run_gradient(&run, x, own, mean, i == pivot);
        if (tensor_exists(o->addend)) gradient += run_load(&run, &o->addend, i);
        element_store(&o->out, item.row, run.channel + i, gradient);
    }
    softmax_finish_run(o, item, item.across);
}

/* Stores the gradient of one class of a run, and returns its loss. */
MATH_FN float softmax_train_class(const op *o, const weighted_run *run, int i, float truth)
{
    float x = run_load(run, &o->in, i), miss = run_share(run, x) - truth;
    element_store(&o->out, run->pixel, run->channel + i, o->softmax.gain * miss);
    /* Not the logarithm of the share, which may have underflowed. */
    float log_weight = run->rule.exponential ? run_exponent(run, x) : logf(run_weight(run, x));
    float entropy = truth != 0.0f ? logf(run->total) - log_weight : 0.0f;
    return entropy + o->softmax.squares_share * (miss * miss - entropy);
}

MATH_FN void softmax_loss_item(const op *o, work_item item)
{
    float loss = 0.0f;
    for (int group = 0; group < o->softmax.groups; group++) {
        weighted_run run = softmax_run(o, item, group);

        TEAM_FOR (item, i, run.count) {
            float truth = run_load(&run, &o->truth, i);
            loss += softmax_train_class(o, &run, i, truth);
        }
        softmax_finish_run(o, item, group);
    }
    team_report_loss(o, item, loss);
}

MATH_FN weighted_run share_run(const op *o, work_item item)
{
    weighted_run run;
    run.rule.exponential = run.rule.shifted = o->share.kind == SHARE_SOFTMAX;
    run.rule.floor = 0.001f;
    run.rule.sharpness = 1.0f;
    run.rule.damping = 1e-4f;
    run.pixel = 0;
    run.channel = item.across;
    run.count = o->in.w;
    run.along_rows = true;
    run_weigh(&run, &o->in, item);
    return run;
}

MATH_FN work_shape work_by_lanes(const op *o)
{
    work_shape shape = {1, tensor_lanes(o->out), 1};
    return shape;
}

MATH_FN void share_item(const op *o, work_item item)
{
    weighted_run run = share_run(o, item);
    float x = run_load(&run, &o->in, o->share.row);
    float share = o->share.kind == SHARE_PLAIN ? x : run_share(&run, x);
    element_store(&o->out, 0, item.across, item.across < o->out.c ? share : 0.0f);
}

MATH_FN void share_grad_item(const op *o, work_item item)
{
    if (item.across >= o->out.c) return;
    weighted_run run = share_run(o, item);
    int pivot = run_pivot(&run, &o->in, item);
    float grad = element_load(&o->grad, 0, item.across);
    float mean = grad * run_share(&run, run_load(&run, &o->in, o->share.row));
    for (int row = 0; row < run.count; row++) {
        float gradient = row == o->share.row ? grad : 0.0f;
        if (o->share.kind != SHARE_PLAIN)
            gradient =
                run_gradient(&run, run_load(&run, &o->in, row), gradient, mean, row == pivot);
        element_store(&o->out, (size_t)row, item.across, run_load(&run, &o->out, row) + gradient);
    }
}
