/* Work that is a grid of blocks by panels. A task is one panel of one block, and a thread loads a
 * block into its own memory once for all the panels that it takes in a row. The cut is fitted to
 * the threads, so no result may depend on it. */
#pragma once

#include "cpu/queue.h"

/* Rough costs in cycles: of one unit's product with one panel, of loading a unit, and of a task
 * whatever its size. */
typedef struct {
    int units, most_units; /* in all, and in a block */
    int panels;
    double product, load, task;
} grid_costs;

/* The units in a block with which the threads finish soonest. */
int grid_choose_block(const cpu_queue *q, grid_costs costs);

typedef struct {
    int blocks, panels;
    int split_panels; /* that one load serves */
    void (*load)(const void *job, int block, int split, int thread);
    void (*work)(const void *job, int block, int panel, int thread);
    const void *job;
} grid;

void grid_run(cpu_queue *q, grid g);
