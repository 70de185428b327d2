/* The kernels of conv_gemm.cuh, around an engine that multiplies one tile. An engine has:
 *
 *     element, ROWS, COLUMNS, DEPTH, THREADS, SHARED_BYTES
 *     AVAILABLE                         whether this architecture can run it
 *     multiply(shared, a, b, steps)     sums the products of two operands over a range of steps
 *     take(values, shared, batch)       BATCH packs of the thread's results, for each of BATCHES
 *     row(batch, i), column()           where in the tile those lie
 *     slot()                            which of the threads with that column this one is */
#pragma once

#include "cuda/conv_gemm_operands.cuh"

struct step_range {
    int first, end;
};

/* This block's split of the depth. */
template <class Engine>
__device__ __forceinline__ step_range own_steps(uint32_t depth)
{
    uint32_t steps = DIVIDE_UP(depth, Engine::DEPTH), each = DIVIDE_UP(steps, gridDim.y);
    return {(int)(blockIdx.y * each), (int)min((blockIdx.y + 1) * each, steps)};
}

__device__ __forceinline__ float *own_split_results(const gemm_job &job, int row, int channel)
{
    const tensor &out = job.epilogue.out;
    return job.split_results + (blockIdx.y * tensor_pixels(out) + row) * tensor_lanes(out) +
           channel;
}

/* The pixel of `out` for a row of the tile, or -1. */
template <bool BACKWARD>
__device__ __forceinline__ int result_pixel(const tile_site &site, int row_in_tile)
{
    int row = site.first_row + row_in_tile;
    if (row >= site.row_end) return -1;
    if (!BACKWARD || site.phase.y.out_step * site.phase.x.out_step == 1) return row;
    return pixel_index(site.job.epilogue.out, site.phase.destination_of(site.phase.strips.at(row)));
}

/* The epilogue waits for each batch of addends, so they had better be near by then. */
template <class Engine, bool BACKWARD>
__device__ __forceinline__ void prefetch_addends(const tile_site &site)
{
    using T = typename Engine::element;
    constexpr int SPAN = 64 / sizeof(T), SPANS = DIVIDE_UP(Engine::COLUMNS, SPAN);
    const gemm_job &job = site.job;
    if (!tensor_exists(job.epilogue.addend) || job.split_results) return;
#pragma unroll 1
    for (int i = threadIdx.x; i < Engine::ROWS * SPANS; i += Engine::THREADS) {
        int pixel = result_pixel<BACKWARD>(site, i / SPANS);
        int column = site.first_column + i % SPANS * SPAN;
        if (pixel >= 0 && column < job.columns)
            prefetch_to_l2(
                tensor_at<T>(job.epilogue.addend, pixel, site.group * job.columns + column));
    }
}

template <class Engine, bool BACKWARD>
__device__ __forceinline__ void store_pixels(Engine &engine, char *shared, const tile_site &site,
                                             size_t part)
{
    const gemm_job &job = site.job;
    const conv_epilogue &epilogue = job.epilogue;
    int first = site.group * job.columns + site.first_column, end = (site.group + 1) * job.columns;
    int channel = first + Engine::column();
    moment_sums moments;
#pragma unroll 1
    for (int batch = 0; batch < Engine::BATCHES; batch++) {
        int pixels[Engine::BATCH];
#pragma unroll
        for (int i = 0; i < Engine::BATCH; i++)
            pixels[i] = channel < end ? result_pixel<BACKWARD>(site, Engine::row(batch, i)) : -1;
        pack<typename Engine::element> addends[Engine::BATCH];
        epilogue_fetch_addends(addends, epilogue, pixels, channel);
        pack<float> values[Engine::BATCH];
        engine.take(values, shared, batch);

        if (job.split_results) {
#pragma unroll
            for (int i = 0; i < Engine::BATCH; i++)
                if (pixels[i] >= 0)
                    pack_store(own_split_results(job, pixels[i], channel), values[i]);
            continue;
        }
        if (!BACKWARD && epilogue.moments)
            moments.add(values, pixels);
        else if (!BACKWARD)
            epilogue_activate(values, epilogue, channel);
        epilogue_store(epilogue, values, addends, pixels, channel);
    }
    if (!BACKWARD && epilogue.moments)
        moments.publish(epilogue, reinterpret_cast<float *>(shared), part,
                        {first, Engine::COLUMNS, end, Engine::column(), Engine::slot(),
                         Engine::THREADS * PACK / Engine::COLUMNS});
}

