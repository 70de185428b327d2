/* Running any network on floats that the caller prepares, with its raw outputs on the host. Unlike
 * a detector, this leaves the threshold to be chosen after the run, and suppresses nothing. */
#pragma once

#include "data/planar.h"
#include "net/net.h"

typedef struct forward forward;

/* `n` is loaded, and must outlive it. */
forward *forward_open(net *n, dtype type, int batch, error *err);
void forward_close(forward *f); /* takes NULL */

/* Where the caller puts one image of the batch. The images follow one another, start black, and
 * keep their contents; a run may move them. */
planar_image forward_input(forward *f, int index);

/* If the network overflows fp16, this warns, runs it again in fp32, and stays in that. */
bool forward_run(forward *f, error *err);

/* The same on a batch that is elsewhere, or with NULL on forward_input(). */
bool forward_run_on(forward *f, const float *images, error *err);

/* The output layer's [c][h][w] floats for each image. They last until the next run. */
const float *forward_output(const forward *f);

/* One slot of a detection head. */
typedef struct {
    head_kind kind;
    box bounds;
    float objectness;
    float uncertainties[4]; /* of a Gaussian head */
    const float *scores;    /* of each class, and 0 unless above the threshold */
} candidate;

typedef void candidate_visitor(void *context, const candidate *found);

/* Counts the slots of an image whose objectness exceeds the threshold, and all those of a [region].
 * Unless `visit` is NULL, it is handed each, in the order of the slots. */
int forward_find(forward *f, int index, decode_request request, candidate_visitor *visit,
                 void *context);
