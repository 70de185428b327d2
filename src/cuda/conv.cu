/* Which kernel does a convolution. The choice follows from the op's shape and the card alone. */
#include "cuda/conv.cuh"

static bool uses_tensor_cores(const gpu_card &card, const op &o)
{
    return card.tier != TIER_GENERAL && conv_shapes_of(o).out.type != DTYPE_F32 &&
           card.capability >= 80;
}

static bool uses_first_layer_kernel(const gpu_card &card, const op &o)
{
    return conv_first_fits(o) && uses_tensor_cores(card, o);
}

static bool queued_for_hopper([[maybe_unused]] gpu_queue *q, [[maybe_unused]] const op &o)
{
#ifdef BUILT_FOR_SM90A
    if (q->card.capability == 90 && q->card.tier == TIER_BEST)
        return o.kind == OP_CONV_WEIGHT_GRAD ? gpu_conv_sm90_weight_grad(q, o)
                                             : gpu_conv_sm90(q, o);
#endif
    return false;
}

static void convolve_as_matrix_product(gpu_queue *q, const op &o)
{
    if (!uses_tensor_cores(q->card, o))
        conv_general(q, o);
    else if (!queued_for_hopper(q, o))
        conv_mma(q, o);
}

bool gpu_conv_reads_narrow(const gpu_card &card, const op &conv)
{
    return uses_first_layer_kernel(card, conv);
}

bool gpu_conv_pools(const gpu_card &card, const op &conv)
{
    gpu_queue trial = {card};
    trial.dry_run = true;
    return queued_for_hopper(&trial, conv);
}

bool gpu_conv_fuses_norm_grad(const gpu_card &card, const op &weight_grad)
{
    return uses_first_layer_kernel(card, weight_grad) && conv_first_norm_grad_fits(weight_grad);
}

bool gpu_conv_with_sums(gpu_queue *q, const op &data_grad)
{
    return queued_for_hopper(q, data_grad);
}

void gpu_conv(gpu_queue *q, const op &o)
{
    if (tensor_exists(o.pooled))
        gpu_check(&q->status, queued_for_hopper(q, o) ? cudaSuccess : cudaErrorNotSupported);
    else if (o.kind == OP_CONV_WEIGHT_GRAD && tensor_exists(o.stats))
        conv_first_norm_grad(q, o);
    else if (uses_first_layer_kernel(q->card, o))
        conv_first(q, o);
    else if (conv_vectors_fit(o))
        conv_vectors(q, o);
    else if (conv_depthwise_fits(o))
        conv_depthwise(q, o);
    else
        conv_with_wide_groups(q, o, convolve_as_matrix_product);
}
