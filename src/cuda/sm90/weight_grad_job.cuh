/* What the host tells the kernels of OP_CONV_WEIGHT_GRAD. */
#pragma once

#include "cuda/pack.cuh"
#include "cuda/sm90/pipeline.cuh"
#include "cuda/sm90/tensor_map.cuh"
#include "cuda/sm90/wgmma.cuh"

enum {
    MAX_STRIPS = 3,
    STRIP_CHANNELS = 64,
    STRIP_LINE_BYTES = STRIP_CHANNELS * ELEMENT_BYTES,
    HALO_WINDOW = 3, /* the size of the windows whose taps share their pixels */
};

enum weight_grad_fetch {
    /* A run of pixels for each tap. A consumer takes one strip: a tap of 64 input channels. */
    FETCH_TAPS,
    /* A patch 8 pixels wide, with its halo. A consumer takes a row of the window. */
    FETCH_PATCHES,
    /* The same for a run of pixels. The images get one more row and column, of zeros, so that a
     * tap is a constant distance along the run. */
    FETCH_PADDED_RUNS,
};

struct weight_grad_tiling {
    weight_grad_fetch fetch;
    int consumers, columns;
    int pixels; /* in a step */
    int splits;
};

/* One side of the product, within a slot of the ring. */
struct weight_grad_operand {
    uint64_t layout;
    uint32_t offset, consumer_bytes, slice_bytes;
};

/* How a tile's sums map to the weights. Tiles are [input tile][output tile]. */
struct weight_grad_layout {
    weight_grad_tiling tiling;
    divisor tiles, output_tiles;
    divisor chunks; /* of the input's channels */
    int chunk, taps, channels, lanes;
    float *total;
    float4 *partials; /* [split][tile][consumer][columns / 8][thread] */
};

struct weight_grad_job {
    CUtensorMap in, grad;
    weight_grad_layout layout;
    int steps;
    divisor columns, rows; /* of an image: in patches or in pixels */
    window window;

    ring stages;
    uint32_t step_bytes;
    uint32_t in_offset, in_copy_bytes; /* `grad` comes first in a slot */
    int in_copies;
    sweep in_x, in_y; /* the pixels of one copy */
    weight_grad_operand left, right;
};

/* The job with everything but its addresses. Returns false if the op cannot be tiled this way. */
bool weight_grad_job_plan(weight_grad_job *job, const gpu_card &card, const op &o,
                          weight_grad_tiling tiling);

/* The same for the tiling that should be fastest. */
bool weight_grad_job_choose(weight_grad_job *job, const gpu_card &card, const op &o);
