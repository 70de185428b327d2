/* OP_CONV and OP_CONV_DATA_GRAD on Hopper, as results[channel][pixel] = weights x pixels.
 *
 * With the channels as the rows of wgmma, a layer of 64 channels still uses the widest instruction,
 * the width can be chosen so that the tiles fill the card evenly, and whatever is per channel stays
 * in a thread's registers.
 *
 * A block stays on its multiprocessor and keeps to the same channels. One warp loads pixels and one
 * loads weights, each into a ring; two consumer warpgroups multiply; two warps store their results.
 * A step is one tap of 64 source channels (32 if there are no more).
 *
 * Shallow layers are limited by memory: their weights are loaded once, a patch of pixels serves all
 * taps, and the consumers take turns, so that one's epilogue overlaps the other's products. Deep
 * layers are limited by the tensor cores and by L2: the consumers work abreast on a larger tile. */
#include "cuda/conv_phase.cuh"
#include "cuda/ops.cuh"
#include "cuda/sm90/conv_copy.cuh"
#include "cuda/sm90/conv_epilogue.cuh"

struct operand_cursors {
    ring_cursor pixels, weights;
};

template <class T, bool GRADIENT, int PIXELS, int BANDS, int COUNT>
__device__ __forceinline__ void multiply_step(const conv_job &job, float (&sums)[BANDS][COUNT],
                                              operand weights, operand pixels, bool keep)
{
    constexpr line_direction WEIGHT_LINES = GRADIENT ? ALONG_DEPTH : ACROSS_DEPTH;
    constexpr int PIXEL_SLICE = WGMMA_DEPTH * ELEMENT_BYTES;
    constexpr int WEIGHT_SLICE = GRADIENT ? PIXEL_SLICE : PIXEL_SLICE * WGMMA_ROWS;
    auto multiply_slices = [&](int first, int end) {
#pragma unroll
        for (int slice = first; slice < end; slice++)
#pragma unroll
            for (int band = 0; band < BANDS; band++)
                wgmma<T, PIXELS, WEIGHT_LINES, ALONG_DEPTH>(
                    sums[band], weights.after(band * job.band_bytes).after(slice * WEIGHT_SLICE),
                    pixels.after(slice * PIXEL_SLICE), keep || slice > 0);
    };
    if (job.chunk == 64) {
        wgmma_begin();
        multiply_slices(0, 4);
        wgmma_commit();
    } else {
        wgmma_begin();
        multiply_slices(0, 2);
        wgmma_commit();
    }
}

/* The slots that a step read. They are released one step late, so that the tensor cores always
 * have work queued. */
struct held_slots {
    uint32_t pixels = 0, weights = 0;

    __device__ void release() const
    {
        if (!lane_is_elected()) return;
        if (pixels) barrier_arrive(pixels);
        if (weights) barrier_arrive(weights);
    }
};

template <class T, bool GRADIENT, int PIXELS, int BANDS, int COUNT>
__device__ __forceinline__ void multiply_tile(const conv_job &job, float (&sums)[BANDS][COUNT],
                                              operand_cursors &at, int phase, int consumer)
{
    const ring &pixel_ring = job.pixel_ring, &weight_ring = job.weight_ring;
    uint32_t own_weights = consumer_first_band(job, consumer) * job.band_bytes;
    int first = job.phase[phase].first, end = job.phase[phase].end;
    int steps = job.chunks * (end - first);
    held_slots held;
#pragma unroll 1
    for (int step = 0, t = first; step < steps; step++, t = t + 1 < end ? t + 1 : first) {
        conv_tap tap = job.taps[t];
        if (tap.opens_fetch) at.pixels.await_filled(pixel_ring);
        barrier_wait(at.weights.filled(weight_ring), job.resident_weights ? 0 : at.weights.lap);
        multiply_step<T, GRADIENT, PIXELS>(
            job, sums, operand_at(job.weight_layout, at.weights.data(weight_ring) + own_weights),
            operand_at(job.pixel_layout, at.pixels.data(pixel_ring) + tap.shift_bytes), step > 0);
        wgmma_await<1>();
        held.release();
        held = {tap.closes_fetch ? at.pixels.emptied(pixel_ring) : 0,
                job.resident_weights ? 0 : at.weights.emptied(weight_ring)};
        if (tap.closes_fetch) at.pixels.advance(pixel_ring);
        at.weights.advance(weight_ring);
    }
    if (!job.tiling.abreast) barrier_arrive_as_warp(ring_cursor{1 - consumer}.emptied(job.turns));
    wgmma_await<0>();
    held.release();
}

template <class T, bool GRADIENT, int BANDS>
__device__ __forceinline__ void consume(const conv_job &job, int consumer)
{
    constexpr int MAX_PIXELS = max_tile_pixels(BANDS);
    int first_channel = block_first_channel(job) + consumer_first_band(job, consumer) * WGMMA_ROWS;
    band_state states[BANDS];
#pragma unroll
    for (int band = 0; band < BANDS; band++)
        states[band] = band_start(job, first_channel + band * WGMMA_ROWS);

    float sums[BANDS][MAX_PIXELS / 2] = {};
    operand_cursors operands;
    ring_cursor slab, turn = {consumer, (uint32_t)consumer};
    int owner = 0;
    for (tile_cursor at(job); at.valid(job); at.advance(job), owner ^= 1) {
        if (!job.tiling.abreast) {
            if (owner != consumer) {
                const conv_phase_taps &taps = job.phase[at.phase];
                operands.pixels.skip(job.pixel_ring, job.chunks * taps.fetches);
                operands.weights.skip(job.weight_ring, job.chunks * (taps.end - taps.first));
                continue;
            }
            turn.await_emptied(job.turns);
            turn.lap ^= 1;
        }
        with_constant<PIXEL_STEP, MAX_PIXELS, PIXEL_STEP>(job.tiling.pixels, [&](auto pixels) {
            multiply_tile<T, GRADIENT, pixels.value>(job, sums, operands, at.phase, consumer);
        });
#pragma unroll
        for (int band = 0; band < BANDS; band++) {
            wgmma_settle(sums[band]);
            finish_band<T, GRADIENT>(job, sums[band], states[band], at.tile,
                                     first_channel + band * WGMMA_ROWS, job.slab_ring[consumer],
                                     slab);
        }
    }
}

