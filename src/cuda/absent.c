/* Takes the place of this folder in a build for the CPU alone. */
#include "cuda/gpu.h"

bool gpu_built_in(void)
{
    return false;
}

int gpu_count(void)
{
    return 0;
}

device *gpu_open(int ordinal, conv_tier tier, error *err)
{
    (void)ordinal;
    (void)tier;
    error_set(err, "this program was built without CUDA\n  fix: use the CPU, or install the CUDA "
                   "toolkit and run make again");
    return NULL;
}

void *gpu_stream(device *d)
{
    (void)d;
    return NULL;
}
