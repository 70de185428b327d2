/* How the per-channel kernels walk a map. A thread keeps one pack of channels, with their constants
 * and sums in registers, and visits many pixels. A block is a strip of packs (x) by some pixels
 * (y), and the blocks of one strip take turns, so that together they sweep the map from end to end.
 *
 * The grid is strips x parts x groups of images. */
#pragma once

#include "cuda/pack.cuh"

enum { STRIP_THREADS = 256 };

/* Convolutions go up through memory, so what they touched last is still in L2 for a pass that goes
 * down, and that pass leaves the start there for the next one up. */
enum sweep_direction { SWEEP_UP, SWEEP_DOWN };

struct strip_walk {
    int channels, lanes;
    uint32_t pixels; /* in a group */
    sweep_direction direction;

    __device__ int channel() const
    {
        return (int)(blockIdx.x * blockDim.x + threadIdx.x) * PACK;
    }
    __device__ uint32_t group() const
    {
        return direction == SWEEP_DOWN ? gridDim.z - 1 - blockIdx.z : blockIdx.z;
    }

    /* Calls fetch(pixel) for DEPTH pixels, to get their loads in flight, and then
     * use(pixel, fetched) for each. */
    template <int DEPTH, class Fetch, class Use>
    __device__ __forceinline__ void visit(Fetch fetch, Use use) const
    {
        uint32_t origin = group() * pixels + (direction == SWEEP_DOWN ? pixels - 1 : 0);
        uint32_t sign = direction == SWEEP_DOWN ? ~0U : 1U, rows = blockDim.y;
        for (uint32_t first = blockIdx.y * DEPTH * rows + threadIdx.y; first < pixels;
             first += gridDim.y * DEPTH * rows) {
            decltype(fetch(0U)) fetched[DEPTH];
#pragma unroll
            for (int i = 0; i < DEPTH; i++)
                fetched[i] = fetch(origin + sign * min(first + i * rows, pixels - 1));
#pragma unroll
            for (int i = 0; i < DEPTH; i++)
                if (first + i * rows < pixels) use(origin + sign * (first + i * rows), fetched[i]);
        }
    }
};

template <class T>
struct two_packs {
    pack<T> first, second;
};

/* As many pixels as put 64 bytes of one operand in flight for each thread. */
template <class T>
constexpr int STRIP_DEPTH = 64 / (int)sizeof(pack<T>);

struct strip_launch {
    strip_walk walk;
    launch_shape shape;
};

/* A block takes `depth` pixels for each of its rows, or more if there would be over `max_blocks`.
 */
static inline strip_launch strip_plan(const tensor &t, int groups, sweep_direction direction,
                                      int depth, int max_width, int max_blocks)
{
    int packs = DIVIDE_UP(t.c, PACK), strips = DIVIDE_UP(packs, max_width);
    int width = strips == 1 ? packs : ROUND_UP(DIVIDE_UP(packs, strips), 2); /* whole sectors */
    int rows = STRIP_THREADS / width;
    size_t pixels = tensor_pixels(t) / groups;
    size_t turns = DIVIDE_UP(pixels, (size_t)rows * depth);
    size_t max_parts = MIN(MAX(max_blocks / (strips * groups), 1), 65535);
    size_t parts = DIVIDE_UP(turns, DIVIDE_UP(turns, max_parts));
    return {{t.c, packs * PACK, (uint32_t)pixels, direction},
            {dim3(strips, (unsigned)parts, groups), dim3(width, rows)}};
}

/* For a pass that stores each pixel: many short blocks, which share the GPU well. */
static inline strip_launch strip_plan_map(const tensor &t, int groups, sweep_direction direction,
                                          int depth)
{
    return strip_plan(t, groups, direction, depth, 32, INT32_MAX);
}

/* For a pass that sums: one wave of blocks and narrow strips, to leave few partial sums. */
enum { SUM_BLOCKS_PER_MULTIPROCESSOR = 2 };
static inline strip_launch strip_plan_sums(const gpu_card &card, const tensor &t, int groups,
                                           int depth)
{
    return strip_plan(t, groups, SWEEP_DOWN, depth, 16,
                      SUM_BLOCKS_PER_MULTIPROCESSOR * card.multiprocessors);
}

/* Row `row` of a group's statistics, or of a bias. */
__device__ __forceinline__ pack<float> strip_constants(const tensor &t, uint32_t group, int row,
                                                       int channel)
{
    return pack_load(tensor_at<float>(t, (size_t)group * t.w + row, channel));
}

/* Adds two sums for each channel over the block, into partials[group][part][2][lanes]. All threads
 * take part. */
__device__ __forceinline__ void strip_store_sums(float *partials, const strip_walk &walk,
                                                 const pack<float> &first,
                                                 const pack<float> &second)
{
    __shared__ alignas(16) float staged[STRIP_THREADS * 2 * PACK];
    uint32_t width = blockDim.x * PACK;
    float *mine = &staged[threadIdx.y * 2 * width + threadIdx.x * PACK];
    pack_store(mine, first);
    pack_store(mine + width, second);
    __syncthreads();

    float *part = partials + (size_t)(walk.group() * gridDim.y + blockIdx.y) * 2 * walk.lanes;
    for (uint32_t column = threadIdx.y * blockDim.x + threadIdx.x; column < 2 * width;
         column += blockDim.x * blockDim.y) {
        float total = 0.0f;
#pragma unroll 8
        for (uint32_t row = 0; row < blockDim.y; row++) total += staged[row * 2 * width + column];
        uint32_t which = column >= width, lane = blockIdx.x * width + column - which * width;
        if (lane < walk.lanes) part[which * walk.lanes + lane] = total;
    }
}
