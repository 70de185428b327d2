/* OP_SAMPLE. A block makes a 32 x 32 patch of one image. A thread takes one column of 8 rows, so
 * that it loads its tile and finds its horizontal taps once, and a warp stores a run of a row. The
 * four taps of a pixel are a 32-bit load each, mostly from L1. Instruction issue is the limit. */
#include "cuda/ops.cuh"
#include "cuda/pack.cuh"
#include "math/augment.h"

enum { COLUMNS = 32, WARPS = 4, ROWS = 8 };

template <class T>
static __device__ __forceinline__ void store_pixel(T *to, rgb colour, bool grey, bool narrow)
{
    float g = grey ? 0.0f : colour.g, b = grey ? 0.0f : colour.b;
    if (!narrow)
        pack_store(to, pack<float>{{colour.r, g, b}});
    else if constexpr (std::is_same_v<T, float>)
        *reinterpret_cast<float4 *>(to) = make_float4(colour.r, g, b, 0.0f);
    else
        *reinterpret_cast<uint2 *>(to) =
            make_uint2(pair_round<T>(colour.r, g), pair_round<T>(b, 0.0f));
}

template <class T, bool NARROW>
static __global__ void __launch_bounds__(COLUMNS *WARPS)
    sample_kernel(tensor out, const sample *__restrict__ samples)
{
    await_previous_kernel();
    int n = blockIdx.z, x = blockIdx.x * COLUMNS + threadIdx.x;
    int y = (blockIdx.y * WARPS + threadIdx.y) * ROWS;
    if (x >= out.w) return;
    const sample &s = samples[n];
    int cut_y = s.cut_y, side = x >= s.cut_x, last = min(y + ROWS, out.h);
    T *to = tensor_at<T>(out, ((size_t)n * out.h + y) * out.w + x, 0);
    size_t pitch = (size_t)out.w * out.stride;

    while (y < last) {
        bool below = y >= cut_y;
        const sample_tile tile = s.tiles[side + 2 * below];
        sample_taps across = sample_locate(tile.x, tile.width, x);
        bool recolour = colour_is_changed(tile.colour);
        int end = below ? last : min(last, cut_y);
#pragma unroll 4
        for (; y < end; y++, to += pitch) {
            sample_taps down = sample_locate(tile.y, tile.height, y);
            sample_corners corners = sample_fetch(&tile, across.before, across.after, down);
            rgb colour = sample_blend(&tile, corners, across, down);
            if (recolour) colour = colour_apply(colour, tile.colour);
            store_pixel(to, colour, out.c == 1, NARROW);
        }
    }
}

void gpu_sample(gpu_queue *q, const op &o)
{
    dim3 patches(DIVIDE_UP(o.out.w, COLUMNS), DIVIDE_UP(o.out.h, WARPS * ROWS), o.out.n);
    launch_shape shape = {patches, dim3(COLUMNS, WARPS)};
    with_element_type(o.out.type, [&](auto element) {
        using T = decltype(element);
        auto kernel =
            o.out.stride == NARROW_PACK ? sample_kernel<T, true> : sample_kernel<T, false>;
        queue_launch(q, "sample", kernel, shape, o.out, static_cast<const sample *>(o.table.data));
    });
}
