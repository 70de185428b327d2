/* Launching a kernel. */
#include "cuda/queue.cuh"
#include "cuda/trace.cuh"

/* The limit belongs to the kernel, not to one launch, so it is set to the most that can be had. */
static void allow_large_shared_memory(gpu_queue *q, const void *kernel)
{
    cudaFuncAttributes attributes;
    if (!gpu_check(&q->status, cudaFuncGetAttributes(&attributes, kernel))) return;
    int most = (int)(q->card.shared_bytes - attributes.sharedSizeBytes);
    if (attributes.maxDynamicSharedSizeBytes >= most) return;
    gpu_check(&q->status,
              cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, most));
}

void queue_launch_untyped(gpu_queue *q, const char *name, const void *kernel, launch_shape shape,
                          void **arguments)
{
    if (q->dry_run || q->status != cudaSuccess) return;
    if (shape.shared_bytes > 0) allow_large_shared_memory(q, kernel);

    cudaLaunchAttribute attributes[2] = {};
    unsigned count = 0;
    if (shape.cluster > 1) {
        attributes[count].id = cudaLaunchAttributeClusterDimension;
        attributes[count++].val.clusterDim = {1, 1, shape.cluster};
    }
    if (q->card.launches_early && !q->joined) {
        attributes[count].id = cudaLaunchAttributeProgrammaticStreamSerialization;
        attributes[count++].val.programmaticStreamSerializationAllowed = 1;
    }
    q->joined = false;

    cudaLaunchConfig_t config = {shape.grid, shape.block, shape.shared_bytes,
                                 q->stream,  attributes,  count};
    if (!gpu_check(&q->status, cudaLaunchKernelExC(&config, kernel, arguments))) {
        q->failed_kernel = name;
        return;
    }
    if (q->trace) trace_kernel(q, name);
}