/* The grid is (row tiles x phases x groups x column tiles, splits, statistic groups). */
template <class Engine, bool BACKWARD>
__global__ void __launch_bounds__(Engine::THREADS, Engine::RESIDENT_BLOCKS)
    gemm_pixels_kernel(const __grid_constant__ gemm_job job)
{
    if (!Engine::AVAILABLE) return;
    extern __shared__ __align__(128) char gemm_shared[];
    uint32_t row_tile = blockIdx.x;
    int first_column = peel(row_tile, job.column_tiles) * Engine::COLUMNS;
    int group = peel(row_tile, job.groups);
    const kernel_phase &phase = job.phases.items[BACKWARD ? peel(row_tile, job.phases.count) : 0];
    int rows = phase.strips.count(job.images), rows_before = (int)blockIdx.z * rows;
    tile_site site = {
        job,         phase, group, rows_before + (int)row_tile * Engine::ROWS, rows_before + rows,
        first_column};
    windows_by_pixel<Engine> a(site);
    std::conditional_t<BACKWARD, input_columns<Engine>, filter_columns<Engine, true>> b(site);

    await_previous_kernel();
    if (site.first_row >= site.row_end) return; /* this phase is smaller than the first */
    prefetch_addends<Engine, BACKWARD>(site);
    Engine engine;
    engine.multiply(gemm_shared, a, b, own_steps<Engine>(phase.taps * job.tap_packs.value * PACK));
    size_t part = (size_t)blockIdx.z * DIVIDE_UP(rows, Engine::ROWS) + row_tile;
    store_pixels<Engine, BACKWARD>(engine, gemm_shared, site, part);
}

template <class Engine>
__device__ __forceinline__ void store_weight_grads(Engine &engine, char *shared,
                                                   const tile_site &site)
{
    const gemm_job &job = site.job;
    int column = site.first_column + Engine::column(), channel = site.group * job.columns + column;
    conv_epilogue accumulate = {job.epilogue.out, job.epilogue.out};
#pragma unroll 1
    for (int batch = 0; batch < Engine::BATCHES; batch++) {
        int rows[Engine::BATCH];
#pragma unroll
        for (int i = 0; i < Engine::BATCH; i++)
            rows[i] =
                column < job.columns ? site.weight_row(site.first_row + Engine::row(batch, i)) : -1;
        pack<float> values[Engine::BATCH];
        engine.take(values, shared, batch);
        if (!job.split_results) {
            epilogue_finish<float>(accumulate, values, rows, channel);
            continue;
        }
#pragma unroll
        for (int i = 0; i < Engine::BATCH; i++)
            if (rows[i] >= 0) pack_store(own_split_results(job, rows[i], channel), values[i]);
    }
}

/* The grid is (row tiles x groups x column tiles, splits). */
template <class Engine>
__global__ void __launch_bounds__(Engine::THREADS, Engine::RESIDENT_BLOCKS)
    gemm_weight_grad_kernel(const __grid_constant__ gemm_job job)
{
    if (!Engine::AVAILABLE) return;
    extern __shared__ __align__(128) char gemm_shared[];
    uint32_t row_tile = blockIdx.x;
    int first_column = peel(row_tile, job.column_tiles) * Engine::COLUMNS;
    int group = peel(row_tile, job.groups);
    const kernel_phase &phase = job.phases.items[0];
    tile_site site = {job, phase, group, (int)row_tile * Engine::ROWS, 0, first_column};
    windows_by_tap<Engine> a(site);
    filter_columns<Engine, false> b(site);

    await_previous_kernel();
    Engine engine;
    engine.multiply(gemm_shared, a, b, own_steps<Engine>(phase.strips.count(job.images)));
    store_weight_grads(engine, gemm_shared, site);
}

template <class Engine>
constexpr gemm_tile gemm_tile_of(const char *name)
{
    static_assert(Engine::SHARED_BYTES >= moment_sums::shared_bytes(Engine::THREADS));
    return {name,
            Engine::ROWS,
            Engine::COLUMNS,
            Engine::DEPTH,
            Engine::THREADS,
            Engine::RESIDENT_BLOCKS,
            Engine::SHARED_BYTES,
            gemm_pixels_kernel<Engine, false>,
            gemm_pixels_kernel<Engine, true>,
            gemm_weight_grad_kernel<Engine>};
}
