#include "cpu/grid.h"

/* Threads never run at quite one speed, so the last task is often left over. */
#define LEFT_OVER_TASKS 0.3

static double finishing_time(const grid_costs *c, int block, int threads)
{
    size_t tasks = (size_t)DIVIDE_UP(c->units, block) * c->panels;
    size_t each = DIVIDE_UP(tasks, (size_t)threads);
    double loads = 1 + (double)(each - 1) / c->panels;
    return ((double)each + LEFT_OVER_TASKS) * (block * c->product + c->task) +
           loads * block * c->load;
}

int grid_choose_block(const cpu_queue *q, grid_costs costs)
{
    int fewest = DIVIDE_UP(costs.units, costs.most_units), best = DIVIDE_UP(costs.units, fewest);
    double soonest = finishing_time(&costs, best, q->threads);
    for (int blocks = fewest + 1; blocks <= fewest + 2 * (q->threads - 1); blocks++) {
        int block = DIVIDE_UP(costs.units, blocks);
        double time = finishing_time(&costs, block, q->threads);
        if (time < soonest) best = block;
        soonest = MIN(soonest, time);
    }
    return best;
}

typedef struct {
    _Alignas(64) int block;
    int split;
} loaded;

typedef struct {
    grid grid;
    loaded *held; /* by each thread */
} grid_job;

static void run_task(void *context, size_t task, int thread)
{
    const grid_job *job = context;
    const grid *g = &job->grid;
    int panel = (int)(task % g->panels);
    loaded wanted = {(int)(task / g->panels), panel / g->split_panels}, *held = &job->held[thread];
    if (held->block != wanted.block || held->split != wanted.split) {
        g->load(g->job, wanted.block, wanted.split, thread);
        *held = wanted;
    }
    g->work(g->job, wanted.block, panel, thread);
}

void grid_run(cpu_queue *q, grid g)
{
    grid_job job = {g, cpu_scratch(q, (size_t)q->threads, sizeof(loaded))};
    for (int i = 0; i < q->threads && !q->dry_run; i++) job.held[i].block = -1;
    cpu_for(q, (size_t)g.blocks * g.panels, run_task, &job);
}
