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
    POOL_CELLS = 4,
    SLAB_BYTES = SLAB_PIXELS * SLAB_LINE_BYTES,
    MAX_SPLITS = 8,
    OCTET = 8,             /* pixels of which a thread has four sums */
    MAX_SPLIT_PIXELS = 96, /* that one block finishes */
    PIXEL_SUMS_BYTES = WGMMA_ROWS * sizeof(float),
};

using tile_sums = float[WGMMA_MAX_COLUMNS / 2];

struct conv_tiling {
    bool patches; /* a tile is a rectangle, fetched with its halo; else a run, fetched per tap */
    bool abreast; /* the consumers take a band of 64 channels each; else they take tiles in turn */
    int pixels;
    int burst;  /* steps that share a slot of the rings, so that short ones need fewer barriers */
    int splits; /* blocks that share the depth of a tile: see conv_split.cuh */

    __host__ __device__ int bands() const
    {
        return abreast ? CONSUMERS : 1;
    }
    /* That a block works on at once. */
    __host__ __device__ int tiles_in_hand() const
    {
        return abreast ? 1 : CONSUMERS;
    }
};

/* What a consumer needs of a tap, in one word so that it is one load. Taps that follow each other
 * may read the same fetch of pixels, each from its own line on. */
struct tap_step {
    uint32_t bits;

    static tap_step make(uint32_t shift_bytes, int next, bool closes_fetch)
    {
        return {(uint32_t)closes_fetch << 31 | (uint32_t)next << 16 | shift_bytes / 16};
    }
    __device__ uint32_t shift_units() const
    {
        return bits & 0xFFFF;
    }
    /* The first tap of the next burst. */
    __device__ int next() const
    {
        return (int)(bits >> 16 & 0xFF);
    }
    __device__ int closes_fetch() const
    {
        return (int)(bits >> 31);
    }
};

struct conv_tap {
    tap_step step;
    uint8_t weights;   /* its index in the window */
    uint8_t dx, dy;    /* of the fetch */
    uint8_t fetch_end; /* the first tap of the next fetch */
};

struct conv_phase_taps {
    int first, end;
    int bursts, fetches; /* slots of the two rings; no fetches if the next phase does them */
};

struct patch_size {
    int width, height;
};

/* Of a tensor shaped like the results: a map for each phase; or, if there is a single phase, one
 * for whole slabs and one for the last part of a tile. */
struct slab_maps {
    CUtensorMap map[MAX_PHASES];
};

struct conv_job {
    CUtensorMap source, weights;
    slab_maps out, addend;
    slab_maps side; /* the input of the batch norm whose sums are taken, or the pooled results */
    conv_tiling tiling;

    /* The grid is [split][walk][channel tile]. A walk takes every `walks`-th tile of pixels. */
    int channel_tiles, walks, tiles;
    divisor columns, rows; /* of an image: in tiles if they are patches, else in pixels */
    divisor group_tiles;   /* in a group of images that share statistics */
    int group_pixels;
    run_axis x, y;     /* over the source; their counts are the size of a phase's results */
    int chunk, chunks; /* a step takes a chunk of the source's channels, and a block so many */
    int own_pixels;    /* of a tile, that a block finishes */
    divisor own_octets;

    ring pixel_ring, weight_ring, slab_ring[CONSUMERS];
    ring turns;      /* barriers only */
    ring parts_ring; /* one slot, for the sums of all splits; or none */
    uint32_t fetch_bytes, band_bytes;
    uint32_t pixel_step_bytes, weight_step_bytes; /* within a burst */
    int slot_fetches, pixel_readers;
    uint64_t pixel_layout, weight_layout;
    bool resident_weights; /* the ring holds them all, and is filled once */
    bool settled_weights;
    const char *next_weights;
    uint32_t next_bytes;

    bool has_addend, has_out, pools;
    uint32_t side_offset; /* in a slab's slot, where it shares the results' place if it can */
    int channels, lanes;
    activation activation;
    const float *bias;

    /* Batch norm's sums. A data gradient takes them with the stats and the input of the batch norm
     * that made its channels first_summed to first_summed + summed_lanes. */
    int first_summed, summed_lanes;
    int parts, walk_parts; /* of each group: in all, and from different tiles */
    float *partials;
    const float *stats;

    int phases;
    conv_phase_taps phase[MAX_PHASES];
    conv_tap taps[MAX_TAPS];
    patch_size fetch;

    /* Slots of the two rings that all the phases of a tile take. */
    int tile_bursts, tile_fetches;
};

/* What a block sends to the others of its split, and gets from them. */
__host__ __device__ inline int sent_bytes(const conv_job &job)
{
    return (job.tiling.pixels - job.own_pixels) * PIXEL_SUMS_BYTES;
}

/* The job with everything but its addresses. Returns false if the op cannot be tiled this way. */
bool conv_job_plan(conv_job *job, const gpu_card &card, const op &o, conv_tiling tiling);

/* The same for the tiling that should be fastest. */
bool conv_job_choose(conv_job *job, const gpu_card &card, const op &o);
