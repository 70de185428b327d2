/* From what a user asks for to a run, for the commands and the library alike. */
#pragma once

#include "train/trainer.h"

/* Reads the data set at `data_path`, or if that is NULL the cfg's own. `steps` replaces max_batches
 * unless it is 0. The net's sections take both, for the cfg that the run records. */
bool train_choose_data(data_file *data, arena *a, net *n, const char *data_path, int steps,
                       error *err);

/* Takes the periods from the .data file, and the folder unless there is one. */
void train_complete_request(train_request *request, const data_file *data);