enum { PIXEL_WARP, WEIGHT_WARP, FIRST_STORE_WARP, FIRST_CONSUMER_WARP = WARPGROUP_WARPS };
enum { THREADS = (1 + CONSUMERS) * WARPGROUP };

__device__ __forceinline__ void prepare_block(const conv_job &job, int warp)
{
    int readers = job.tiling.abreast ? CONSUMERS * WARPGROUP_WARPS : WARPGROUP_WARPS;
    if (warp == PIXEL_WARP) {
        map_prefetch(job.source);
        ring_init(job.pixel_ring, 1, readers);
    } else if (warp == WEIGHT_WARP) {
        map_prefetch(job.weights);
        ring_init(job.weight_ring, 1, readers);
    } else if (warp < FIRST_CONSUMER_WARP) {
        map_prefetch(job.out[0]);
        ring_init(job.slab_ring[warp - FIRST_STORE_WARP], 1, WARPGROUP_WARPS);
    } else if (warp == FIRST_CONSUMER_WARP) {
        ring_init(job.turns, 1, WARPGROUP_WARPS);
    }
    __syncthreads();
}

template <class T, bool GRADIENT, int BANDS>
static __global__ void __launch_bounds__(THREADS, 1)
    conv_kernel(const __grid_constant__ conv_job job)
{
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    int warp = warp_index();
    prepare_block(job, warp);
    if (warp < FIRST_CONSUMER_WARP) {
        registers_shrink_to<40>();
        await_previous_kernel();
        if (!lane_is_elected()) return;
        if (warp == PIXEL_WARP)
            load_pixels(job);
        else if (warp == WEIGHT_WARP)
            load_weights<GRADIENT>(job);
        else
            store_results(job, warp - FIRST_STORE_WARP);
    } else {
        registers_grow_to<232>();
        await_previous_kernel();
        consume<T, GRADIENT, BANDS>(job, warp / WARPGROUP_WARPS - 1);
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

/* For `out`, or the addend that is shaped like it. */
static CUtensorMap map_results(gpu_queue *q, const conv_job &job, const tensor &t,
                               const conv_phase &p)
{
    if (job.tiling.patches)
        return map_boxes(q, phase_grid(t, p), WGMMA_ROWS, {PATCH_WIDTH},
                         {job.store_pixels / PATCH_WIDTH});
    if (results_are_runs(job))
        return map_runs(q, phase_grid(t, p), WGMMA_ROWS, job.store_pixels, {0, p.x.count, 1},
                        {0, p.y.count, 1});
    int groups = job.tiles / (int)job.group_tiles.value;
    return map_boxes(q, grid_of_rows(t, groups), WGMMA_ROWS, {job.store_pixels}, {1});
}

static void map_operands(gpu_queue *q, conv_job *job, const op &o)
{
    pixel_grid source = grid_of(conv_source(o));
    if (job->tiling.patches) {
        patch_size patch = conv_patch_size(*job, o);
        job->source = map_boxes(q, source, job->chunk, {patch.width, job->x.step},
                                {patch.height, job->y.step});
    } else {
        job->source = map_runs(q, source, job->chunk, job->tiling.pixels, job->x, job->y);
    }

    pixel_grid weights = grid_of_rows(o.weights, o.weights.n * o.weights.h);
    job->weights = o.kind == OP_CONV ? map_boxes(q, weights, WGMMA_ROWS, {job->chunk}, {1})
                                     : map_boxes(q, weights, job->chunk, {WGMMA_ROWS}, {1});
    for (int i = 0; i < job->phases; i++) {
        job->out[i] = map_results(q, *job, o.out, conv_phase_at(o, i));
        if (job->has_addend) job->addend[i] = map_results(q, *job, o.addend, conv_phase_at(o, i));
    }
}

template <class T, bool GRADIENT>
static auto kernel_for(conv_tiling tiling)
{
    return tiling.bands == 1 ? conv_kernel<T, GRADIENT, 1> : conv_kernel<T, GRADIENT, 2>;
}

static void launch(gpu_queue *q, const op &o, conv_job job)
{
    map_operands(q, &job, o);
    job.bias = static_cast<const float *>(o.bias.data);
    if (tensor_exists(o.stats))
        job.partials = queue_scratch<float>(q, (size_t)o.stats.n * job.parts * 2 * job.lanes);

    launch_shape shape = {job.walks * job.channel_tiles.value, THREADS, ring_end(job.turns)};
    with_16_bit_type(o.out.type, [&](auto element) {
        using T = decltype(element);
        auto kernel =
            o.kind == OP_CONV ? kernel_for<T, false>(job.tiling) : kernel_for<T, true>(job.tiling);
        queue_launch(q, job.tiling.patches ? "wgmma patches" : "wgmma runs", kernel, shape, job);
    });
    if (tensor_exists(o.stats)) gpu_finish_moments(q, o, o.out, job.partials, job.parts);
}

bool gpu_conv_sm90(gpu_queue *q, const op &o)
{
    conv_job job;
    if (!sm90_accepts(q->card, o) || !conv_job_choose(&job, q->card, o)) return false;
    launch(q, o, job);
    return true;
}
