/* A line that shows how training goes. A terminal's is drawn over and over. Anywhere else a new one
 * is written now and then. */
#pragma once

#include "cli/training.h"

/* training_run(), with that line. If `scores`, one is left standing after each validation. */
int training_run_with_progress(training *t, FILE *to, bool scores, error *err);

void training_print_duration(FILE *to, double seconds);
void training_print_score(FILE *to, const train_score *s);
