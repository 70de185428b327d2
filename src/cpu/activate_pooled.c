/* Activation with pooling, as the ops that it stands for. Only a GPU gains by the fusion; this lets
 * a CPU run the same plan. */
#include "cpu/kernels.h"

static tensor scratch_like(cpu_queue *q, tensor t)
{
    t.stride = ROUND_UP(t.c, PACK);
    t.data = cpu_scratch(q, tensor_pixels(t) * (size_t)t.stride, sizeof(float));
    return t;
}

static void forward(cpu_queue *q, const op *o, tensor y)
{
    q->kernels->pool(q, &(op){OP_POOL, .out = o->pooled, .in = y, .pool = o->pool});
    copy_settings kept = {.from = o->kept_from, .count = o->out.c};
    if (tensor_exists(o->out))
        q->kernels->copy(q, &(op){OP_COPY, .out = o->out, .in = y, .copy = kept});
}

static void backward(cpu_queue *q, const op *o, tensor y)
{
    tensor dy = scratch_like(q, y);
    q->kernels->pool_grad(
        q, &(op){OP_POOL_GRAD, .out = dy, .in = y, .grad = o->pooled, .pool = o->pool});
    copy_settings kept = {.to = o->kept_from, .count = o->grad.c};
    if (tensor_exists(o->grad))
        q->kernels->copy(q, &(op){OP_COPY, .out = dy, .in = o->grad, .addend = dy, .copy = kept});
    op plain = *o;
    plain.grad = dy;
    q->kernels->activate_grad(q, &plain);
}

void cpu_activate_pooled(cpu_queue *q, const op *o)
{
    tensor y = scratch_like(q, o->in);
    q->kernels->activate(q, &(op){OP_ACTIVATE, .out = y, .in = o->in, .stats = o->stats,
                                  .activation = o->activation});
    (o->kind == OP_ACTIVATE ? forward : backward)(q, o, y);
}
