/* Adds up the partial results of a split reduction. A block takes a run of float4 columns (x) and
 * deals the parts out over its rows (y). With few columns the rows are many, so that the GPU is
 * full and no thread waits for a long chain of loads. Bound by L2, or by latency. */
#include "cuda/ops.cuh"
#include "cuda/pack.cuh"

enum { THREADS = 256, LOADS_IN_FLIGHT = 4 };

static __device__ __forceinline__ float4 operator+(float4 a, float4 b)
{
    return make_float4(a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w);
}

/* Block (column run, slice, set) sums one slice of one set's parts into out[set][slice]. */
static __global__ void __launch_bounds__(THREADS)
    add_partials_kernel(float4 *out, const float4 *partials, int parts, size_t columns,
                        bool accumulate)
{
    __shared__ float4 staged[THREADS];
    await_previous_kernel();
    size_t column = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    bool inside = column < columns, stores = inside && threadIdx.y == 0;
    partials += (size_t)blockIdx.z * parts * columns + column;
    out += (size_t)(blockIdx.z * gridDim.y + blockIdx.y) * columns + column;

    float4 before = stores && accumulate ? *out : float4{}, sum = {};
    int step = gridDim.y * blockDim.y;
    for (int part = blockIdx.y * blockDim.y + threadIdx.y; inside && part < parts;
         part += LOADS_IN_FLIGHT * step) {
        float4 v[LOADS_IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < LOADS_IN_FLIGHT; i++)
            v[i] = part + i * step < parts ? partials[(part + i * step) * columns] : float4{};
#pragma unroll
        for (int i = 0; i < LOADS_IN_FLIGHT; i++) sum = sum + v[i];
    }

    float4 *mine = &staged[threadIdx.y * blockDim.x + threadIdx.x];
    for (uint32_t half = blockDim.y / 2; half > 0; half /= 2) {
        if (threadIdx.y >= half && threadIdx.y < 2 * half) *mine = sum;
        __syncthreads();
        if (threadIdx.y < half) sum = sum + mine[half * blockDim.x];
    }
    if (stores) *out = before + sum;
}

static void add_partials(gpu_queue *q, float *out, const float *partials, int sets, int slices,
                         int parts, size_t count, bool accumulate)
{
    size_t columns = count / 4, wanted_threads = (size_t)q->card.multiprocessors * 2048;
    int rows = 1;
    while (rows < THREADS / 4 && rows * slices * LOADS_IN_FLIGHT < parts &&
           (columns * sets * slices * rows < wanted_threads || (size_t)(THREADS / rows) > columns))
        rows *= 2;
    size_t width = THREADS / rows;
    launch_shape shape = {dim3((unsigned)DIVIDE_UP(columns, width), slices, sets),
                          dim3((unsigned)width, rows)};
    queue_launch(q, "add partials", add_partials_kernel, shape, reinterpret_cast<float4 *>(out),
                 reinterpret_cast<const float4 *>(partials), parts, columns, accumulate);
}

void gpu_add_partials(gpu_queue *q, float *total, const float *partials, int parts, size_t count)
{
    add_partials(q, total, partials, 1, 1, parts, count, true);
}

const float *gpu_fold_partials(gpu_queue *q, const float *partials, int *parts, int groups,
                               int lanes)
{
    /* Past this many parts, one block takes longer over them than a launch for the whole GPU. */
    enum { PARTS_FOR_ONE_BLOCK = 1536, FOLDED_PARTS = 128, FEWEST_SLICES = 8 };
    int slices = MAX(FOLDED_PARTS / groups, FEWEST_SLICES);
    if ((size_t)groups * *parts <= PARTS_FOR_ONE_BLOCK || *parts <= 2 * slices) return partials;
    size_t count = 2 * (size_t)lanes;
    float *folded = queue_scratch<float>(q, count * groups * slices);
    add_partials(q, folded, partials, groups, slices, *parts, count, false);
    *parts = slices;
    return folded;
}
