/* The first layer: up to 4 input channels, so that a pixel is 8 bytes.
 *
 * A block takes several tiles of 16 x 16 results and 32 filters. It copies the next tile's patch
 * of the image to shared memory while it works on this one's. Two neighbouring pixels are one row
 * of an ldmatrix, so the windows are never laid out: a step of the product takes two such pairs of
 * taps, and a window of odd width gets one more tap, whose weights are zero. */
#pragma once

#include "cuda/conv.cuh"
#include "cuda/conv_epilogue.cuh"
#include "cuda/conv_tensor_core.cuh"

namespace first_layer
{

constexpr int SIDE = 16, FILTERS = 32, FILTER_PACKS = FILTERS / PACK;
constexpr int PIXEL_BYTES = 8, STEP_DEPTH = 16;

/* ldmatrix wants rows on 16 bytes. With an odd stride, every other window begins between them, and
 * is read from a second copy that lies 8 bytes out of step, on the banks that the first leaves. */
struct patch_layout {
    divisor width, pairs_across;
    int pixels, pairs, steps;
    int second_copy; /* its offset, or 0 */
    int bytes;

    patch_layout() = default;
    explicit patch_layout(const window &w) : pairs_across(DIVIDE_UP(w.x.size, 2))
    {
        width = divisor(ROUND_UP((SIDE - 1) * w.x.stride, 2) + 2 * pairs_across.value);
        pixels = ((SIDE - 1) * w.y.stride + w.y.size) * (int)width.value;
        pairs = w.y.size * (int)pairs_across.value;
        steps = DIVIDE_UP(pairs, 2);
        second_copy = w.x.stride % 2 ? ROUND_UP(pixels * PIXEL_BYTES, 128) + 64 - PIXEL_BYTES : 0;
        bytes = ROUND_UP(second_copy + pixels * PIXEL_BYTES, 128);
    }
};

struct first_job {
    tensor in, weights, grad;
    kernel_phase phase;
    patch_layout patch;
    point_grid tiles;
    int tile_count; /* in a statistic group */

