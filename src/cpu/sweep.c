#include "cpu/sweep.h"

static int width_step(const sweep *s)
{
    return MAX(s->kernels->vector_lanes, PACK);
}

void sweep_set_layout(sweep *s, weight_layout layout)
{
    s->layout = layout;
    s->panels = s->groups * DIVIDE_UP(s->columns, layout.panel);
}

static void set_channels(sweep *s, int groups)
{
    s->depthwise = groups > 1 && groups == s->source->c && groups == s->target.c;
    s->groups = s->depthwise ? 1 : groups;
    s->channels = s->source->c / groups;
    s->columns = s->target.c / s->groups;
    s->depth = s->y.taps * s->x.taps * s->channels;
    if (s->columns <= PACK) s->kernels = s->kernels->narrow;
    int even_share = DIVIDE_UP(s->columns, DIVIDE_UP(s->columns, s->kernels->panel_lanes));
    sweep_set_layout(s, (weight_layout){.panel = ROUND_UP(even_share, width_step(s))});
}

static sweep_axis forward_axis(window_axis axis, int outputs)
{
    return (sweep_axis){
        .count = outputs,
        .origin = -axis.padding,
        .step = axis.stride,
        .taps = axis.size,
        .tap_step = axis.dilation,
        .weight_step = 1,
        .target_step = 1,
    };
}

sweep sweep_forward(const cpu_kernels *kernels, const op *o)
{
    sweep s = {kernels, &o->in, .target = o->kind == OP_CONV ? o->out : o->grad};
    if (!tensor_exists(s.target))
        s.target = (tensor){NULL, o->pooled.n, 2 * o->pooled.h, 2 * o->pooled.w, .c = o->pooled.c};
    s.y = forward_axis(o->conv.window.y, s.target.h);
    s.x = forward_axis(o->conv.window.x, s.target.w);
    set_channels(&s, o->conv.groups);
    return s;
}

/* The inputs phase, phase + stride, ... are all read by the same taps, which are evenly spaced. So
 * their gradient is a convolution of stride 1 over the output's, with those taps reversed. */
static sweep_axis backward_axis(window_axis axis, int inputs, int phase)
{
    sweep_axis result = {
        .count = DIVIDE_UP(inputs - phase, axis.stride),
        .step = 1,
        .first_target = phase,
        .target_step = axis.stride,
    };
    for (int tap = axis.size - 1; tap >= 0; tap--) {
        int distance = phase + axis.padding - tap * axis.dilation;
        if (distance % axis.stride) continue;
        if (result.taps == 0) {
            result.first_weight = tap;
            result.origin = distance / axis.stride;
        } else if (result.taps == 1) {
            result.weight_step = tap - result.first_weight;
            result.tap_step = distance / axis.stride - result.origin;
        }
        result.taps++;
    }
    return result;
}

sweep sweep_backward(const cpu_kernels *kernels, const op *o, int y, int x)
{
    sweep s = {kernels, &o->grad, o->out, .y = backward_axis(o->conv.window.y, o->out.h, y),
               .x = backward_axis(o->conv.window.x, o->out.w, x)};
    set_channels(&s, o->conv.groups);
    return s;
}

panel sweep_panel(const sweep *s, int index)
{
    int per_group = s->panels / s->groups;
    panel p = {.group = index / per_group, .first = index % per_group * s->layout.panel};
    p.target_channel = p.group * s->columns + p.first;
    p.source_channel = s->depthwise ? p.first : p.group * s->channels;
    p.count = MIN(s->layout.panel, s->columns - p.first);
    p.width = ROUND_UP(p.count, width_step(s));
    return p;
}

void sweep_copy_panel(const sweep *s, float *to, const panel *p, const tensor *t, size_t pixel,
                      int rows)
{
    int count = MIN(p->width, tensor_lanes(*t) - p->target_channel);
    s->kernels->copy_rows(to, (size_t)p->width, cpu_at(t, pixel, p->target_channel),
                          (size_t)t->stride, rows, count);
}
