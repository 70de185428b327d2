/* Tensor maps, which tell the copy engine how to move 16-bit pixels to and from shared memory. Each
 * pixel becomes a swizzled line of 32 or 64 channels. What lies outside the tensor loads as zero
 * and is not stored. A dry run gets empty maps. */
#pragma once

#include "cuda/queue.cuh"

#include <cuda.h>

enum { ELEMENT_BYTES = 2 };

/* Pixels at any spacing; the strides count elements. */
struct pixel_grid {
    void *data;
    int c, w, h, n;
    size_t x_stride, y_stride, n_stride;
};

pixel_grid grid_of(const tensor &t);

/* The pixels of `t` as one row for each of `rows` equal runs of images. */
pixel_grid grid_of_rows(const tensor &t, int rows);

/* Visits `count` pixels, `step` apart. */
struct sweep {
    int count, step = 1;
};

/* A box is a rectangle of pixels in one image. */
CUtensorMap map_boxes(gpu_queue *q, const pixel_grid &grid, int channels, sweep x, sweep y);

/* A sweep of every image that starts at `first`, which may be outside it. */
struct run_axis {
    int first, count, step;
};

/* A run is `pixels` consecutive stops of the sweep, across rows and images: the im2col mode. */
CUtensorMap map_runs(gpu_queue *q, const pixel_grid &grid, int channels, int pixels, run_axis x,
                     run_axis y);

/* Whether the op is one that the kernels of this folder can take. */
bool sm90_accepts(const op &o);

enum { MAX_WINDOW = 7 };
