/* A one-thread kernel reads the clock after each real one. A run of them at the start measures
 * what one costs, so that a kernel is charged with its own time and its own launch. */
#include "cuda/trace.cuh"

enum { WARM_UP_STAMPS = 16, MEASURED_STAMPS = 32, LEADING = WARM_UP_STAMPS + MEASURED_STAMPS };

/* Lets the next kernel start first, as it would if the stamp were not there. */
static __global__ void stamp_kernel(uint64_t *stamp)
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
    await_previous_kernel();
    uint64_t nanoseconds;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds)::"memory");
    *stamp = nanoseconds;
}

static void queue_stamp(gpu_queue *q, int index)
{
    gpu_trace *trace = q->trace;
    q->trace = nullptr;
    queue_launch(q, "stamp", stamp_kernel, {1, 1}, trace->stamps + index);
    q->trace = trace;
}

void trace_start(gpu_queue *q, gpu_trace *trace)
{
    q->trace = trace;
    for (int i = 0; i <= LEADING; i++) queue_stamp(q, i);
}

void trace_kernel(gpu_queue *q, const char *name)
{
    gpu_trace *trace = q->trace;
    if (trace->count == trace->capacity) return;
    trace->times[trace->count++] = {trace->op, name, 0};
    queue_stamp(q, LEADING + trace->count);
}

cudaError_t trace_open(gpu_trace *trace, kernel_time *times, int capacity)
{
    *trace = {};
    trace->times = times;
    trace->capacity = capacity;
    return cudaMalloc(&trace->stamps, (LEADING + 1 + (size_t)capacity) * sizeof(uint64_t));
}

cudaError_t trace_close(gpu_trace *trace)
{
    size_t bytes = (LEADING + 1 + (size_t)trace->count) * sizeof(uint64_t);
    auto *stamps = static_cast<uint64_t *>(malloc(bytes));
    cudaError_t status = stamps ? cudaMemcpy(stamps, trace->stamps, bytes, cudaMemcpyDeviceToHost)
                                : cudaErrorMemoryAllocation;
    if (status == cudaSuccess) {
        double overhead = (double)(stamps[LEADING] - stamps[WARM_UP_STAMPS]) / MEASURED_STAMPS;
        for (int i = 0; i < trace->count; i++) {
            double interval = (double)(stamps[LEADING + i + 1] - stamps[LEADING + i]);
            trace->times[i].seconds = 1e-9 * MAX(interval - overhead, 0.0);
        }
    }
    free(stamps);
    cudaFree(trace->stamps);
    return status;
}
