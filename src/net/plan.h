/* A network compiled for one job, input size, batch and precision. To run it, fill its feeds
 * through plan_feed(), call plan_submit(), and later plan_collect() and read through plan_result().
 * Up to PLAN_DEPTH runs may be under way, so that the host need never stall the device.
 *
 * If the net has ranks, they share a training step by whole groups of images: see
 * ranks_share_groups(). Each feeds its own images alone, and gets the results of all. */
#pragma once

#include "net/net.h"

enum { PLAN_DEPTH = 4 };

typedef struct {
    bool training; /* a run is then a whole step, with the update */
    dtype type;
    int width, height;
    int batch;
    int subdivisions;        /* groups of images with their own batch statistics; 0 counts as 1 */
    int max_boxes;           /* in each image's truth */
    bool planar_input;       /* floats in Darknet's order, in place of sample records */
    bool unfused;            /* for tests of the planner */
    bool fused_as_for_gpu;   /* likewise, on a CPU */
    bool trial;              /* it is only found to fit: it takes no memory, and cannot run */
    int max_groups_per_pass; /* 0 for as many as memory holds */

    /* Layers whose outputs become results. A head's is its gradient, in training. */
    const int *taps;
    int tap_count;

    /* May add ops, feeds and results after the last layer's; it keeps the tensors that it needs. */
    bool (*extend)(graph *g, void *context);
    void *context;
} plan_request;

typedef struct plan plan;

/* The standard feeds and results. Those of each image have `batch` rows on the host. */
typedef struct {
    tensor input; /* for each image, a sample, a sample_pair for flow, or [c][h][w] floats */
    tensor truth; /* for each image, max_boxes labelled_box records, or a float for each class, in
                   * rows of truth.stride */
    tensor *taps; /* for each image, [c][h][w] floats */
    const graph_head *heads;
    int head_count;
} plan_ports;

plan *plan_open(net *n, const plan_request *request, error *err);
void plan_close(plan *p); /* takes NULL */
const plan_ports *plan_get_ports(const plan *p);

/* The host's copy of a feed. It keeps its contents from run to run. */
void *plan_feed(plan *p, tensor feed);

/* The next run takes this one feed from `data`, which saves copying a large one. */
void plan_lend_feed(plan *p, tensor feed, const void *data);

/* Sets the next training step's number (from 1), its learning rate and its random numbers. */
void plan_set_step(plan *p, int64_t step, float rate, uint64_t seed);

/* Ranks reach a decision at the same step, without waiting for each other, by sending it along with
 * a step. The second tells whether any rank voted in the collected one. Alone, there is no vote. */
void plan_set_vote(plan *p, bool vote);
bool plan_has_votes(const plan *p);

/* A plan is compiled again when a later one has needed a larger workspace. Ranks must do that
 * together, so they call this for their training plans after they may have opened another. */
bool plan_renew(plan *p, error *err);

/* Queues a run. A training run adds the batch to net.seen. */
bool plan_submit(plan *p, error *err);

/* Waits for the oldest run that has not been collected. Its results last until the next
 * plan_collect(). */
bool plan_collect(plan *p, error *err);
const void *plan_result(const plan *p, tensor result);

/* The collected training step's loss, as Darknet prints it. Flow heads' losses are added up. */
double plan_loss(const plan *p);

/* Where that step first had a loss or, going backward, a gradient that is not finite; or -1. */
int plan_first_bad_layer(const plan *p);

/* Where a HOME_PLAN tensor is on the device, for results too large to fetch whole every time. */
void *plan_address(const plan *p, tensor kept);

/* What a run consists of, for benchmarks. */
typedef struct {
    const op *ops;
    int op_count;
    device_program *program;
    int passes;
    size_t device_bytes; /* with the parameters and the workspace */
} plan_contents;

plan_contents plan_describe(const plan *p);
