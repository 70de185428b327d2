#include "cuda/ops.cuh"

bool gpu_conv_sm90_weight_grad(gpu_queue *, const op &)
{
    return false;
}
