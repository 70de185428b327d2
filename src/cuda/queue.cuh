/* How an op puts its kernels on the GPU. Each op has one host function. It runs once as a dry run,
 * which launches nothing and only measures scratch memory, and again to record a CUDA graph. */
#pragma once

#include "graph/device.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <tuple>

struct gpu_card {
    int capability; /* 90 for an H100; lower than the card's if the code was built for an older one
                     */
    int multiprocessors;
    size_t shared_bytes; /* the most that one block may have */
    size_t l2_bytes;
    conv_tier tier;
    bool launches_early; /* see await_previous_kernel */
};

struct gpu_queue {
    gpu_card card;
    bool dry_run; /* the op's tensors have no data */
    cudaStream_t stream;
    bool joined;        /* the next kernel also waits for another stream */
    cudaError_t status; /* the first failure */
    const char *failed_kernel;
    const void *settled_weights; /* no earlier kernel writes them or their bias, so both may be read
                                    early */
    tensor next_weights;         /* of a later op, worth fetching into L2 */
    char *scratch;
    size_t scratch_used;
    struct gpu_trace *trace; /* set while profiling */
};

/* Keeps the first failure in `status`, and returns whether the call succeeded. */
static inline bool gpu_check(cudaError_t *status, cudaError_t result)
{
    if (*status == cudaSuccess) *status = result;
    return result == cudaSuccess;
}

/* Memory that lasts until the op ends. */
template <class T>
T *queue_scratch(gpu_queue *q, size_t count)
{
    size_t offset = q->scratch_used;
    q->scratch_used += ROUND_UP(count * sizeof(T), 256);
    return q->dry_run ? nullptr : reinterpret_cast<T *>(q->scratch + offset);
}

struct launch_shape {
    dim3 grid, block;
    size_t shared_bytes = 0;
    unsigned cluster = 1; /* blocks along z */
};

void queue_launch_untyped(gpu_queue *q, const char *name, const void *kernel, launch_shape shape,
                          void **arguments);

/* `name` is a literal, shown by `bench --layers`. */
template <class... Parameters, class... Arguments>
void queue_launch(gpu_queue *q, const char *name, void (*kernel)(Parameters...), launch_shape shape,
                  const Arguments &...arguments)
{
    std::tuple<Parameters...> converted(arguments...);
    std::apply(
        [&](auto &...each) {
            void *pointers[] = {&each...};
            queue_launch_untyped(q, name, reinterpret_cast<const void *>(kernel), shape, pointers);
        },
        converted);
}

/* From Hopper on, a kernel is launched while the one before it still runs. Every thread of every
 * kernel calls this before it touches global memory or returns. */
static __device__ __forceinline__ void await_previous_kernel()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/* These call body(T{}) with the element type T. */
template <class Body>
void with_16_bit_type(dtype type, Body body)
{
    if (type == DTYPE_F16)
        body(__half{});
    else
        body(__nv_bfloat16{});
}

template <class Body>
void with_element_type(dtype type, Body body)
{
    if (type == DTYPE_F32)
        body(float{});
    else
        with_16_bit_type(type, body);
}
