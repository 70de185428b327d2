/* OP_CONV and OP_CONV_DATA_GRAD in one form, so that the same kernels do both.
 *
 * With a stride of s, a pixel of the data gradient is reached by only some of the taps, and which
 * ones depends on its coordinates modulo s. The pixels that agree in this are a phase. Each phase
 * is an ordinary convolution of `grad` with stride 1 and its own taps, whose results land s pixels
 * apart, so no product is wasted on a zero. A forward convolution is a single phase.
 *
 * A data gradient sums over the weights' output channels, and yields their input channels. */
#pragma once

#include "graph/op.h"

#include <numeric>

/* For each i < count, the result at out_first + i * out_step is the sum over t < taps of
 *     source[in_first + i * in_step + t * in_dilation] * weights[tap_first + t * tap_step],
 * where the source is 0 outside the image. Only in_first and tap_step can be negative. `count` may
 * be 0. So may `taps`, and the phase's pixels must then be written all the same. */
struct phase_axis {
    int count, out_first, out_step;
    int in_first, in_step, in_dilation;
    int taps, tap_first, tap_step;
};

struct conv_phase {
    phase_axis y, x;
};

inline phase_axis phase_axis_forward(window_axis w, int out_size)
{
    return {out_size, 0, 1, -w.padding, w.stride, w.dilation, w.size, 0, 1};
}

/* The taps run from last to first, so that the source is read in rising order. */
inline phase_axis phase_axis_backward(window_axis w, int out_size, int phase)
{
    int common = std::gcd(w.stride, w.dilation), period = w.stride / common;
    int count = DIVIDE_UP(out_size - phase, w.stride);
    phase_axis axis = {count, phase, w.stride, 0, 1, w.dilation / common, 0, 0, -period};
    for (int tap = 0; tap < w.size; tap++) {
        int reach = phase + w.padding - tap * w.dilation;
        if (reach % w.stride != 0) continue;
        axis.taps++;
        axis.tap_first = tap;
        axis.in_first = reach / w.stride;
    }
    return axis;
}

inline int conv_phase_count(const op &o)
{
    const window &w = o.conv.window;
    return o.kind == OP_CONV_DATA_GRAD ? w.y.stride * w.x.stride : 1;
}

/* Phase 0 has the most pixels. A weight gradient has the phase of its forward convolution. */
inline conv_phase conv_phase_at(const op &o, int index)
{
    const window &w = o.conv.window;
    const tensor &results = o.kind == OP_CONV ? o.out : o.grad;
    if (o.kind != OP_CONV_DATA_GRAD)
        return {phase_axis_forward(w.y, results.h), phase_axis_forward(w.x, results.w)};
    return {phase_axis_backward(w.y, o.out.h, index / w.x.stride),
            phase_axis_backward(w.x, o.out.w, index % w.x.stride)};
}

/* The tensor that the window slides over. */
inline const tensor &conv_source(const op &o)
{
    return o.kind == OP_CONV_DATA_GRAD ? o.grad : o.in;
}

/* The three tensors of the forward convolution, or their gradients, whichever the op has. */
struct conv_shapes {
    const tensor &in, &weights, &out;
};

inline conv_shapes conv_shapes_of(const op &o)
{
    return {o.kind == OP_CONV_DATA_GRAD ? o.out : o.in,
            o.kind == OP_CONV_WEIGHT_GRAD ? o.out : o.weights, o.kind == OP_CONV ? o.out : o.grad};
}
