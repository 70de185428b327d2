/* Optical flow between two frames of any size, and a network's error on a set of pairs. A network
 * that overflows fp16 gets a warning, and runs in fp32 from then on. */
#pragma once

#include "data/pairs.h"
#include "data/stage.h"
#include "net/plan.h"

/* Raises a frame's size to the nearest that the network's layers fit. */
bool flow_pad_size(int *width, int *height, const net *n, error *err);

/* It starts zeroed but for a loaded flow network and a type, and keeps the plan of the last size.
 */
typedef struct {
    net *net;
    dtype type;
    plan *plan;
    plan_request request;
    int frame_width, frame_height;
    image_stage stage;
} flow_finder;

/* The frames are on the host, and of one size. */
bool flow_find(flow_finder *f, flow_field *found, arena *a, const image frames[2], error *err);
void flow_finder_close(flow_finder *f); /* takes a zeroed one */

/* The same for a single pair. */
bool flow_estimate(flow_field *found, arena *a, net *n, dtype type, const image frames[2],
                   error *err);

/* It is opened once and may be run many times while the network trains. */
typedef struct flow_scorer flow_scorer;

/* `share` is that of free memory which may hold pairs, as in cache_request. Unreadable pairs are
 * dropped from `set`, with a warning. `n` and `set` must outlive the scorer. */
flow_scorer *flow_scorer_open(net *n, dataset *set, dtype type, float share, error *err);
void flow_scorer_close(flow_scorer *s); /* takes NULL */

/* End-point errors in pixels: means over each pair's known pixels, and then over the pairs. */
typedef struct {
    double error;
    double zero_flow_error; /* of a network that sees no motion */
} flow_score;

/* With the parameters as they are after all queued work. */
bool flow_scorer_run(flow_scorer *s, flow_score *result, error *err);
