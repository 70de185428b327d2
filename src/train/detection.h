/* Training a detector. */
#pragma once

#include "tasks/score.h"
#include "train/task.h"

/* As train_task_open(), for a detector. Runs are scored at an overlap of 0.75 too. */
train_task *detection_task_open(net *n, const data_file *data, const score_rule *rule, error *err);

/* The last validation in full. */
score detection_task_score(train_task *task);
