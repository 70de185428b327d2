/* Where the operands of an implicit matrix product lie. For each step along the depth, an operand
 * is a panel of packs. Its `gather(step, copy)` calls `copy(i, j, address, exists)` for the packs
 * that are this thread's to move; one that does not exist is zero, and its address is not valid.
 *
 * Packs run along the depth if ALONG_DEPTH, so that the panel has a line for each row or column of
 * the tile. Otherwise they run across it, and the panel has a line for each unit of depth. */
#pragma once

#include "cuda/conv_gemm.cuh"

/* Deals a panel's packs to threads. Neighbours take up to 8 packs of one line. */
template <int WIDTH, int DEPTH, int THREADS, bool PACKS_ALONG_DEPTH>
struct panel {
    static constexpr bool ALONG_DEPTH = PACKS_ALONG_DEPTH;
    static constexpr int LINES = ALONG_DEPTH ? WIDTH : DEPTH;
    static constexpr int PACKS = (ALONG_DEPTH ? DEPTH : WIDTH) / PACK;
    static constexpr int ACROSS = MIN(PACKS, 8), DOWN = THREADS / ACROSS;
    static constexpr int OWN_LINES = LINES / DOWN, OWN_PACKS = PACKS / ACROSS;
    static_assert(LINES % DOWN == 0 && PACKS % ACROSS == 0 && (!ALONG_DEPTH || OWN_PACKS == 1));

    static __device__ int line(int i)
    {
        return (int)(threadIdx.x / ACROSS) + i * DOWN;
    }
    static __device__ int pack_in_line(int j)
    {
        return (int)(threadIdx.x % ACROSS) + j * ACROSS;
    }
};

/* The tile that a block works on. */
struct tile_site {
    const gemm_job &job;
    const kernel_phase &phase;
    int group;
    int first_row, row_end; /* as pixels, they count through all images */
    int first_column;       /* in the group */

    template <class T>
    __device__ const T *source() const
    {
        return tensor_at<T>(job.source, 0, group * job.tap_channels);
    }
    __device__ bool in_source(int y, int x) const
    {
        return is_below(y, job.source.h) && is_below(x, job.source.w);
    }
    /* The row of the weights for an index into taps x inputs, or -1 for padding. */
    __device__ int weight_row(int index) const
    {
        int tap = (int)job.tap_packs.quotient((uint32_t)index / PACK);
        int channel = index - tap * (int)job.tap_packs.value * PACK;
        bool exists = tap < phase.taps && channel < job.tap_channels;
        return exists ? tap * job.tap_channels + channel : -1;
    }
};

/* Rows are pixels, and the depth is their windows. */
template <class Engine>
struct windows_by_pixel : panel<Engine::ROWS, Engine::DEPTH, Engine::THREADS, true> {
    using T = typename Engine::element;
    using self = windows_by_pixel;
    const tile_site &site;
    int pixel[self::OWN_LINES], y[self::OWN_LINES], x[self::OWN_LINES]; /* of the first tap */

    __device__ explicit windows_by_pixel(const tile_site &at) : site(at)
    {
#pragma unroll
        for (int i = 0; i < self::OWN_LINES; i++) {
            int row = site.first_row + self::line(i);
            point p = site.phase.source_of(site.phase.strips.at(min(row, site.row_end - 1)));
            pixel[i] = pixel_index(site.job.source, p);
            y[i] = row < site.row_end ? p.y : FAR_OUTSIDE;
            x[i] = p.x;
        }
    }

    template <class Copy>
    __device__ void gather(int step, Copy copy) const
    {
        const tensor &source = site.job.source;
        uint32_t tap = step * self::PACKS + self::pack_in_line(0);
        int channel = peel(tap, site.job.tap_packs) * PACK;
        int2 reach = site.phase.reach_of(tap);
        const T *first =
            pixels_after(site.source<T>() + channel, reach.y * source.w + reach.x, source.stride);
#pragma unroll
        for (int i = 0; i < self::OWN_LINES; i++)
            copy(i, 0, pixels_after(first, pixel[i], source.stride),
                 site.in_source(y[i] + reach.y, x[i] + reach.x));
    }
};

