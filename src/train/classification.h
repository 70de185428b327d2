/* Training a classifier. */
#pragma once

#include "train/task.h"

/* As train_task_open(), for a classifier. Its metrics are top-1, and top-k for the .data file's k
 * if there are more classes than that. */
train_task *classification_task_open(net *n, const data_file *data, bool scored, error *err);
