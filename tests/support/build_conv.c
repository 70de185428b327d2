#include "builders.h"

static window_axis odd_axis(trial *t)
{
    window_axis axis = {.size = TRIAL_PICK(t, 1, 1, 2, 3, 3, 3, 5, 7)};
    axis.stride = TRIAL_PICK(t, 1, 1, 1, 2, 2, 3);
    axis.dilation = axis.size > 1 ? TRIAL_PICK(t, 1, 1, 1, 2, 3) : 1;
    axis.padding =
        axis.dilation * TRIAL_PICK(t, axis.size / 2, axis.size / 2, 0, axis.size / 2 + 1);
    return axis;
}

static int odd_length(trial *t, window_axis axis, int most)
{
    int least = axis.dilation * (axis.size - 1) + 1 - 2 * axis.padding;
    return MAX(least, 1) + trial_between(t, 0, most);
}

conv_shape odd_conv_shape(trial *t, int number)
{
    enum { PLAIN, GROUPED, DEPTHWISE, WIDE, IMAGE, CONNECTED, FAMILIES };
    conv_shape s = {.n = trial_between(t, 1, 4), .conv.groups = 1};
    window *w = &s.conv.window;
    w->y = odd_axis(t);
    w->x = trial_chance(t, 3) ? odd_axis(t) : w->y;
    s.h = odd_length(t, w->y, 2 + number / 6);
    s.w = odd_length(t, w->x, 3 + number / 5);
    s.inputs = trial_between(t, 1, 19);
    s.filters = trial_between(t, 1, 21);
    switch (number % FAMILIES) {
    case GROUPED:
        s.conv.groups = trial_between(t, 2, 4);
        s.inputs = s.conv.groups * TRIAL_PICK(t, 2, 3, 8, 16);
        s.filters = s.conv.groups * TRIAL_PICK(t, 1, 5, 8, 16);
        break;
    case DEPTHWISE:
        s.inputs = s.conv.groups = TRIAL_PICK(t, 3, 5, 8, 13, 24, 40);
        s.filters = s.inputs * TRIAL_PICK(t, 1, 1, 1, 2);
        break;
    case WIDE:
        s.inputs = TRIAL_PICK(t, 16, 24, 32, 40, 64, 67, 72);
        s.filters = TRIAL_PICK(t, 16, 24, 32, 33, 64, 72, 136);
        break;
    case IMAGE: s.inputs = trial_between(t, 1, NARROW_PACK); break;
    case CONNECTED:
        s.h = trial_between(t, 1, 9);
        s.w = trial_between(t, 1, 11);
        *w = (window){{s.h, 1, 1, 0}, {s.w, 1, 1, 0}};
        break;
    default: break;
    }
    return s;
}

/* Returns false if the map cannot be pooled, or the device does not do that in a convolution. */
static bool add_pooling(trial *t, tensor out, device *d)
{
    op pooling = t->op;
    pooling.out = out;
    pooling.pooled = trial_dense(out.type, out.n, out.h / 2, out.w / 2, out.c);
    if (out.h % 2 || out.w % 2 || !d || !d->pools_in_conv || !d->pools_in_conv(d, &pooling))
        return false;
    trial_output(t, &t->op.pooled, trial_view(t, pooling.pooled));
    if (trial_chance(t, 2)) trial_output(t, &t->op.out, trial_view(t, out));
    return true;
}

static void add_epilogue(trial *t, int number, tensor out, device *d)
{
    op *o = &t->op;
    if ((number + number / 6) % 2) {
        trial_output(t, &o->out, trial_view(t, out));
        trial_norm(t, random_divisor(t, out.n), out.c);
        return;
    }
    if (!trial_chance(t, 2) || !add_pooling(t, out, d)) trial_sum_output(t, out);
    if (!trial_chance(t, 4))
        trial_input(t, &o->bias, trial_dense(DTYPE_F32, 1, 1, 1, out.c), -1, 1);
    int any = trial_between(t, 0, ACTIVATION_COUNT - 1);
    o->activation = TRIAL_PICK(t, ACTIVATION_LINEAR, ACTIVATION_LEAKY, ACTIVATION_MISH, any);
}

/* All of them, or a run such as one part of a concatenation. */
static void add_summed_channels(trial *t, tensor out)
{
    int packs = DIVIDE_UP(out.c, PACK), first = 0, end = packs;
    if (trial_chance(t, 2)) {
        first = TRIAL_PICK(t, 0, packs / 2, trial_between(t, 0, packs - 1));
        end = TRIAL_PICK(t, packs, MAX(packs / 2, first + 1), trial_between(t, first + 1, packs));
    }
    t->op.summed_from = first * PACK;
    add_norm_sums(t,
                  trial_dense(t->type, out.n, out.h, out.w, MIN(end * PACK, out.c) - first * PACK));
}

void build_conv_of(trial *t, int number, conv_shape s, device *d)
{
    op *o = &t->op;
    window w = s.conv.window;
    tensor in = trial_dense(t->type, s.n, s.h, s.w, s.inputs);
    tensor weights = trial_dense(t->type, w.y.size, w.x.size, s.inputs / s.conv.groups, s.filters);
    tensor out =
        trial_dense(t->type, s.n, window_outputs(w.y, s.h), window_outputs(w.x, s.w), s.filters);
    op forward = {.kind = OP_CONV, .out = out, .in = in, .weights = weights, .conv = s.conv};
    tensor stored_in = trial_view(t, in);
    if (d && in.c <= NARROW_PACK && d->reads_narrow(d, &forward)) stored_in.stride = NARROW_PACK;
    double weight_limit = 3 / sqrt((double)tensor_pixels(weights));

    o->conv = s.conv;
    if (o->kind != OP_CONV) trial_input(t, &o->grad, trial_view(t, out), -1, 1);
    if (o->kind != OP_CONV_DATA_GRAD) trial_input(t, &o->in, stored_in, -1, 2);
    if (o->kind != OP_CONV_WEIGHT_GRAD)
        trial_input(t, &o->weights, weights, -weight_limit, weight_limit);

    weights.type = DTYPE_F32;
    if (o->kind == OP_CONV)
        add_epilogue(t, number, out, d);
    else if (o->kind == OP_CONV_DATA_GRAD)
        trial_sum_output(t, in);
    else
        trial_input(t, &o->out, weights, -2, 2);
    if (d && o->kind == OP_CONV_DATA_GRAD && (number + number / 6) % 2) add_summed_channels(t, in);
}
