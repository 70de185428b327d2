/* Times kernels with the GPU's own clock. Events would add microseconds to each, and put a stop to
 * early launches. */
#pragma once

#include "cuda/queue.cuh"

struct gpu_trace {
    kernel_time *times;
    int count, capacity;
    int op;           /* being queued */
    uint64_t *stamps; /* on the device */
};

cudaError_t trace_open(gpu_trace *trace, kernel_time *times, int capacity);

/* Makes the queue report its kernels to `trace`. */
void trace_start(gpu_queue *q, gpu_trace *trace);
void trace_kernel(gpu_queue *q, const char *name);

/* Fills in the seconds. The traced work must be done. */
cudaError_t trace_close(gpu_trace *trace);
