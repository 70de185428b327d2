/* Chooses the tile and the split of an implicit matrix product, and queues it. */
#include "cuda/conv.cuh"
#include "cuda/conv_gemm.cuh"

#include <cmath>

namespace
{

/* The cost model's constants, fitted to an H100. */
constexpr double OVERHEAD_DEPTH = 96; /* filling the pipeline and storing the results */
constexpr double STEP_CLOCKS = 44;
constexpr double PANEL_BYTES_PER_CLOCK = 55;
/* The fewer threads run at once, the less hides their waits. */
constexpr double WAVE_OVERHEAD_THREADS = 77;
constexpr double LAUNCH_CLOCKS = 2600;
constexpr double SPLIT_BYTES_PER_CLOCK = 10; /* for each multiprocessor */
constexpr int MOST_BLOCKS_WHEN_SPLIT = 6;    /* for each multiprocessor */

constexpr int FINISH_THREADS = 128;

struct gemm_size {
    size_t rows, depth;
    int columns;
    int products; /* of this size: groups, phases and statistic groups */
    size_t element_bytes;
    size_t floats;         /* of all the results */
    int finishing_kernels; /* that a split adds */
};

struct gemm_plan {
    const gemm_tile *tile;
    int splits;
};

size_t tile_count(const gemm_size &size, const gemm_tile &tile)
{
    return DIVIDE_UP(size.rows, tile.rows) * DIVIDE_UP(size.columns, tile.columns) * size.products;
}

double estimate_clocks(const gpu_card &card, const gemm_family &family, const gemm_size &size,
                       gemm_plan plan)
{
    const gemm_tile &tile = *plan.tile;
    double depth_clocks =
        (double)(tile.rows * tile.columns) / family.products_per_clock +
        (double)((tile.rows + tile.columns) * size.element_bytes) / PANEL_BYTES_PER_CLOCK;
    double steps = ceil((double)size.depth / (tile.depth * plan.splits));
    double block_clocks =
        (steps * tile.depth + OVERHEAD_DEPTH) * depth_clocks + steps * STEP_CLOCKS;
    double blocks = ceil((double)(tile_count(size, tile) * plan.splits) / card.multiprocessors);
    double waves = ceil(blocks / resident_blocks(card, tile.most_resident, tile.shared_bytes));
    double clocks = (blocks + waves * WAVE_OVERHEAD_THREADS / tile.threads) * block_clocks;
    if (plan.splits == 1) return clocks;
    double bytes = 2.0 * sizeof(float) * (double)size.floats * plan.splits;
    return clocks + size.finishing_kernels * LAUNCH_CLOCKS +
           bytes / (SPLIT_BYTES_PER_CLOCK * card.multiprocessors);
}

gemm_plan choose_plan(const gpu_card &card, const gemm_family &family, const gemm_size &size)
{
    gemm_plan best = {family.tiles, 1};
    double least = INFINITY;
    for (const gemm_tile *tile = family.tiles; tile < family.tiles + family.tile_count; tile++) {
        size_t room =
            (size_t)MOST_BLOCKS_WHEN_SPLIT * card.multiprocessors / tile_count(size, *tile);
        int most = (int)MAX(MIN(room, size.depth / tile->depth), 1);
        for (int splits = 1; splits <= most; splits++) {
            double clocks = estimate_clocks(card, family, size, {tile, splits});
            if (clocks >= least) continue;
            least = clocks;
            best = {tile, splits};
        }
    }
    return best;
}

gemm_job job_of(const op &o)
{
    gemm_job job = {};
    job.source = conv_source(o);
    job.factor = o.kind == OP_CONV_WEIGHT_GRAD ? o.grad : o.weights;
    job.epilogue = conv_epilogue_of(o);
    job.images = job.source.n / conv_statistic_groups(o);
    job.tap_channels = job.source.c / o.conv.groups;
    job.tap_packs = divisor(DIVIDE_UP(job.tap_channels, PACK));
    job.columns = o.out.c / o.conv.groups;
    job.groups = divisor(o.conv.groups);
    return job;
}

gemm_size size_of(const op &o, const gemm_job &job)
{
    const tensor &weights = conv_shapes_of(o).weights;
    int phases = conv_phase_count(o);
    size_t pixels = kernel_phase(conv_phase_at(o, 0), 1).strips.count(job.images);
    size_t window = (size_t)weights.n * weights.h * job.tap_packs.value * PACK / phases;
    bool by_pixel = o.kind != OP_CONV_WEIGHT_GRAD;
    return {by_pixel ? pixels : window,
            by_pixel ? window : pixels,
            job.columns,
            o.conv.groups * phases * conv_statistic_groups(o),
            dtype_size(job.source.type),
            tensor_pixels(o.out) * tensor_lanes(o.out),
            tensor_exists(o.stats) ? 2 : 1};
}

/* Adds the splits' results and applies the epilogue, a pack to each thread. */
template <class T>
__global__ void finish_splits_kernel(conv_epilogue e, const float *results, int splits,
                                     divisor packs_across)
{
    await_previous_kernel();
    uint32_t packs = (uint32_t)tensor_pixels(e.out) * packs_across.value;
    uint32_t index = blockIdx.x * FINISH_THREADS + threadIdx.x;
    if (index >= packs) return;
    pack<float> total[1] = {};
#pragma unroll 4
    for (int split = 0; split < splits; split++) {
        pack<float> part = pack_load(results + ((size_t)split * packs + index) * PACK);
#pragma unroll
        for (int k = 0; k < PACK; k++) total[0].lane[k] += part.lane[k];
    }
    int channel = peel(index, packs_across) * PACK;
    epilogue_finish<T>(e, total, {(int)index}, channel);
}

void finish_splits(gpu_queue *q, const op &o, const float *results, int splits, size_t floats)
{
    if (o.kind == OP_CONV_WEIGHT_GRAD)
        return gpu_add_partials(q, static_cast<float *>(o.out.data), results, splits, floats);
    with_element_type(o.out.type, [&](auto element) {
        queue_launch(q, "conv finish splits", finish_splits_kernel<decltype(element)>,
                     {(unsigned)DIVIDE_UP(floats / PACK, FINISH_THREADS), FINISH_THREADS},
                     conv_epilogue_of(o), results, splits, divisor(DIVIDE_UP(o.out.c, PACK)));
    });
    if (tensor_exists(o.stats)) gpu_moments(q, o, o.out);
}

} // namespace

