/* A convolution and its gradients as matrix products, without ever building the matrix.
 *
 * A sweep moves a window over a source tensor. The element under tap t and channel k at position p
 * is at position_offsets[p] + tap_offsets[t, k], so two small tables stand for the matrix, and the
 * weight gradient only swaps them. A task takes a block of whole lines of positions and a run of
 * panels, which are as many result channels as the registers hold. Where the window leaves the
 * image, the task first copies its rows into a band with a border of zeros, in its own cache. */
#pragma once

#include "cpu/kernels.h"

/* At position i, tap t reads the source at origin + i * step + t * tap_step. */
typedef struct {
    int count, origin, step;
    int taps, tap_step;
    int first_weight, weight_step; /* tap t is the weights' first_weight + t * weight_step */
    int first_target, target_step; /* position i is the result's first_target + i * target_step */
} sweep_axis;

typedef struct {
    const cpu_kernels *kernels;
    const tensor *source, *target; /* the target has a pixel for each position */
    sweep_axis y, x;

    /* A depthwise convolution counts as one group, in which each column has its own channel. */
    bool depthwise;
    int groups, channels, columns; /* of the source and of the target, in each group */
    int depth;                     /* taps times channels */
    int panels, panel_width;

    int block_lines, blocks;
    int task_panels, splits; /* tasks for each block */

    bool in_place;  /* no band is needed */
    int image_rows; /* of the band, or of the source if in place; the same for the pitches */
    size_t pitch, row_pitch;
    ptrdiff_t *tap_offsets; /* go on to a multiple of PRODUCT_ROWS */

    size_t band_floats, table_size; /* for each thread */
    float *bands;
    ptrdiff_t *tables;
} sweep;

typedef struct {
    int group, first;   /* its first column within the group */
    int target_channel; /* of that column */
    int source_channel; /* the first that it reads */
    int count, width;   /* its columns, and the same in whole vectors */
} panel;

/* What a task's products read. The tables go on to a multiple of PRODUCT_ROWS. */
typedef struct {
    const float *source; /* at `first_channel` */
    int first_channel;
    int positions;
    const ptrdiff_t *position_offsets, *target_pixels;
} sweep_block;

sweep_axis sweep_forward_axis(window_axis axis, int outputs);

/* Takes a sweep with its tensors and axes, and sets its groups and panels. */
void sweep_set_channels(sweep *s, const cpu_queue *q, int groups);

/* Cuts the sweep into blocks of about `positions`, or fewer if the band would leave the cache, and
 * runs of up to `panels`. Takes the scratch memory, and fills tap_offsets. */
void sweep_cut(sweep *s, cpu_queue *q, int positions, int panels);

panel sweep_panel(const sweep *s, int index);

/* Readies a block for the panels of one split, in the thread's own memory. */
sweep_block sweep_load_block(const sweep *s, int block, int split, int thread);

/* Copies the panel's channels of `rows` pixels from `pixel` on, into dense rows of its width. The
 * columns past its count get any values, and so do their sums, which nothing keeps. */
void sweep_pack_panel(const sweep *s, float *to, const panel *p, const tensor *t, size_t pixel,
                      int rows);
