/* The work that `darknet bench` times: real steps of a network, on generated images. */
#pragma once

#include "data/batch.h"
#include "net/plan.h"
#include "tasks/detect.h"

/* Pictures of a usual size, with boxes, or pairs of the input's size, on the device. They start
 * zeroed. */
typedef struct {
    arena memory;
    dataset set;
    image_cache *cache;
} bench_images;

bool bench_images_open(bench_images *images, const net *n, const plan_request *request, error *err);
void bench_images_close(bench_images *images);

typedef struct {
    net *net;
    plan_request request;
    plan *plan;
    int64_t queued, collected;

    net_settings settings; /* the network's, with the job's batch */
    batch_source source;
    float rate;

    int output_layer; /* of a network that finds no boxes */
    detect_ports ports;
    detection *on_device, *on_host;
} bench_job;

/* `request` gives the job, type, size, batch and subdivisions. The job must stay where it is, and
 * be closed even if this fails. */
bool bench_job_open(bench_job *job, net *n, bench_images *images, plan_request request, error *err);
void bench_job_close(bench_job *job);

/* Runs the steps, with up to `depth` under way at once, and waits for the last. */
bool bench_job_run(bench_job *job, int64_t steps, int depth, error *err);

/* Random weights are made to act like trained ones by these two. The first gives batch norm its
 * rolling values, without which activations fade to zero in a deep network. The second gives an
 * inference job a threshold that leaves a usual number of boxes. */
bool bench_settle_statistics(net *n, bench_images *images, plan_request request, error *err);
bool bench_job_settle_threshold(bench_job *job, error *err);

/* Of the last step: the loss, or the boxes found in an average image. NaN if the network's outputs
 * were not finite. */
double bench_job_outcome(const bench_job *job);