void conv_gemm(gpu_queue *q, const op &o, const gemm_family &family)
{
    gemm_job job = job_of(o);
    gemm_size size = size_of(o, job);
    gemm_plan plan = choose_plan(q->card, family, size);
    const gemm_tile &tile = *plan.tile;
    int row_tiles = (int)DIVIDE_UP(size.rows, tile.rows);
    job.column_tiles = divisor(DIVIDE_UP(size.columns, tile.columns));

    auto kernel = o.kind == OP_CONV             ? tile.forward
                  : o.kind == OP_CONV_DATA_GRAD ? tile.data_grad
                                                : tile.weight_grad;
    auto launch = [&](const conv_epilogue &epilogue) {
        job.epilogue = epilogue;
        for_each_phase_set(o, 1, [&](const phase_set &phases) {
            job.phases = phases;
            dim3 grid(row_tiles * phases.count.value * job.groups.value * job.column_tiles.value,
                      plan.splits, conv_statistic_groups(o));
            queue_launch(q, tile.name, kernel, {grid, tile.threads, tile.shared_bytes}, job);
        });
    };
    if (plan.splits == 1) return with_conv_epilogue(q, o, row_tiles, launch);
    job.split_results = queue_scratch<float>(q, plan.splits * size.floats);
    launch(job.epilogue);
    finish_splits(q, o, job.split_results, plan.splits, size.floats);
}
