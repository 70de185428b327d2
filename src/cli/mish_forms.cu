/* The forms of mish_forms.h on a GPU: a thread takes one float, or four in 16-byte accesses. */
#include "cli/mish_forms.h"

#include "cuda/lane_run.cuh"

#include <cuda_runtime.h>

enum { THREADS = 256 };

template <float FORM(float), int N>
static __global__ void form_kernel(mish_arrays arrays)
{
    size_t i = (size_t)blockIdx.x * THREADS + threadIdx.x;
    if (i >= arrays.count / N) return;
    lane_run<float, N> x = reinterpret_cast<const lane_run<float, N> *>(arrays.x)[i];
    lane_run<float, N> gradient = reinterpret_cast<const lane_run<float, N> *>(arrays.dy)[i];
#pragma unroll
    for (int lane = 0; lane < N; lane++) gradient.lane[lane] *= FORM(x.lane[lane]);
    reinterpret_cast<lane_run<float, N> *>(arrays.dx)[i] = gradient;
}

bool mish_run_on_gpu(mish_arrays arrays, int form, bool vectorised, int times, error *err)
{
#define KERNELS(name, function) {form_kernel<function, 1>, form_kernel<function, MISH_VECTOR>},
    void (*const kernels[MISH_FORM_COUNT][2])(mish_arrays) = {MISH_FORMS(KERNELS)};
    auto blocks = (unsigned)DIVIDE_UP(arrays.count / (vectorised ? MISH_VECTOR : 1), THREADS);
    void *arguments[] = {&arrays};
    cudaError_t status = cudaSuccess;
    for (int i = 0; i < times && status == cudaSuccess; i++)
        status = cudaLaunchKernel(kernels[form][vectorised], blocks, THREADS, arguments);
    if (status == cudaSuccess) status = cudaDeviceSynchronize();
    return status == cudaSuccess ||
           error_set(err, "the GPU failed: %s", cudaGetErrorString(status));
}
