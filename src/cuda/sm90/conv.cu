#include "cuda/ops.cuh"

bool gpu_conv_sm90(gpu_queue *, const op &)
{
    return false;
}
