/* What the host tells the kernel that does OP_CONV and OP_CONV_DATA_GRAD. */
#pragma once

#include "cuda/pack.cuh"
#include "cuda/sm90/pipeline.cuh"
#include "cuda/sm90/tensor_map.cuh"
#include "cuda/sm90/wgmma.cuh"

enum {
    CONSUMERS = 2,
    MAX_PHASES = 4,
    MAX_TAPS = MAX_WINDOW * MAX_WINDOW,
    PATCH_WIDTH = 8,  /* pixels: one group of an operand's lines */
    PIXEL_STEP = 16,  /* tiles are a multiple of this */
    SLAB_PIXELS = 64, /* results leave in slabs of 64 channels by this many pixels */
    SLAB_LINE_BYTES = WGMMA_ROWS * ELEMENT_BYTES,
    SLAB_BYTES = SLAB_PIXELS * SLAB_LINE_BYTES,
};

/* The widest tile whose sums fit in a consumer's registers. */
constexpr __host__ __device__ int max_tile_pixels(int bands)
{
    return bands == 1 ? 256 : 176;
}

struct conv_tiling {
    bool patches; /* a tile is a rectangle, fetched with its halo; else a run, fetched per tap */
    bool abreast; /* the consumers split a tile's channels; else they take tiles in turn */
    int bands;    /* of 64 channels, for each consumer */
    int pixels;
};

/* Taps that follow each other may read the same fetch of pixels, each from its own line on. */
struct alignas(8) conv_tap {
    uint16_t shift_bytes;
    uint8_t weights; /* its index in the window */
    uint8_t dx, dy;  /* of the fetch */
    bool opens_fetch, closes_fetch;
};

struct conv_phase_taps {
    int first, end, fetches;
};

struct conv_job {
    CUtensorMap source, weights, out[MAX_PHASES], addend[MAX_PHASES];
    conv_tiling tiling;

    /* Blocks that differ only in their channels are neighbours, and share a walk over the tiles. */
    divisor channel_tiles;
    int walks, tiles;
    divisor columns, rows; /* of an image: in tiles if they are patches, else in pixels */
    divisor group_tiles;   /* in a group of images that share statistics */
    int group_pixels;
    int width, height; /* of a phase's results */
    run_axis x, y;     /* over the source */

    int phases;
    conv_phase_taps phase[MAX_PHASES];
    conv_tap taps[MAX_TAPS];
    int depth, chunk, chunks; /* the channels summed over, of which a step takes a chunk */

    ring pixel_ring, weight_ring, slab_ring[CONSUMERS], turns;
    uint32_t fetch_bytes, band_bytes;
    uint64_t pixel_layout, weight_layout;
    bool resident_weights; /* the ring holds them all, and is filled once */

    int channels, lanes;
    int store_pixels; /* in one copy */
    bool has_addend;
    const float *bias;
    activation activation;
    float *partials; /* for gpu_finish_moments */
    int parts;
};

/* The job with everything but its addresses. Returns false if the op cannot be tiled this way. */
bool conv_job_plan(conv_job *job, const gpu_card &card, const op &o, conv_tiling tiling);

/* The same for the tiling that should be fastest. */
bool conv_job_choose(conv_job *job, const gpu_card &card, const op &o);

/* The sides of a fetched patch. */
struct patch_size {
    int width, height;
};

patch_size conv_patch_size(const conv_job &job, const op &o);