    /* A tile's first result. */
    __device__ point corner(int tile) const
    {
        point p = tiles.at(blockIdx.z * tile_count + tile);
        return {p.n, p.y * SIDE, p.x * SIDE};
    }
    /* Where in the patch a result's window begins. */
    __device__ uint32_t window_offset(int y, int x) const
    {
        return (y * phase.y.in_step * patch.width.value + x * phase.x.in_step) * PIXEL_BYTES +
               x % 2 * patch.second_copy;
    }
    /* Where in a window one half of a step lies. */
    __device__ uint32_t pair_offset(int step, int half) const
    {
        uint32_t down = min(2 * step + half, patch.pairs - 1);
        int across = peel(down, patch.pairs_across);
        return (down * patch.width.value + 2 * across) * PIXEL_BYTES;
    }
    /* What this lane gives a transposing ldmatrix, for a step of the first line's windows. */
    __device__ uint32_t transposed_offset(int step) const
    {
        int lane = (int)(threadIdx.x % WARP);
        return pair_offset(step, lane / 8 % 2) + window_offset(0, lane / 16 * 8 + lane % 8);
    }
    /* The row of the weights for a unit of depth, or -1. */
    __device__ int weight_row(uint32_t depth) const
    {
        uint32_t down = depth / PACK;
        int across = 2 * peel(down, patch.pairs_across) + (int)(depth / NARROW_PACK % 2);
        int channel = (int)(depth % NARROW_PACK);
        bool exists = (int)down < weights.n && across < weights.h && channel < weights.w;
        return exists ? pixel_index(weights, {(int)down, across, channel}) : -1;
    }
};

template <int THREADS>
__device__ __forceinline__ void copy_patch(uint32_t to, const first_job &job, point corner)
{
    const tensor &in = job.in;
    point p = job.phase.source_of(corner);
    const uint16_t *first =
        pixels_after(tensor_at<uint16_t>(in, 0, 0), pixel_index(in, p), in.stride);
#pragma unroll 3
    for (int i = threadIdx.x; i < job.patch.pixels; i += THREADS) {
        uint32_t down = i;
        int across = peel(down, job.patch.width);
        const uint16_t *from = pixels_after(first, (int)down * in.w + across, in.stride);
        bool exists = is_below(p.y + (int)down, in.h) && is_below(p.x + across, in.w);
        copy_async<PIXEL_BYTES>(to + i * PIXEL_BYTES, from, exists);
        if (job.patch.second_copy)
            copy_async<PIXEL_BYTES>(to + i * PIXEL_BYTES + job.patch.second_copy, from, exists);
    }
}

/* Calls work(stage, corner) for each of the block's tiles, once copy(stage, corner) has filled that
 * stage. `prepare` runs while the first copy is under way. */
template <class Copy, class Prepare, class Work>
__device__ __forceinline__ void for_each_tile(const first_job &job, uint32_t stages,
                                              int stage_bytes, Copy copy, Prepare prepare,
                                              Work work)
{
    uint32_t stage = stages, other = stages + stage_bytes;
    point next = job.corner((int)blockIdx.y);
    copy(stage, next);
    copies_commit();
    prepare();
    for (int tile = blockIdx.y; tile < job.tile_count; tile += gridDim.y) {
        point corner = next;
        next = job.corner(tile + (int)gridDim.y);
        copies_await<0>();
        __syncthreads();
        if (tile + (int)gridDim.y < job.tile_count) copy(other, next);
        copies_commit();
        work(stage, corner);
        uint32_t spent = stage;
        stage = other;
        other = spent;
    }
}

constexpr int RESULT_TILE_BYTES = SIDE * SIDE * FILTER_PACKS * 16;

/* Of the results or their gradient. Zeros stand for what is outside. */
template <int THREADS>
__device__ __forceinline__ void copy_result_tile(uint32_t to, const tensor &map, point corner)
{
    constexpr int LINES_AT_ONCE = THREADS / (SIDE * FILTER_PACKS);
    int place = (int)threadIdx.x / FILTER_PACKS, pack = (int)threadIdx.x % FILTER_PACKS;
    int filter = (int)blockIdx.x * FILTERS + pack * PACK;
    point p = {corner.n, corner.y + place / SIDE, corner.x + place % SIDE};
    const uint16_t *first =
        pixels_after(tensor_at<uint16_t>(map, 0, filter), pixel_index(map, p), map.stride);
    int lines = p.x < map.w && filter < map.c ? map.h - p.y : 0;
#pragma unroll
    for (int y = 0; y < SIDE; y += LINES_AT_ONCE)
        copy_async<16>(to + swizzled<FILTER_PACKS>(place, pack) + y * (RESULT_TILE_BYTES / SIDE),
                       pixels_after(first, y * map.w, map.stride), y < lines);
}

inline __host__ __device__ size_t weight_floats(const tensor &weights)
{
    return tensor_pixels(weights) * weights.stride;
}

inline first_job first_job_of(const op &o)
{
    first_job job = {o.in, conv_shapes_of(o).weights, o.grad, kernel_phase(conv_phase_at(o, 0), 1),
                     patch_layout(o.conv.window)};
    job.tiles = point_grid(DIVIDE_UP(job.phase.y.count, SIDE), DIVIDE_UP(job.phase.x.count, SIDE));
    job.tile_count = job.tiles.count(o.in.n / conv_statistic_groups(o));
    return job;
}

/* Enough blocks to fill the card `waves` times. */
inline launch_shape shape_of(const gpu_card &card, const op &o, const first_job &job,
                             unsigned threads, int most_resident, int waves, size_t shared_bytes)
{
    int slices = DIVIDE_UP(job.weights.c, FILTERS), groups = conv_statistic_groups(o);
    int blocks = waves * card.multiprocessors * resident_blocks(card, most_resident, shared_bytes);
    int parts = MIN(MAX(blocks / (slices * groups), 1), job.tile_count);
    return {dim3(slices, parts, groups), threads, shared_bytes};
}

} // namespace first_layer
