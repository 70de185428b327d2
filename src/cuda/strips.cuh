/* How the per-channel kernels walk a map. A thread keeps one pack of channels, with their constants
 * and sums in registers, and visits many pixels. A block is a strip of packs (x) by some pixels
 * (y), and the blocks of one strip share out its pixels so that they sweep the map from end to end.
 *
 * The grid is strips x parts x groups of images. */
#pragma once

#include "cuda/pack.cuh"

enum { STRIP_THREADS = 256, MAX_GRID_SIDE = 65535 };

/* Convolutions go up through memory, so what they touched last is still in L2 for a pass that goes
 * down, and that pass leaves the start there for the next one up. */
enum sweep_direction { SWEEP_UP, SWEEP_DOWN };

struct strip_walk {
    int channels, lanes;
    uint32_t pixels; /* in a group */
    sweep_direction direction;
    uint32_t part_step; /* from one block's first pixel to the next one's */
    uint32_t step;      /* from one of a thread's pixels to the next */
    uint32_t reach;     /* of a block, from its first pixel */

    __device__ int channel() const
    {
        return (int)(blockIdx.x * blockDim.x + threadIdx.x) * PACK;
    }
    __device__ uint32_t group() const
    {
        return direction == SWEEP_DOWN ? gridDim.z - 1 - blockIdx.z : blockIdx.z;
    }

    /* Calls use(pixel, fetch(pixel)) for each of the thread's pixels, with the fetches DEPTH pixels
     * ahead, so that loads are in flight during the arithmetic. */
    template <int DEPTH, class Fetch, class Use>
    __device__ __forceinline__ void visit(Fetch fetch, Use use) const
    {
        uint32_t origin = group() * pixels + (direction == SWEEP_DOWN ? pixels - 1 : 0);
        uint32_t sign = direction == SWEEP_DOWN ? ~0U : 1U;
        uint32_t start = blockIdx.y * part_step, end = min(start + reach, pixels);
        uint32_t at = start + threadIdx.y;
        decltype(fetch(0U)) fetched[DEPTH];
#pragma unroll
        for (int i = 0; i < DEPTH; i++)
            if (at + i * step < end) fetched[i] = fetch(origin + sign * (at + i * step));
        for (;;) {
#pragma unroll
            for (int i = 0; i < DEPTH; i++, at += step) {
                if (at >= end) return;
                auto current = fetched[i];
                if (at + DEPTH * step < end)
                    fetched[i] = fetch(origin + sign * (at + DEPTH * step));
                use(origin + sign * at, current);
            }
        }
    }

    /* For kernels whose loads for one pixel are enough to keep memory busy. */
    template <class Use>
    __device__ __forceinline__ void each(Use use) const
    {
        visit<1>([](uint32_t) { return 0; }, [&](uint32_t pixel, int) { use(pixel); });
    }
};

template <class T>
struct two_packs {
    pack<T> first, second;
};

/* How many pixels a thread fetches ahead, from two operands. */
template <class T>
constexpr int STRIP_DEPTH = 32 / (int)sizeof(pack<T>);

struct strip_launch {
    strip_walk walk;
    launch_shape shape;
};

/* All but the parts. */
static inline strip_launch strip_plan(const tensor &t, int groups, sweep_direction direction,
                                      int max_width)
{
    int packs = DIVIDE_UP(t.c, PACK), strips = DIVIDE_UP(packs, max_width);
    int width = strips == 1 ? packs : ROUND_UP(DIVIDE_UP(packs, strips), 2); /* whole sectors */
    return {{t.c, packs * PACK, (uint32_t)(tensor_pixels(t) / groups), direction},
            {dim3(strips, 1, groups), dim3(width, STRIP_THREADS / width)}};
}

/* The parts that give each multiprocessor `blocks`. */
static inline uint32_t strip_wave(const gpu_card &card, const strip_launch &plan, int blocks)
{
    return MAX(card.multiprocessors * blocks / (plan.shape.grid.x * plan.shape.grid.z), 1U);
}

/* For a pass that stores each pixel, with `resident` blocks on a multiprocessor. A block takes one
 * short run of pixels: such blocks share the GPU well, and start in the order of the sweep. */
static inline strip_launch strip_plan_map(const gpu_card &card, const tensor &t, int groups,
                                          sweep_direction direction, int resident,
                                          int max_turns = 5)
{
    strip_launch plan = strip_plan(t, groups, direction, 32);
    uint32_t rows = plan.shape.block.y, all_turns = DIVIDE_UP(plan.walk.pixels, rows);
    uint32_t wave = strip_wave(card, plan, resident);
    uint32_t waves = DIVIDE_UP(all_turns, wave * max_turns);
    uint32_t turns = DIVIDE_UP(all_turns, MIN(waves * wave, (uint32_t)MAX_GRID_SIDE));
    plan.walk.part_step = plan.walk.reach = turns * rows;
    plan.walk.step = rows;
    plan.shape.grid.y = DIVIDE_UP(all_turns, turns);
    return plan;
}

/* For a pass that sums: one wave of blocks that take turns, and narrow strips, to leave few partial
 * sums. */
static inline strip_launch strip_plan_sums(const gpu_card &card, const tensor &t, int groups,
                                           int resident)
{
    strip_launch plan = strip_plan(t, groups, SWEEP_DOWN, 16);
    uint32_t rows = plan.shape.block.y, all_turns = DIVIDE_UP(plan.walk.pixels, rows);
    uint32_t wave = strip_wave(card, plan, resident), turns = DIVIDE_UP(all_turns, wave);
    plan.shape.grid.y = DIVIDE_UP(all_turns, turns);
    plan.walk.part_step = rows;
    plan.walk.step = plan.shape.grid.y * rows;
    plan.walk.reach = plan.walk.pixels;
    return plan;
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