/* Rows are taps x inputs, and the depth is pixels. */
template <class Engine>
struct windows_by_tap : panel<Engine::ROWS, Engine::DEPTH, Engine::THREADS, false> {
    using T = typename Engine::element;
    using self = windows_by_tap;
    const tile_site &site;
    const T *first[self::OWN_PACKS];
    int2 reach[self::OWN_PACKS];

    __device__ explicit windows_by_tap(const tile_site &at) : site(at)
    {
        const tensor &source = site.job.source;
#pragma unroll
        for (int j = 0; j < self::OWN_PACKS; j++) {
            uint32_t tap = site.first_row / PACK + self::pack_in_line(j);
            int channel = peel(tap, site.job.tap_packs) * PACK;
            reach[j] = site.phase.reach_of(tap);
            first[j] = pixels_after(site.source<T>() + channel, reach[j].y * source.w + reach[j].x,
                                    source.stride);
        }
    }

    template <class Copy>
    __device__ void gather(int step, Copy copy) const
    {
        const tensor &source = site.job.source;
#pragma unroll
        for (int i = 0; i < self::OWN_LINES; i++) {
            point p =
                site.phase.source_of(site.phase.strips.at(step * self::LINES + self::line(i)));
#pragma unroll
            for (int j = 0; j < self::OWN_PACKS; j++)
                copy(i, j, pixels_after(first[j], pixel_index(source, p), source.stride),
                     p.n < source.n && site.in_source(p.y + reach[j].y, p.x + reach[j].x));
        }
    }
};

/* Columns are filters: of the weights, with taps x inputs as the depth, or else of `grad`, with
 * pixels as the depth. */
template <class Engine, bool OF_WEIGHTS>
struct filter_columns : panel<Engine::COLUMNS, Engine::DEPTH, Engine::THREADS, false> {
    using T = typename Engine::element;
    using self = filter_columns;
    const tile_site &site;

    __device__ explicit filter_columns(const tile_site &at) : site(at)
    {
    }

    template <class Copy>
    __device__ void gather(int step, Copy copy) const
    {
        const gemm_job &job = site.job;
        int column = site.first_column + self::pack_in_line(0) * PACK;
        const T *first = tensor_at<T>(job.factor, 0, site.group * job.columns + column);
#pragma unroll
        for (int i = 0; i < self::OWN_LINES; i++) {
            int index = step * self::LINES + self::line(i);
            int row = OF_WEIGHTS ? site.weight_row(index) : index;
            bool exists = OF_WEIGHTS ? row >= 0 : row < site.phase.strips.count(job.images);
#pragma unroll
            for (int j = 0; j < self::OWN_PACKS; j++) {
                int offset = j * self::ACROSS * PACK;
                copy(i, j, pixels_after(first, row, job.factor.stride) + offset,
                     exists && column + offset < job.columns);
            }
        }
    }
};

/* Columns are the weights' inputs, and the depth is a phase's taps x filters. */
template <class Engine>
struct input_columns : panel<Engine::COLUMNS, Engine::DEPTH, Engine::THREADS, true> {
    using T = typename Engine::element;
    using self = input_columns;
    const tile_site &site;

    __device__ explicit input_columns(const tile_site &at) : site(at)
    {
    }

    template <class Copy>
    __device__ void gather(int step, Copy copy) const
    {
        const gemm_job &job = site.job;
        uint32_t tap = step * self::PACKS + self::pack_in_line(0);
        int filter = site.group * job.tap_channels + peel(tap, job.tap_packs) * PACK;
        bool exists = tap < (uint32_t)site.phase.taps;
        int across = peel(tap, site.phase.taps_across);
        const T *first =
            pixels_after(tensor_at<T>(job.factor, 0, filter),
                         site.phase.weight_row(job.factor, (int)tap, across), job.factor.stride);
#pragma unroll
        for (int i = 0; i < self::OWN_LINES; i++) {
            int column = site.first_column + self::line(i);
            copy(i, 0, pixels_after(first, column, job.factor.stride),
                 exists && column < job.columns);
        }
    }
};
