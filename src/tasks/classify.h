/* Classifying images: the centre crop and the network on the device, and top-k accuracy. */
#pragma once

#include "data/dataset.h"
#include "net/net.h"

/* Fails unless the network's head gives classes. */
bool classifier_check(const net *n, error *err);
int classifier_classes(const net *n);

typedef struct classifier classifier;

/* `n` is loaded, and must outlive the classifier. `batch` is the most images in one run. With
 * `arrays`, it takes .npy files and no images. */
classifier *classifier_open(net *n, dtype type, int batch, bool arrays, error *err);
void classifier_close(classifier *c); /* takes NULL */

/* The same, but halves the batch until memory holds it. */
classifier *classifier_open_to_fit(net *n, dtype type, int *batch, bool arrays, error *err);

/* Gives a row of probabilities for each image, which lasts until the next run. If the network
 * overflows fp16, the classifier warns, runs it again in fp32, and stays in that. */
const float *classifier_run(classifier *c, const image *on_device, int count, error *err);
const float *classifier_run_array(classifier *c, const char *path, error *err);

/* The likeliest class after `previous`, or of all if that is -1. Of equals, the lowest comes first.
 * Returns -1 after the last. */
int class_next_likeliest(const float *probabilities, int classes, int previous);

/* A scorer is opened once, and may be run many times while the network trains. */
typedef struct class_scorer class_scorer;

/* Unreadable images are dropped from `set`, with a warning. It must outlive the scorer. `share` is
 * that of the device's and the host's free memory that may hold images. */
class_scorer *class_scorer_open(net *n, dataset *set, dtype type, float share, error *err);
void class_scorer_close(class_scorer *s); /* takes NULL */

/* Gives, for each image, how many classes come before its own; only the set's leaves count, or
 * else a tree's, and an image of another class is a miss. This lasts until the next run. */
const int *class_scorer_run(class_scorer *s, error *err);

/* The share of the places that are among the first `top`. */
double class_accuracy(const int *places, int count, int top);
