/* OP_CONV and OP_CONV_DATA_GRAD on Hopper, as results[channel][pixel] = weights x pixels.
 *
 * With the channels as the rows of wgmma, a layer of 64 channels still uses the widest instruction,
 * the width can be chosen so that the tiles fill the card evenly, and whatever is per channel stays
 * in a thread's registers.
 *
 * A block stays on its multiprocessor and keeps to the same channels. One warp loads pixels and one
 * loads weights, each into a ring; two consumer warpgroups multiply; two warps store their results.
 * A step is one tap of 64 source channels (32 if there are no more). A tile is a band of 64 result
 * channels, or two, by up to 256 pixels: a patch 8 wide, or a run that crosses rows and images.
 *
 * Shallow layers are limited by memory: their weights are loaded once, a patch of pixels serves all
 * taps, and the consumers take turns, so that one's epilogue overlaps the other's products. Deep
 * layers are limited by the tensor cores and by L2: the consumers work abreast on a larger tile.
 * Those with few tiles split the depth among blocks, as conv_split.cuh says. */
#include "cuda/conv_phase.cuh"
#include "cuda/ops.cuh"
#include "cuda/sm90/conv_copy.cuh"
#include "cuda/sm90/conv_epilogue.cuh"
#include "cuda/sm90/conv_multiply.cuh"

/* The next layer, if it is small, would otherwise start by waiting for memory. */
__device__ __forceinline__ void prefetch_next_weights(const conv_job &job)
{
    enum { LINE_BYTES = 128, FETCHERS = CONSUMERS * WARPGROUP };
    uint32_t block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    uint32_t fetcher = block * FETCHERS + threadIdx.x % FETCHERS;
    uint32_t step = gridDim.z * gridDim.y * gridDim.x * FETCHERS * LINE_BYTES;
#pragma unroll 1
    for (uint32_t at = fetcher * LINE_BYTES; at < job.next_bytes; at += step)
        prefetch_to_l2(job.next_weights + at);
}

template <class T, bool GRADIENT>
__device__ __forceinline__ void consume(const conv_job &job, int consumer)
{
    tile_sums sums = {};
    prefetch_next_weights(job);
    /* Going forward it reads only the bias, and writes nothing until its pixels have come. */
    if (GRADIENT || !job.settled_weights) await_previous_kernel();
    epilogue<T> results(job, consumer);

    operand_cursors operands = {{consumer, (uint32_t)consumer}};
    int owner = 0;
    for (tile_cursor at; at.valid(job); at.advance(job), owner ^= 1) {
        const conv_phase_taps &taps = job.phase[at.phase];
        if (!job.tiling.abreast && owner != consumer) {
            operands.pixels.skip(job.pixel_ring, taps.fetches);
            operands.weights.skip(job.weight_ring, taps.bursts);
            continue;
        }
        if (GRADIENT && job.stats) results.load_stats(at.tile);
        ring_cursor first_fetch = operands.pixels;
        with_constant<PIXEL_STEP, WGMMA_MAX_COLUMNS, PIXEL_STEP>(
            job.tiling.pixels, [&](auto pixels) {
                multiply_tile<T, GRADIENT, pixels.value>(job, sums, operands, at.phase, consumer);
            });
        if (GRADIENT && taps.fetches == 0) operands.pixels = first_fetch;
        wgmma_settle(sums);
        if (!GRADIENT && job.tiling.splits > 1) exchange_sums(job, sums);
        if constexpr (GRADIENT)
            results.finish_gradient(sums, at);
        else
            results.finish_forward(sums, at);
    }
}

enum { PIXEL_WARP, WEIGHT_WARP, FIRST_STORE_WARP, FIRST_CONSUMER_WARP = WARPGROUP_WARPS };
enum { THREADS = (1 + CONSUMERS) * WARPGROUP };

/* The consumers set the rings up while the other warps work out their first copies. */
__device__ __forceinline__ void prepare_rings(const conv_job &job, int warp)
{
    enum { WARPS = CONSUMERS * WARPGROUP_WARPS };
    int own = warp - FIRST_CONSUMER_WARP;
    ring_init(job.weight_ring, 1, job.tiling.bands() * WARPGROUP_WARPS, own, WARPS);
    ring_init(job.pixel_ring, 1, job.pixel_readers, WARPS - 1 - own, WARPS);
    ring_init(job.slab_ring[own / WARPGROUP_WARPS], 1, WARPGROUP_WARPS, own % WARPGROUP_WARPS,
              WARPGROUP_WARPS);
    ring_init(job.turns, 1, WARPGROUP_WARPS, own ^ 2, WARPS);
    if (own == WARPS / 2) prepare_exchange(job);
    fence_for_copy_engine();
    join_start(job);
}

template <class T, bool GRADIENT>
static __global__ void __launch_bounds__(THREADS, 1)
    conv_kernel(const __grid_constant__ conv_job job)
{
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    int warp = warp_index();
    if (warp < FIRST_CONSUMER_WARP) {
        registers_shrink_to<40>();
        if (!lane_is_elected()) return;
        /* In this form there is no jump table, whose first use is slow. */
        if (warp >= FIRST_STORE_WARP)
            store_results<GRADIENT>(job, warp - FIRST_STORE_WARP);
        else if (warp & WEIGHT_WARP)
            load_weights<GRADIENT>(job);
        else
            load_pixels(job);
    } else {
        prepare_rings(job, warp);
        registers_grow_to<232>();
        consume<T, GRADIENT>(job, warp / WARPGROUP_WARPS - 1);
    }
#endif
}

