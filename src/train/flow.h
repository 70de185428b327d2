/* Training a network for optical flow. */
#pragma once

#include "train/task.h"

/* As train_task_open(), for a network that ends in [flow]. */
train_task *flow_task_open(net *n, const data_file *data, error *err);
