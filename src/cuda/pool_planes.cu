/* Max pooling with a stride of 1 on small maps, as in an SPP block. A block holds a pack or two of
 * a whole image in shared memory, whose bandwidth is the limit, and goes along the rows and then
 * down the columns. The values stay in 16 bits, two to an instruction. */
#include "cuda/ops.cuh"
#include "cuda/pack.cuh"
#include "graph/windows.h"

enum { THREADS = 512, MOST_SHARED_BYTES = 48 << 10 };

/* Passes NaN on. */
template <class T>
static __device__ __forceinline__ pack<T> largest(const pack<T> *cells, interval range, int step)
{
    using pair = std::conditional_t<std::is_same_v<T, __half>, __half2, __nv_bfloat162>;
    pack<T> best = pack_of<T>(-INFINITY);
#if __CUDA_ARCH__ >= 800
#pragma unroll 4
    for (int i = range.first; i < range.end; i++) {
        pack<T> cell = cells[i * step];
#pragma unroll
        for (int k = 0; k < PACK / 2; k++) {
            pair &kept = reinterpret_cast<pair &>(best.pair[k]);
            kept = __hmax2_nan(kept, reinterpret_cast<pair &>(cell.pair[k]));
        }
    }
#endif
    return best;
}

/* The block is packs by pixels, and the grid is images by runs of packs. */
template <class T>
static __global__ void __launch_bounds__(THREADS)
    plane_kernel(const __grid_constant__ op o, divisor width)
{
    extern __shared__ uint4 planes[];
    int packs = blockDim.x, pixels = o.in.h * o.in.w, pitch = o.in.w * packs;
    int channel = (int)(blockIdx.y * packs + threadIdx.x) * PACK;
    pack<T> *cells = reinterpret_cast<pack<T> *>(planes) + threadIdx.x,
            *rows = cells + pixels * packs;
    auto each_pixel = [&](auto visit) {
        for (int pixel = threadIdx.y; pixel < pixels && channel < o.in.c; pixel += blockDim.y) {
            uint32_t y = pixel, x = width.split(y);
            visit(pixel, (int)y, (int)x);
        }
        __syncthreads();
    };
    uint32_t first = blockIdx.x * pixels;
    await_previous_kernel();
    each_pixel([&](int pixel, int, int) {
        cells[pixel * packs] = pack_fetch(tensor_at<T>(o.in, first + pixel, channel));
    });
    each_pixel([&](int pixel, int y, int x) {
        interval across = cells_of_window(o.pool.window.x, x, o.in.w);
        rows[pixel * packs] = largest(cells + y * pitch, across, packs);
    });
    each_pixel([&](int pixel, int y, int x) {
        interval down = cells_of_window(o.pool.window.y, y, o.in.h);
        pack_store_result<T>(o, first + pixel, channel,
                             pack_widen(largest(rows + x * packs, down, pitch)));
    });
}

bool gpu_pool_planes(gpu_queue *q, const op &o)
{
    const window &w = o.pool.window;
    size_t pack_bytes = (size_t)2 * o.in.h * o.in.w * sizeof(pack<__half>);
    int all_packs = DIVIDE_UP(o.in.c, PACK);
    if (o.pool.kind != POOL_MAX || o.pool.scale != 1 || w.y.stride != 1 || w.x.stride != 1 ||
        o.out.h != o.in.h || o.out.w != o.in.w || o.in.type == DTYPE_F32 ||
        q->card.capability < 80 || pack_bytes > MOST_SHARED_BYTES || all_packs > UINT16_MAX)
        return false;
    /* Two packs use whole sectors, and one gives more blocks. */
    bool fills_card = (size_t)o.in.n * all_packs > (size_t)q->card.multiprocessors;
    int packs = fills_card && 2 * pack_bytes <= MOST_SHARED_BYTES ? 2 : 1;
    launch_shape shape = {dim3(o.in.n, DIVIDE_UP(all_packs, packs)), dim3(packs, THREADS / packs),
                          packs * pack_bytes};
    with_16_bit_type(o.in.type, [&](auto element) {
        queue_launch(q, "pool planes", plane_kernel<decltype(element)>, shape, o, divisor(o.in.w));
    });
    return true;
}
