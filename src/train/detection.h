/* Training a detector. */
#pragma once

#include "data/batch.h"
#include "tasks/score.h"
#include "train/task.h"

/* As train_task_open(), for a detector. Runs are scored at an overlap of 0.75 too. */
train_task *detection_task_open(net *n, const data_file *data, const score_rule *rule, error *err);

/* The training set, which has its images once the task is loaded. */
const batch_source *detection_task_source(const train_task *task);

/* The last validation in full. */
score detection_task_score(train_task *task);
