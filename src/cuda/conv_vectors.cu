/* A 1 x 1 convolution of a few pixels, as in a squeeze-and-excitation block. Latency is the limit,
 * so there are no tiles and no stages: a block takes one pixel and a few packs of filters, its
 * threads share out the depth, and each has all its loads in flight at once. */
#include "cuda/conv.cuh"
#include "cuda/conv_epilogue.cuh"
#include "cuda/conv_tensor_core.cuh"

namespace
{

constexpr int THREADS = 256, PACKS = 4, SLOTS = THREADS / PACKS, WIDTH = PACKS * PACK;
constexpr int MOST_DEPTH = 2048, MOST_BLOCKS = 512;

/* The grid is (runs of filters, pixels). */
template <class T>
__global__ void __launch_bounds__(THREADS)
    vector_kernel(tensor in, tensor weights, const __grid_constant__ conv_epilogue epilogue)
{
    __shared__ pack<float> of_warps[THREADS / WARP][PACKS];
    int column = (int)threadIdx.x % PACKS, channel = (int)blockIdx.x * WIDTH + column * PACK;
    int pixel[] = {channel < weights.c ? (int)blockIdx.y : -1};
    await_previous_kernel();
    pack<float> sum[1] = {};
#pragma unroll 8
    for (int depth = threadIdx.x / PACKS; depth < in.c; depth += SLOTS) {
        pack<T> row = pack_fetch_or_zero(tensor_at<T>(weights, depth, channel), pixel[0] >= 0);
        pack_add_product(sum[0], pack_widen(row),
                         pack_of<float>(*tensor_at<T>(in, blockIdx.y, depth)));
    }
#pragma unroll
    for (int apart = PACKS; apart < WARP; apart *= 2)
#pragma unroll
        for (float &lane : sum[0].lane) lane += __shfl_xor_sync(~0U, lane, apart);
    if (threadIdx.x % WARP < PACKS) of_warps[threadIdx.x / WARP][column] = sum[0];
    __syncthreads();
    if (threadIdx.x >= PACKS) return;
#pragma unroll
    for (int warp = 1; warp < THREADS / WARP; warp++) pack_add(sum[0], of_warps[warp][column]);
    epilogue_finish<T>(epilogue, sum, pixel, channel);
}

} // namespace

bool conv_vectors_fit(const op &o)
{
    const window &w = o.conv.window;
    return o.kind == OP_CONV && !tensor_exists(o.stats) && o.conv.groups == 1 &&
           w.y.size * w.x.size == 1 && w.y.padding == 0 && w.x.padding == 0 &&
           o.in.h * o.in.w == 1 && o.out.h * o.out.w == 1 && o.in.c <= MOST_DEPTH &&
           (size_t)o.in.n * DIVIDE_UP(o.out.c, WIDTH) <= MOST_BLOCKS;
}

void conv_vectors(gpu_queue *q, const op &o)
{
    launch_shape shape = {dim3(DIVIDE_UP(o.out.c, WIDTH), o.in.n), THREADS};
    with_element_type(o.in.type, [&](auto element) {
        queue_launch(q, "conv vectors", vector_kernel<decltype(element)>, shape, o.in, o.weights,
                     conv_epilogue_of(o));
    });
}
