/* OP_SAMPLE. A block makes a patch of one image, 32 pixels wide. A thread takes one column of a few
 * rows, so that it loads its tile and finds its horizontal taps once, and a warp stores a run of a
 * row. The four taps of a pixel are a 32-bit load each, mostly from L1. Instruction issue is the
 * limit. */
#include "cuda/ops.cuh"
#include "cuda/pack.cuh"
#include "math/augment.h"

enum { COLUMNS = 32, WARPS = 4, ROWS_AT_ONCE = 4, MOST_ROWS = 16 };

template <int LANES, class T>
static __device__ __forceinline__ void store_pixel(T *to, rgb colour, bool grey)
{
    pack_store(to, pack<float, LANES>{{colour.r, grey ? 0.0f : colour.g, grey ? 0.0f : colour.b}});
}

/* Rows y to `end` of column x. The loads of several rows are in flight together. */
template <class T, int LANES, bool RECOLOUR>
static __device__ __forceinline__ void sample_column(const tensor &out, const sample_tile &tile,
                                                     int x, int y, int end)
{
    __builtin_assume(__isGlobal(tile.pixels));
    sample_taps across = sample_locate(tile.x, tile.width, x);
    T *to = tensor_at<T>(out, ((size_t)blockIdx.z * out.h + y) * out.w + x, 0);
#pragma unroll 1
    for (; y < end; y += ROWS_AT_ONCE, to = pixels_after(to, ROWS_AT_ONCE * out.w, out.stride)) {
        rgb colours[ROWS_AT_ONCE];
#pragma unroll
        for (int i = 0; i < ROWS_AT_ONCE; i++) {
            sample_taps down = sample_locate(tile.y, tile.height, y + i);
            sample_corners corners = sample_fetch(&tile, across.before, across.after, down);
            colours[i] = sample_blend(&tile, corners, across, down);
            if (RECOLOUR) colours[i] = colour_apply(colours[i], tile.colour);
            /* Or the row's work would move behind the condition of its store. */
            asm volatile("" : "+f"(colours[i].r), "+f"(colours[i].g), "+f"(colours[i].b));
        }
#pragma unroll
        for (int i = 0; i < ROWS_AT_ONCE; i++)
            if (y + i < end)
                store_pixel<LANES>(pixels_after(to, i * out.w, out.stride), colours[i], out.c == 1);
    }
}

template <class T, int LANES>
static __global__ void __launch_bounds__(COLUMNS *WARPS)
    sample_kernel(tensor out, const sample *__restrict__ samples, int rows)
{
    await_previous_kernel();
    int x = blockIdx.x * COLUMNS + threadIdx.x, y = (blockIdx.y * WARPS + threadIdx.y) * rows;
    if (x >= out.w) return;
    const sample &s = samples[blockIdx.z];
    int cut_y = s.cut_y, side = x >= s.cut_x, last = min(y + rows, out.h);
    while (y < last) {
        bool below = y >= cut_y;
        const sample_tile tile = s.tiles[side + 2 * below];
        int end = below ? last : min(last, cut_y);
        if (colour_is_changed(tile.colour))
            sample_column<T, LANES, true>(out, tile, x, y, end);
        else
            sample_column<T, LANES, false>(out, tile, x, y, end);
        y = end;
    }
}

void gpu_sample(gpu_queue *q, const op &o)
{
    enum { BUSY_THREADS = 4096 }; /* for each multiprocessor */
    size_t share = tensor_pixels(o.out) / ((size_t)q->card.multiprocessors * BUSY_THREADS);
    int rows = share >= MOST_ROWS       ? MOST_ROWS
               : share >= MOST_ROWS / 2 ? MOST_ROWS / 2
                                        : ROWS_AT_ONCE;
    dim3 patches(DIVIDE_UP(o.out.w, COLUMNS), DIVIDE_UP(o.out.h, WARPS * rows), o.out.n);
    launch_shape shape = {patches, dim3(COLUMNS, WARPS)};
    with_element_type(o.out.type, [&](auto element) {
        using T = decltype(element);
        auto kernel =
            o.out.stride == NARROW_PACK ? sample_kernel<T, NARROW_PACK> : sample_kernel<T, PACK>;
        queue_launch(q, "sample", kernel, shape, o.out, static_cast<const sample *>(o.table.data),
                     rows);
    });
}
