/* Which host function queues each op. */
#include "cuda/ops.cuh"

static void data_grad(gpu_queue *q, const op &o)
{
    if (tensor_exists(o.terms) && gpu_conv_with_sums(q, o)) return;
    gpu_conv(q, op_without_sums(&o));
    if (tensor_exists(o.terms)) gpu_norm_sums(q, op_sums_of(&o));
}

void gpu_op(gpu_queue *q, const op &o)
{
    if (tensor_exists(o.pooled) && o.kind != OP_CONV) return gpu_activate_pooled(q, o);
    switch (o.kind) {
    case OP_CONV:
    case OP_CONV_WEIGHT_GRAD: gpu_conv(q, o); break;
    case OP_CONV_DATA_GRAD: data_grad(q, o); break;
    case OP_NORM_SUMS: gpu_norm_sums(q, o); break;
    case OP_MOMENTS: gpu_moments(q, o, o.in); break;
    case OP_ACTIVATE: gpu_activate(q, o); break;
    case OP_ACTIVATE_GRAD: gpu_activate_grad(q, o); break;
    case OP_POOL:
    case OP_POOL_GRAD: gpu_pool(q, o); break;
    case OP_CORRELATE:
    case OP_CORRELATE_COORDS_GRAD: gpu_correlate(q, o); break;
    case OP_CORRELATE_FIRST_GRAD: gpu_correlate_first_grad(q, o); break;
    case OP_CORRELATE_SECOND_GRAD: gpu_correlate_second_grad(q, o); break;
    case OP_VOLUME_POOL:
    case OP_VOLUME_POOL_GRAD:
        if (!gpu_pool_cubes(q, o)) gpu_portable(q, o);
        break;
    case OP_MULTIPLY:
    case OP_MULTIPLY_GRAD:
        if (!gpu_gate(q, o)) gpu_portable(q, o);
        break;
    case OP_COPY:
        if (!gpu_copy_packs(q, o)) gpu_portable(q, o);
        break;
    case OP_YOLO:
    case OP_YOLO_LOSS:
    case OP_DECODE:
    case OP_SUPPRESS: gpu_detect(q, o); break;
    case OP_SAMPLE: gpu_sample(q, o); break;
    case OP_UPDATE: gpu_update(q, o); break;
    case OP_SUM_RANKS: op_sum_over_ranks(&o, q->stream); break;
    default: gpu_portable(q, o); break;
    }
}
