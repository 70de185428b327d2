/* Training a detector. */
#pragma once

#include "data/data_file.h"
#include "tasks/score.h"
#include "train/task.h"

/* Checks the cfg's settings and reads the lists and labels, which needs no device. Runs are scored
 * by `rule` and at an overlap of 0.75, or not at all if `rule` is NULL. Close it before the net. */
train_task *detection_task_open(net *n, const data_file *data, const score_rule *rule, error *err);

/* The last validation in full. */
score detection_task_score(train_task *task);

/* The images that are scored. */
const dataset *detection_task_validation_set(const train_task *task);
