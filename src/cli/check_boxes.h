/* What `darknet check` tells of a detector's set. Its task is loaded. */
#pragma once

#include "train/detection.h"

/* Prints the boxes of each class and the fit of the anchors, and warns of what will train badly. */
bool check_boxes(const net *n, const train_task *task, const char *const *names, arena *a,
                 error *err);

/* Draws the first samples of the first step, as the network will get them, with their boxes. */
bool check_draw_batch(const net *n, const train_task *task, const char *const *names,
                      const char *path, arena *a, error *err);
