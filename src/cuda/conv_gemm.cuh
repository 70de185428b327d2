/* Convolutions as matrix products whose operands are gathered on the way in. With `taps x inputs`
 * meaning every tap's channels in turn, each tap padded to whole packs:
 *
 *                      rows            columns    depth
 *     forward          pixels          filters    taps x inputs
 *     data gradient    pixels          inputs     taps x filters
 *     weight gradient  taps x inputs   filters    pixels
 *
 * A block computes one tile of one group. Where tiles are too few to fill the card, the depth is
 * split among blocks, and a second kernel adds their results in order. */
#pragma once

#include "cuda/conv_epilogue.cuh"
#include "cuda/conv_window.cuh"

struct gemm_job {
    tensor source; /* what the window slides over */
    tensor factor; /* the weights; for their gradient, `grad` */
    phase_set phases;
    conv_epilogue epilogue;
    int images;        /* in a statistic group */
    int tap_channels;  /* of the source, in one group */
    divisor tap_packs; /* the same, in packs */
    int columns;       /* in one group */
    divisor column_tiles, groups;
    float *split_results; /* dense copies of `out`, one for each split; null if there is one */
};

/* A tile shape and its kernels. */
struct gemm_tile {
    const char *name;
    int rows, columns, depth; /* of one step */
    int threads, most_resident;
    size_t shared_bytes;
    void (*forward)(gemm_job), (*data_grad)(gemm_job), (*weight_grad)(gemm_job);
};

struct gemm_family {
    const gemm_tile *tiles;
    int tile_count;
    int products_per_clock; /* the peak of one multiprocessor */
};

/* Does the op with whichever of the family's tiles suits it best. */
void conv_gemm(gpu_queue *q, const op &o, const gemm_family &family);
