/* A convolution and its gradients: the choice of a kernel. It goes by the shape of one image, so an
 * image's result depends neither on the batch nor on the threads. */
#include "cpu/sweep.h"

static bool is_piecewise_linear(activation kind)
{
    return kind == ACTIVATION_LINEAR || kind == ACTIVATION_LEAKY || kind == ACTIVATION_REVLEAKY ||
           kind == ACTIVATION_RELU || kind == ACTIVATION_RELIE;
}

static outlet outlet_into(const tensor *t, int first, int count, float slope)
{
    return (outlet){tensor_exists(*t) ? cpu_at(t, 0, first) : NULL, .stride = (size_t)t->stride,
                    .count = count, .slope = slope};
}

result_store cpu_result_store(const op *o, int first, int count)
{
    bool bends = is_piecewise_linear(o->activation);
    bool is_last = first + count == MAX(o->out.c, o->pooled.c);
    float slope = bends ? activation_slope(o->activation, -1.0f) : 1.0f;
    result_store store = {
        .to = outlet_into(&o->out, first, count, slope),
        .pooled = outlet_into(&o->pooled, first, count, slope),
        .row_pixels = 2 * o->pooled.w,
        .activation = bends ? ACTIVATION_LINEAR : o->activation,
        .whole_packs = first % PACK == 0 && (count % PACK == 0 || is_last),
        .spare_lanes = is_last ? ROUND_UP(first + count, PACK) - (first + count) : 0,
    };
    if (tensor_exists(o->addend)) store.to.addend = cpu_at(&o->addend, 0, first);
    store.to.addend_stride = (size_t)o->addend.stride;
    store.by_outlet_alone = bends && store.whole_packs && !store.pooled.out;
    return store;
}

static void run_sweep(cpu_queue *q, sweep s, const op *o)
{
    if (sweep_suits_depthwise(&s)) {
        sweep_depthwise(q, &s, o);
    } else if (sweep_suits_winograd(&s)) {
        sweep_set_layout(&s, sweep_winograd_layout(&s));
        sweep_by_winograd(q, &s, o);
    } else {
        sweep_directly(q, &s, o);
    }
}

weight_layout cpu_conv_layout(const cpu_kernels *kernels, const op *o)
{
    sweep s = sweep_forward(kernels, o);
    if (sweep_suits_depthwise(&s)) return (weight_layout){0};
    weight_layout layout = sweep_suits_winograd(&s) ? sweep_winograd_layout(&s) : s.layout;
    return s.groups == 1 || s.columns % layout.panel == 0 ? layout : (weight_layout){0};
}

void cpu_conv(cpu_queue *q, const op *o)
{
    run_sweep(q, sweep_forward(q->kernels, o), o);
    if (!tensor_exists(o->stats)) return;
    op moments = {.kind = OP_MOMENTS, .in = o->out, .stats = o->stats, .norm = o->norm};
    q->kernels->moments(q, &moments);
}

void cpu_conv_data_grad(cpu_queue *q, const op *o)
{
    const window *w = &o->conv.window;
    for (int y = 0; y < MIN(w->y.stride, o->out.h); y++)
        for (int x = 0; x < MIN(w->x.stride, o->out.w); x++)
            run_sweep(q, sweep_backward(q->kernels, o, y, x), o);
}

void cpu_conv_weight_grad(cpu_queue *q, const op *o)
{
    sweep s = sweep_forward(q->kernels, o);
    (sweep_suits_winograd_grad(&s) ? sweep_winograd_grad : sweep_direct_grad)(q, &s, o);
}