static pixel_grid phase_grid(const tensor &t, const conv_phase &p)
{
    pixel_grid grid = grid_of(t);
    size_t first = p.y.out_first * grid.y_stride + p.x.out_first * grid.x_stride;
    if (grid.data) grid.data = static_cast<char *>(grid.data) + first * ELEMENT_BYTES;
    grid.w = p.x.count;
    grid.h = p.y.count;
    grid.x_stride *= p.x.out_step;
    grid.y_stride *= p.y.out_step;
    return grid;
}

static CUtensorMap map_slab(gpu_queue *q, const conv_job &job, const tensor &t, const conv_phase &p,
                            int pixels)
{
    if (job.tiling.patches)
        return map_boxes(q, phase_grid(t, p), WGMMA_ROWS, {PATCH_WIDTH}, {pixels / PATCH_WIDTH});
    if (results_are_runs(job))
        return map_runs(q, phase_grid(t, p), WGMMA_ROWS, pixels, {0, p.x.count, 1},
                        {0, p.y.count, 1});
    int groups = job.tiles / (int)job.group_tiles.value;
    return map_boxes(q, grid_of_rows(t, groups), WGMMA_ROWS, {pixels}, {1});
}

static slab_maps map_slabs(gpu_queue *q, const conv_job &job, const op &o, const tensor &t)
{
    slab_maps maps = {};
    int pixels = job.own_pixels;
    for (int i = 0; i < job.phases; i++)
        maps.map[i] = map_slab(q, job, t, conv_phase_at(o, i), MIN(pixels, SLAB_PIXELS));
    if (job.phases == 1)
        maps.map[1] = map_slab(q, job, t, conv_phase_at(o, 0), (pixels - 1) % SLAB_PIXELS + 1);
    return maps;
}

static slab_maps map_pooled(gpu_queue *q, const conv_job &job, const tensor &pooled)
{
    auto map = [&](int pixels) {
        return map_boxes(q, grid_of(pooled), WGMMA_ROWS, {PATCH_WIDTH / 2},
                         {pixels / PATCH_WIDTH / 2});
    };
    return {{map(SLAB_PIXELS), map((job.own_pixels - 1) % SLAB_PIXELS + 1)}};
}

static void map_operands(gpu_queue *q, conv_job *job, const op &o)
{
    pixel_grid source = grid_of(conv_source(o));
    if (job->tiling.patches) {
        job->source = map_boxes(q, source, job->chunk, {job->fetch.width, job->x.step},
                                {job->fetch.height, job->y.step});
    } else {
        job->source = map_runs(q, source, job->chunk, job->tiling.pixels, job->x, job->y);
    }

    pixel_grid weights = grid_of_rows(o.weights, o.weights.n * o.weights.h);
    job->weights = o.kind == OP_CONV ? map_boxes(q, weights, WGMMA_ROWS, {job->chunk}, {1})
                                     : map_boxes(q, weights, job->chunk, {WGMMA_ROWS}, {1});
    if (job->has_out) job->out = map_slabs(q, *job, o, o.out);
    if (job->has_addend) job->addend = map_slabs(q, *job, o, o.addend);
    if (job->stats) job->side = map_slabs(q, *job, o, o.in);
    if (job->pools) job->side = map_pooled(q, *job, o.pooled);
}

/* An op that moves much would only push them out of L2 again. */
static void plan_prefetch(conv_job *job, const gpu_queue &q, const op &o)
{
    if (op_estimate(&o).bytes > q.card.l2_bytes / 2.0) return;
    job->next_weights = static_cast<const char *>(q.next_weights.data);
    job->next_bytes = (uint32_t)MIN(tensor_span(q.next_weights), q.card.l2_bytes / 4);
}

static void launch(gpu_queue *q, const op &o, conv_job job)
{
    if (o.kind == OP_CONV_DATA_GRAD) job.stats = static_cast<const float *>(o.stats.data);
    map_operands(q, &job, o);
    job.settled_weights = q->settled_weights == o.weights.data;
    plan_prefetch(&job, *q, o);
    job.bias = static_cast<const float *>(o.bias.data);
    if (tensor_exists(o.stats))
        job.partials =
            queue_scratch<float>(q, (size_t)o.stats.n * job.parts * 2 * job.summed_lanes);

    unsigned splits = job.tiling.splits;
    launch_shape shape = {dim3(job.channel_tiles, job.walks, splits), THREADS,
                          ring_end(job.parts_ring), splits};
    const char *name = splits > 1           ? "wgmma split"
                       : job.tiling.patches ? "wgmma patches"
                                            : "wgmma runs";
    with_16_bit_type(o.out.type, [&](auto element) {
        using T = decltype(element);
        auto kernel = o.kind == OP_CONV ? conv_kernel<T, false> : conv_kernel<T, true>;
        queue_launch(q, name, kernel, shape, job);
    });
    if (tensor_exists(o.terms))
        gpu_finish_norm_sums(q, o, job.partials, job.parts);
    else if (tensor_exists(o.stats))
        gpu_finish_moments(q, o, o.out, job.partials, job.parts);
}

bool gpu_conv_sm90(gpu_queue *q, const op &o)
{
    /* Tiles are cut from `out`, so it needs a shape even if only its pooling is stored. */
    op whole = o;
    if (!tensor_exists(o.out)) {
        whole.out = o.pooled;
        whole.out.h *= 2;
        whole.out.w *= 2;
    }
    conv_job job;
    if (!sm90_accepts(whole) || !conv_job_choose(&job, q->card, whole)) return false;
    job.has_out = tensor_exists(o.out);
    launch(q, whole, job);
    return true;
}
